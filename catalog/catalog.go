// Package catalog reads file-based operator catalogs, and proves that a mirror has what their operators need.
//
// [Read] and [ReadFS] stream a catalog, and keep only its packages, channels and bundles. [Check] asks for every image as
// a node would. [Package.WayUp] says which bundles OLM v0 would go through from an installed one.
//
// The rules of opm and of OLM were taken from their source, and have not been compared with the programs.
package catalog

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/fbc"
	"github.com/releasemeta/releasemeta/internal/printable"
)

// ErrNoPackage means that the catalog has no package, or the package no channel, of some name.
var ErrNoPackage = errclass.New("NoPackage", "not in the catalog")

// Catalog is what a catalog's files say. Its texts are as they have them, so escape them before you print them.
type Catalog struct {
	// Packages are sorted by name.
	Packages []*Package
	// Faults are what would make opm refuse to serve any of the catalog. Each names its file and line, and is safe to print.
	Faults []string

	assembled *fbc.Catalog
}

// Package is one operator.
type Package struct {
	Name, DefaultChannel string
	// Channels are sorted by name, and Bundles by version.
	Channels []*Channel
	Bundles  []*Bundle
	// Deprecation is the message, if it is deprecated. So are a channel's and a bundle's.
	Deprecation string
}

// Channel is a stream of a package's bundles.
type Channel struct {
	Name string
	// Head is the bundle that no other replaces or skips. It is empty unless there is exactly one.
	Head        string
	Entries     []Entry
	Deprecation string

	assembled *fbc.Channel
}

// Entry is a bundle in a channel, and the installed ones that may update to it. Those need not be in the catalog.
type Entry struct {
	Name, Replaces string
	Skips          []string
	SkipRange      string
}

// Bundle is one version of an operator.
type Bundle struct {
	Package, Name, Version string
	// Image is the bundle's own, and RelatedImages the others that it needs, each once. Names that do not parse are left
	// out, and are among the catalog's faults.
	Image         string
	RelatedImages []string
	Dependencies  []Dependency
	// MaxOpenShiftVersion is that property as it is written, such as "4.20", or empty.
	MaxOpenShiftVersion string
	Deprecation         string

	assembled *fbc.Bundle
}

// Dependency is something that another bundle must provide.
type Dependency struct {
	// Text describes a dependency of any kind.
	Text string
	// Package and VersionRange are set for one on a package, and Group, Version and Kind for one on an API.
	Package, VersionRange string
	Group, Version, Kind  string
}

func newCatalog(documents []fbc.Document) *Catalog {
	assembled := fbc.Assemble(documents)
	c := &Catalog{Faults: assembled.Faults, assembled: assembled}
	for _, p := range assembled.Packages {
		c.Packages = append(c.Packages, newPackage(p))
	}
	return c
}

func newPackage(from *fbc.Package) *Package {
	deprecations := map[[2]string]string{}
	for _, e := range from.Deprecations {
		deprecations[[2]string{e.Reference.Schema, e.Reference.Name}] = strings.TrimSpace(e.Message)
	}
	p := &Package{Name: from.Name, DefaultChannel: from.DefaultChannel, Deprecation: deprecations[[2]string{fbc.PackageSchema, ""}]}
	for _, c := range from.Channels {
		channel := &Channel{Name: c.Name, Deprecation: deprecations[[2]string{fbc.ChannelSchema, c.Name}], assembled: c}
		if len(c.Heads) == 1 {
			channel.Head = c.Heads[0]
		}
		for _, e := range c.Entries {
			channel.Entries = append(channel.Entries, Entry{e.Name, e.Replaces, e.Skips, e.SkipRange})
		}
		p.Channels = append(p.Channels, channel)
	}
	for _, b := range from.Bundles {
		bundle := newBundle(b)
		bundle.Deprecation = deprecations[[2]string{fbc.BundleSchema, b.Name}]
		p.Bundles = append(p.Bundles, bundle)
	}
	return p
}

func newBundle(from *fbc.Bundle) *Bundle {
	b := &Bundle{Package: from.Package, Name: from.Name, Version: from.Version, MaxOpenShiftVersion: fbc.MaxOpenShiftVersion(from.Properties), assembled: from}
	for _, image := range from.ValidImages {
		if image == from.Image {
			b.Image = image
		} else {
			b.RelatedImages = append(b.RelatedImages, image)
		}
	}
	for _, r := range from.Requirements() {
		d := Dependency{Text: r.String()}
		if r.Package != nil {
			d.Package, d.VersionRange = r.Package.Package(), r.Package.VersionRange
		} else if r.GVK != nil {
			d.Group, d.Version, d.Kind = r.GVK.Group, r.GVK.Version, r.GVK.Kind
		}
		b.Dependencies = append(b.Dependencies, d)
	}
	return b
}

// Select returns the packages of some names, sorted, or all for none. An unknown name is [ErrNoPackage].
func (c *Catalog) Select(names ...string) ([]*Package, error) {
	all := make([]string, len(c.Packages))
	for i, p := range c.Packages {
		all[i] = p.Name
	}
	for _, name := range names {
		if !slices.Contains(all, name) {
			similar := slices.DeleteFunc(slices.Clone(all), func(other string) bool { return !strings.Contains(other, name) })
			return nil, fmt.Errorf("the package %s is %w, which has %s", printable.Quote(name), ErrNoPackage, cmp.Or(printable.Some(similar), printable.Some(all), "none"))
		}
	}
	return slices.DeleteFunc(slices.Clone(c.Packages), func(p *Package) bool { return len(names) > 0 && !slices.Contains(names, p.Name) }), nil
}

// Bundle returns nil if the package has none of that name.
func (p *Package) Bundle(name string) *Bundle {
	if i := slices.IndexFunc(p.Bundles, func(b *Bundle) bool { return b.Name == name }); i >= 0 {
		return p.Bundles[i]
	}
	return nil
}

// Images returns the bundle's own image, and then its related ones.
func (b *Bundle) Images() []string { return slices.Clone(b.assembled.ValidImages) }

// Images returns the images of all the packages' bundles, sorted, each once.
func Images(packages ...*Package) (names []string) {
	for _, p := range packages {
		for _, b := range p.Bundles {
			names = append(names, b.assembled.ValidImages...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
