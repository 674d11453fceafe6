package fake

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/fbc"
)

// Catalog describes a file-based operator catalog.
type Catalog struct {
	Packages []Package
	// Platforms, if set, make the catalog and each operator's image an index.
	Platforms []string
	// Namespace is where the packages' images go, as NAMESPACE/PACKAGE/bundle and NAMESPACE/PACKAGE/operator, each tagged with
	// its version. The default is the catalog's own host.
	Namespace string
	// Files, by path below /configs, are added to each package's PACKAGE/catalog.json or replace it.
	Files map[string]string
}

// Package describes an operator. Its default channel is the first that any bundle is in.
type Package struct {
	Name    string
	Bundles []Bundle
}

// Bundle describes one version of an operator, which is named PACKAGE.vVERSION.
type Bundle struct {
	// Version is such as "1.2.0". It is required.
	Version string
	// Channels are those that it is in. The default is stable.
	Channels []string
	// Replaces and Skips are versions, which need not be in the catalog. By default it replaces the bundle before it in
	// each channel.
	Replaces  string
	Skips     []string
	SkipRange string
	// Requires has a range of versions for each package that it depends on.
	Requires            map[string]string
	MaxOpenShiftVersion string
	// RelatedImages are listed beside its operator's. They are not added to the registry.
	RelatedImages []string
}

// AddCatalog adds a catalog and the images of its bundles, and returns the catalog's digest.
func (r *Registry) AddCatalog(ref string, catalog Catalog) digest.Digest {
	host, _, _ := strings.Cut(parseName(ref).repository(), "/")
	files := map[string]string{}
	for _, p := range catalog.Packages {
		files["configs/"+p.Name+"/catalog.json"] = r.addPackage(cmp.Or(catalog.Namespace, host)+"/"+p.Name, p, catalog.Platforms)
	}
	for name, content := range catalog.Files {
		files["configs/"+name] = content
	}
	return r.addForPlatforms(ref, Image{Labels: map[string]string{fbc.ConfigsLabel: "/configs"}, Files: files}, catalog.Platforms)
}

type catalogDocument struct {
	Schema         string            `json:"schema"`
	Name           string            `json:"name"`
	Package        string            `json:"package,omitempty"`
	DefaultChannel string            `json:"defaultChannel,omitempty"`
	Entries        []channelEntry    `json:"entries,omitempty"`
	Image          string            `json:"image,omitempty"`
	RelatedImages  []relatedImage    `json:"relatedImages,omitempty"`
	Properties     []json.RawMessage `json:"properties,omitempty"`
}

type channelEntry struct {
	Name      string   `json:"name"`
	Replaces  string   `json:"replaces,omitempty"`
	Skips     []string `json:"skips,omitempty"`
	SkipRange string   `json:"skipRange,omitempty"`
}

type relatedImage struct {
	Name  string `json:"name"`
	Image string `json:"image"`
}

func (r *Registry) addPackage(namespace string, p Package, platforms []string) (file string) {
	if p.Name == "" || len(p.Bundles) == 0 {
		panic("fake: a package needs a name and a bundle")
	}
	channelsOf := func(b Bundle) []string {
		if len(b.Channels) == 0 {
			return []string{"stable"}
		}
		return b.Channels
	}
	documents, entries := []catalogDocument{{Schema: fbc.PackageSchema, Name: p.Name, DefaultChannel: channelsOf(p.Bundles[0])[0]}}, map[string][]channelEntry{}
	for _, b := range p.Bundles {
		documents = append(documents, r.addBundle(namespace, p.Name, b, platforms))
		for _, channel := range channelsOf(b) {
			entries[channel] = append(entries[channel], b.entryAfter(entries[channel], p.Name+".v"))
		}
	}
	for _, channel := range slices.Sorted(maps.Keys(entries)) {
		documents = append(documents, catalogDocument{Schema: fbc.ChannelSchema, Name: channel, Package: p.Name, Entries: entries[channel]})
	}
	for _, d := range documents {
		file += string(jsonOf(d)) + "\n"
	}
	return file
}

func (b Bundle) entryAfter(earlier []channelEntry, namePrefix string) channelEntry {
	e := channelEntry{Name: namePrefix + b.Version, SkipRange: b.SkipRange}
	if b.Replaces != "" {
		e.Replaces = namePrefix + b.Replaces
	} else if len(earlier) > 0 {
		e.Replaces = earlier[len(earlier)-1].Name
	}
	for _, version := range b.Skips {
		e.Skips = append(e.Skips, namePrefix+version)
	}
	return e
}

func (r *Registry) addBundle(namespace, packageName string, b Bundle, platforms []string) catalogDocument {
	if b.Version == "" {
		panic("fake: a bundle needs a version")
	}
	d := catalogDocument{Schema: fbc.BundleSchema, Name: packageName + ".v" + b.Version, Package: packageName}
	add := func(role string, platforms []string) string {
		repository, tag := namespace+"/"+role, strings.ReplaceAll(b.Version, "+", "_") // A tag cannot have a plus.
		return repository + "@" + string(r.addForPlatforms(repository+":"+tag, Image{Files: map[string]string{role: d.Name}}, platforms))
	}
	d.Image = add("bundle", nil)
	d.RelatedImages = []relatedImage{{"", d.Image}, {"operator", add("operator", platforms)}}
	for _, image := range b.RelatedImages {
		d.RelatedImages = append(d.RelatedImages, relatedImage{"", image})
	}
	addProperty := func(name string, value []byte) {
		d.Properties = append(d.Properties, fmt.Appendf(nil, `{"type":%q,"value":%s}`, name, value))
	}
	addProperty("olm.package", jsonOf(map[string]string{"packageName": packageName, "version": b.Version}))
	for _, name := range slices.Sorted(maps.Keys(b.Requires)) {
		addProperty("olm.package.required", jsonOf(map[string]string{"packageName": name, "versionRange": b.Requires[name]}))
	}
	if b.MaxOpenShiftVersion != "" {
		addProperty("olm.maxOpenShiftVersion", jsonOf(b.MaxOpenShiftVersion))
	}
	return d
}
