package fbc

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/blang/semver/v4"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
)

// Catalog is documents that have been sorted into their packages.
type Catalog struct {
	// Packages are sorted by name.
	Packages []*Package
	// Faults are what would make opm refuse to serve any of it. Each names its file and line, and is safe to print.
	Faults []string
}

// Package has its channels sorted by name, and its bundles by version.
type Package struct {
	*Document
	Channels     []*Channel
	Bundles      []*Bundle
	Deprecations []Entry
}

// Channel is one of a package's.
type Channel struct {
	*Document
	// Heads are the entries that no other replaces or skips. There should be one.
	Heads []string
}

// Bundle is one of a package's.
type Bundle struct {
	*Document
	// Version is as it is written, and Semver is zero if that does not parse.
	Version string
	Semver  semver.Version
	// ValidImages are its images whose names parse. oc-mirror skips the others, and opm refuses them.
	ValidImages []string
}

var dnsLabel = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)

// Assemble sorts documents into packages, and finds the faults that opm does.
func Assemble(documents []Document) *Catalog {
	c, packages := &Catalog{}, map[string]*Package{}
	for i := range documents {
		if d := &documents[i]; d.Schema == PackageSchema && packages[d.Name] != nil {
			c.fault(d, "the package %s is there twice", d.Name)
		} else if d.Schema == PackageSchema {
			packages[d.Name] = &Package{Document: d}
		}
	}
	seen := map[[3]string]bool{}
	for i := range documents {
		d := &documents[i]
		p, key := packages[d.Package], [3]string{d.Schema, d.Package, d.Name}
		switch {
		case d.Schema == PackageSchema:
		case p == nil:
			c.fault(d, "the %s %s is for the unknown package %q", d.Schema, d.Name, d.Package)
		case seen[key]:
			c.fault(d, "%s has the %s %s twice", d.Package, d.Schema, d.Name)
		case d.Schema == ChannelSchema:
			p.Channels = append(p.Channels, c.newChannel(d))
		case d.Schema == BundleSchema:
			p.Bundles = append(p.Bundles, c.newBundle(d))
		default:
			p.Deprecations = d.Entries
		}
		seen[key] = true
	}
	for _, name := range slices.Sorted(maps.Keys(packages)) {
		p := packages[name]
		slices.SortFunc(p.Channels, func(a, b *Channel) int { return cmp.Compare(a.Name, b.Name) })
		slices.SortFunc(p.Bundles, func(a, b *Bundle) int { return cmp.Or(a.Semver.Compare(b.Semver), cmp.Compare(a.Name, b.Name)) })
		c.checkPackage(p)
		c.Packages = append(c.Packages, p)
	}
	return c
}

func (c *Catalog) fault(in *Document, format string, args ...any) {
	c.Faults = append(c.Faults, printable.Short(fmt.Sprintf("%s: line %d: %s", in.File, in.Line, fmt.Sprintf(format, args...))))
}

func (c *Catalog) newBundle(d *Document) *Bundle {
	b := &Bundle{Document: d}
	if d.Image == "" && !d.hasManifests {
		c.fault(d, "%s has neither an image nor manifests", d.Name)
	}
	for _, image := range d.Images() {
		if _, err := metadata.ParseReference(image); err == nil {
			b.ValidImages = append(b.ValidImages, image)
		} else {
			c.fault(d, "%s lists %q, which is not an image's name", d.Name, image)
		}
	}
	identities := Values[struct{ PackageName, Version string }](d, "olm.package")
	if len(identities) != 1 {
		c.fault(d, "%s has %d olm.package properties, and needs one", d.Name, len(identities))
		return b
	}
	var err error
	b.Version = identities[0].Version
	if b.Semver, err = semver.Parse(b.Version); err != nil {
		c.fault(d, "the version of %s, %q, is no semantic version", d.Name, b.Version)
	}
	if identities[0].PackageName != d.Package {
		c.fault(d, "the olm.package property of %s names %q, and not %s", d.Name, identities[0].PackageName, d.Package)
	}
	return b
}

// Values returns a bundle's properties of one type. One that does not have a T's shape is a zero T.
func Values[T any](d *Document, propertyType string) (values []T) {
	for _, p := range d.Properties {
		if p.Type == propertyType {
			var value T
			_ = json.Unmarshal(p.Value, &value)
			values = append(values, value)
		}
	}
	return values
}

func (c *Catalog) checkPackage(p *Package) {
	if !dnsLabel.MatchString(p.Name) {
		c.fault(p.Document, "the package's name, %q, is no DNS label", p.Name)
	}
	exists, isListed, versions := map[[2]string]bool{{PackageSchema, ""}: true}, map[string]bool{}, map[string]string{}
	for _, b := range p.Bundles {
		if other := versions[b.Version]; other != "" && b.Version != "" {
			c.fault(b.Document, "%s and %s both have the version %s", other, b.Name, b.Version)
		}
		exists[[2]string{BundleSchema, b.Name}], versions[b.Version] = true, b.Name
	}
	for _, channel := range p.Channels {
		exists[[2]string{ChannelSchema, channel.Name}] = true
		for _, e := range channel.Entries {
			isListed[e.Name] = true
			if !exists[[2]string{BundleSchema, e.Name}] {
				c.fault(channel.Document, "the channel %s of %s lists %s, and there is no such bundle", channel.Name, p.Name, e.Name)
			}
		}
	}
	if !exists[[2]string{ChannelSchema, p.DefaultChannel}] {
		c.fault(p.Document, "the default channel of %s, %q, is not there", p.Name, p.DefaultChannel)
	}
	for _, b := range p.Bundles {
		if !isListed[b.Name] {
			c.fault(b.Document, "%s is in no channel", b.Name)
		}
	}
	for _, e := range p.Deprecations {
		if !exists[[2]string{e.Reference.Schema, e.Reference.Name}] {
			c.fault(p.Document, "%s deprecates the %s %q, which is not there", p.Name, e.Reference.Schema, e.Reference.Name)
		}
	}
}
