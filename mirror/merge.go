package mirror

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/internal/address"
)

// agreement holds the policy and the location that one source's rules have stated so far.
type agreement struct {
	hasPolicy, blocked bool
	location           string
}

// add returns an error if a rule contradicts itself or the earlier ones. The error's text is worded to follow the
// source's name.
func (a *agreement) add(rule Rule) error {
	switch {
	case rule.standing != own:
		return nil
	case a.hasPolicy && rule.NeverContactSource != a.blocked:
		return errors.New("has two policies: NeverContactSource and AllowContactingSource")
	case rule.NeverContactSource && slices.ContainsFunc(rule.Mirrors, func(m Mirror) bool { return samePrefix(m.Location, rule.Source) }):
		return errors.New("is NeverContactSource, and one of its own mirrors")
	case a.location != "" && rule.Location != "" && !samePrefix(a.location, rule.Location):
		return fmt.Errorf("has two locations: %q and %q", a.location, rule.Location)
	}
	a.hasPolicy, a.blocked = true, rule.NeverContactSource
	if rule.Location != "" {
		a.location = firstSpelling(a.location, rule.Location)
	}
	return nil
}

// mergeRules merges the rules for one source. An error's text is worded to follow the source's name.
func mergeRules(rules []Rule) (*entry, error) {
	var agreed agreement
	merged, last := &entry{}, location{isMirror: rules[0].Forced}
	for _, rule := range rules {
		if err := agreed.add(rule); err != nil {
			return nil, err
		}
		if rule.Location != "" {
			last.prefix = firstSpelling(last.prefix, rule.Location)
		}
		merged.source, merged.blocked = firstSpelling(merged.source, rule.Source), merged.blocked || rule.NeverContactSource
		merged.invalidLocation = merged.invalidLocation || rule.invalidLocation
		merged.afterMirrors = merged.afterMirrors || rule.afterMirrors
		last.insecure = last.insecure || rule.Insecure
	}
	last.prefix = cmp.Or(agreed.location, last.prefix, merged.source)
	last.key = address.CanonicalPrefix(last.prefix)
	merged.digests = mergeLists(rules, last, TagsOnly)
	merged.tags = mergeLists(rules, last, DigestsOnly)
	return merged, nil
}

// mergeLists orders the mirrors that are not of the excluded mode, and the source among them.
func mergeLists(rules []Rule, source location, excluded Mode) []location {
	locations := map[string]location{source.key: source}
	order := graph{source.key: nil}
	for _, rule := range rules {
		var chain []string
		for _, m := range rule.Mirrors {
			if m.Mode == excluded {
				continue
			}
			key := address.CanonicalPrefix(m.Location)
			l := locations[key]
			l.key, l.prefix, l.isMirror = key, firstSpelling(l.prefix, m.Location), key != source.key
			l.insecure = l.insecure || m.Insecure
			locations[key] = l
			chain = append(chain, key)
		}
		order.addChain(append(chain, source.key))
	}
	list := make([]location, 0, len(locations))
	keys := order.sorted()
	if strings.HasPrefix(source.key, "*.") { // A wildcard cannot be a mirror, so it stays last even if there is a cycle.
		keys = append(slices.DeleteFunc(keys, func(key string) bool { return key == source.key }), source.key)
	}
	for _, key := range keys {
		list = append(list, locations[key])
	}
	return list
}

// graph maps each node to those that come after it.
type graph map[string][]string

// addChain orders nodes as given. A node that is repeated keeps its first position.
func (g graph) addChain(nodes []string) {
	seen := make(map[string]bool, len(nodes))
	previous := ""
	for _, node := range nodes {
		if seen[node] {
			continue
		}
		seen[node] = true
		if previous != "" {
			g[previous] = append(g[previous], node)
		}
		if _, known := g[node]; !known {
			g[node] = nil
		}
		previous = node
	}
}

// sorted is the machine-config-operator's topological sort: first in, first out, with ties and
// cycles settled in byte order.
func (g graph) sorted() []string {
	nodes := slices.Sorted(maps.Keys(g))
	predecessors := make(map[string]int, len(g))
	for _, successors := range g {
		slices.Sort(successors)
		for _, node := range successors {
			predecessors[node]++
		}
	}

	queue := make([]string, 0, len(g))
	queued := make(map[string]bool, len(g))
	enqueue := func(node string) {
		if !queued[node] {
			queued[node] = true
			queue = append(queue, node)
		}
	}
	for _, node := range nodes {
		if predecessors[node] == 0 {
			enqueue(node)
		}
	}
	for next := range len(g) {
		for ; next == len(queue); nodes = nodes[1:] { // Only cycles are left.
			enqueue(nodes[0])
		}
		for _, node := range g[queue[next]] {
			if predecessors[node]--; predecessors[node] == 0 {
				enqueue(node)
			}
		}
	}
	return queue
}
