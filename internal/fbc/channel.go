package fbc

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/blang/semver/v4"

	"github.com/releasemeta/releasemeta/internal/printable"
)

func (c *Catalog) newChannel(d *Document) *Channel {
	channel, about := &Channel{Document: d}, "the channel "+d.Name+" of "+d.Package
	isSuperseded, isListed := channel.Skipped(), map[string]bool{}
	for _, e := range d.Entries {
		if isListed[e.Name] {
			c.fault(d, "%s lists %s twice", about, e.Name)
		}
		if _, err := ParseRange(e.SkipRange); err != nil && e.SkipRange != "" {
			c.fault(d, "in %s, the skipRange of %s does not parse: %q", about, e.Name, e.SkipRange)
		}
		isListed[e.Name], isSuperseded[e.Replaces] = true, true
	}
	channel.Heads = slices.DeleteFunc(slices.Sorted(maps.Keys(isListed)), func(name string) bool { return isSuperseded[name] })
	switch {
	case len(d.Entries) == 0:
		c.fault(d, "%s is empty", about)
	case len(channel.Heads) == 0:
		c.fault(d, "%s has no head, since its entries replace or skip one another in a cycle", about)
	case len(channel.Heads) > 1:
		c.fault(d, "%s has several heads: %s", about, printable.Some(channel.Heads))
	default:
		c.checkChain(channel, about)
	}
	return channel
}

// checkChain goes by opm's chain, which unlike OLM's ends at an entry that is skipped.
func (c *Catalog) checkChain(channel *Channel, about string) {
	chain, isCycle := channel.Chain()
	isSkipped, isReached := channel.Skipped(), map[string]bool{}
	if end := slices.IndexFunc(chain, func(e Entry) bool { return isSkipped[e.Name] }); end >= 0 {
		chain, isCycle = chain[:end], false
	}
	if isCycle {
		c.fault(channel.Document, "the entries of %s replace one another in a cycle", about)
	}
	for _, e := range chain {
		isReached[e.Name] = true
	}
	var stranded []string
	for _, e := range channel.Entries {
		if !isReached[e.Name] && !isSkipped[e.Name] {
			stranded = append(stranded, e.Name)
		}
	}
	if len(stranded) > 0 {
		c.fault(channel.Document, "in %s, nothing leads to the head from %s", about, printable.Some(stranded))
	}
}

// Skipped returns the names that any entry skips.
func (c *Channel) Skipped() map[string]bool {
	skipped := map[string]bool{}
	for _, e := range c.Entries {
		for _, name := range e.Skips {
			skipped[name] = true
		}
	}
	return skipped
}

// Chain returns the first head, and then each entry that the one before replaces.
func (c *Channel) Chain() (chain []Entry, isCycle bool) {
	byName, isReached := map[string]Entry{}, map[string]bool{}
	for _, e := range c.Entries {
		byName[e.Name] = e
	}
	e, exists := byName[c.Heads[0]]
	for ; exists && !isReached[e.Name]; e, exists = byName[e.Replaces] {
		chain, isReached[e.Name] = append(chain, e), true
	}
	return chain, exists
}

// ParseRange reads a range of versions as OLM does. The library takes an empty alternative, and panics when it is used.
func ParseRange(text string) (semver.Range, error) {
	if slices.ContainsFunc(strings.Split(text, "||"), func(alternative string) bool { return len(strings.TrimSpace(alternative)) < 2 }) {
		return nil, errors.New("it has an empty alternative")
	}
	return semver.ParseRange(text)
}
