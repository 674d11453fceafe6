// Package fbc reads the files of a file-based operator catalog. It streams, and keeps only what says which bundles
// there are and how they follow one another, since the rest is hundreds of megabytes.
package fbc

import (
	"cmp"
	"encoding/json"
	"strings"
)

// The schemas that have a meaning. Documents of any other are skipped.
const (
	PackageSchema      = "olm.package"
	ChannelSchema      = "olm.channel"
	BundleSchema       = "olm.bundle"
	DeprecationsSchema = "olm.deprecations"
)

// Document has the fields of all four schemas.
type Document struct {
	Schema, Name, Package string
	// DefaultChannel is a package's.
	DefaultChannel string
	// Entries are a channel's, or those of a package's deprecations.
	Entries []Entry
	// Image, RelatedImages and Properties are a bundle's.
	Image         string
	RelatedImages []struct{ Name, Image string }
	Properties    []Property

	// File and Line say where it starts.
	File string `json:"-"`
	Line int    `json:"-"`
	// hasManifests says that a bundle's manifests are among the properties that were dropped.
	hasManifests bool
}

// ConfigsLabel names an image's directory of catalog files.
const ConfigsLabel = "operators.operatorframework.io.index.configs.v1"

// size estimates the heap that d takes.
func (d *Document) size() int {
	const documentBytes, elementBytes = 512, 128
	size := documentBytes + len(d.Name) + len(d.Package) + len(d.DefaultChannel) + len(d.Image)
	for _, e := range d.Entries {
		size += elementBytes*(1+len(e.Skips)) + len(e.Name) + len(e.Replaces) + len(e.SkipRange) + len(e.Message) + len(strings.Join(e.Skips, ""))
	}
	for _, related := range d.RelatedImages {
		size += elementBytes + len(related.Name) + len(related.Image)
	}
	for _, p := range d.Properties {
		size += elementBytes + len(p.Value)
	}
	return size
}

// Images returns a bundle's own image and then its related images, each once.
func (d *Document) Images() (names []string) {
	seen := map[string]bool{"": true}
	add := func(name string) {
		if !seen[name] {
			seen[name], names = true, append(names, name)
		}
	}
	add(d.Image)
	for _, related := range d.RelatedImages {
		add(related.Image)
	}
	return names
}

// Entry is a bundle in a channel, or a deprecation.
type Entry struct {
	Name, Replaces, SkipRange string
	Skips                     []string

	Reference struct{ Schema, Name string }
	Message   string
}

// Property is one of a bundle's properties.
type Property struct {
	Type  string
	Value json.RawMessage
}

// keptProperties are those that OLM resolves by. The others include whole manifests.
var keptProperties = map[string]bool{
	"olm.package": true, "olm.package.required": true, "olm.gvk": true, "olm.gvk.required": true, "olm.label": true,
	"olm.label.required": true, "olm.constraint": true, "olm.deprecated": true, "olm.maxOpenShiftVersion": true,
}

// MaxOpenShiftVersion returns that property as it is written, since 4.20 is not the number 4.2, or "" if there is none.
// One that is empty or repeated gives text that is no version.
func MaxOpenShiftVersion(properties []Property) string {
	var values []string
	for _, p := range properties {
		if p.Type == "olm.maxOpenShiftVersion" {
			values = append(values, cmp.Or(strings.Trim(string(p.Value), `"`), `""`))
		}
	}
	return strings.Join(values, ", ")
}
