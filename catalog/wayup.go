package catalog

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/blang/semver/v4"

	"github.com/releasemeta/releasemeta/internal/fbc"
	"github.com/releasemeta/releasemeta/internal/printable"
)

// WayUp returns the bundles that OLM v0 would install in turn, from an installed one that need not be in the catalog.
// It is empty if the operator would stay as it is. An empty channel means all of them, the default first.
//
// It takes each bundle's dependencies to be met. The error is for what fails the Subscription: a channel that is not
// there, which is [ErrNoPackage], or that has no single head.
func (p *Package) WayUp(channel, installedName, installedVersion string) (way []*Bundle, err error) {
	offers, err := p.offers(channel)
	if err != nil {
		return nil, err
	}
	// Ranges may lead in a circle.
	passed := map[string]bool{installedName: true}
	for {
		version, versionErr := semver.Parse(installedVersion)
		next := slices.IndexFunc(offers, func(o offer) bool {
			isInRange := o.skipRange != nil && versionErr == nil && o.skipRange(version)
			return !passed[o.Name] && (o.Replaces == installedName && installedName != "" || slices.Contains(o.Skips, installedName) || isInRange)
		})
		if next < 0 {
			return way, nil
		}
		b := offers[next].bundle
		way, passed[b.Name] = append(way, b), true
		installedName, installedVersion = b.Name, b.Version
	}
}

// offer is an entry that OLM may install.
type offer struct {
	fbc.Entry
	bundle    *Bundle
	skipRange semver.Range
}

// offers returns them in the order in which OLM prefers them.
func (p *Package) offers(name string) (offers []offer, err error) {
	var channels []*Channel
	var names []string
	for _, c := range p.Channels {
		names = append(names, c.Name)
		if c.Name == cmp.Or(name, p.DefaultChannel) {
			channels = slices.Insert(channels, 0, c)
		} else if name == "" {
			channels = append(channels, c)
		}
	}
	if len(channels) == 0 {
		return nil, fmt.Errorf("the channel %s of %s is %w, which has %s", printable.Quote(name), printable.Short(p.Name), ErrNoPackage, cmp.Or(printable.Some(names), "none"))
	}
	for _, c := range channels {
		if c.Head == "" {
			return nil, fmt.Errorf("the channel %s of %s has no single head", printable.Quote(c.Name), printable.Short(p.Name))
		}
		chain, _ := c.assembled.Chain()
		isSkipped := c.assembled.Skipped()
		for _, e := range chain {
			if b := p.Bundle(e.Name); b != nil && !isSkipped[e.Name] && !b.isBarred() {
				skipRange, _ := fbc.ParseRange(e.SkipRange) // OLM disregards one that does not parse.
				offers = append(offers, offer{e, b, skipRange})
			}
		}
	}
	return offers, nil
}

func (b *Bundle) isBarred() bool {
	return slices.ContainsFunc(b.assembled.Properties, func(p fbc.Property) bool { return p.Type == "olm.deprecated" })
}
