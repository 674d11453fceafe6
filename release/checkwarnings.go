package release

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/layers"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
)

// imageWarnings returns the caveats about the images' results, without duplicates.
func imageWarnings(rules *mirror.Set, images []*subject) []string {
	affected := affectedImages{}
	for _, s := range images {
		if s.status() == Present {
			for _, problem := range s.passedOver {
				if !problem.Missing() {
					affected.add(s, "nodes ask "+problem.Location.Registry+" first, and it gave no answer ("+metadata.Reason(problem.Err)+"), so a partial copy there would go unnoticed")
				}
			}
		}
		for _, platform := range s.unbuilt {
			affected.add(s, "nodes of "+printable.Short(platform)+" cannot run what was never built for them")
		}
		if len(s.required) > 0 && s.required.Verifiable() != nil && s.status() == Present {
			affected.add(s, "signatures were found and not verified, for "+s.required.Verifiable().Error())
		}
		switch {
		case (Problem{Err: s.unsigned}).Missing():
			affected.add(s, "the mirror lacks the sigstore signatures that the payload's ClusterImagePolicy demands, so nodes will refuse to pull")
		case s.unsigned != nil:
			affected.add(s, "the mirror could not be asked ("+metadata.Reason(s.unsigned)+") for the sigstore signatures that the payload's ClusterImagePolicy demands")
		}
		if slices.ContainsFunc(s.images, func(image platformImage) bool { return slices.ContainsFunc(image.manifest.Layers, oci.IsForeign) }) {
			affected.add(s, "no mirror may hold non-distributable layers, so nodes must reach their vendor")
		}
	}
	var warnings []string
	if name := firstIPv6Literal(rules, images); name != "" {
		warnings = append(warnings, "nodes refuse IPv6 literals in mirror rules and image names, such as "+printable.Short(name)+": give the host a name in DNS")
	}
	return append(warnings, affected.warnings()...)
}

// rangeWarnings names the registries at which the check could not ask for a blob's last byte.
func (c *checker) rangeWarnings() (warnings []string) {
	if c.Deep {
		return nil
	}
	for _, registry := range c.job.IgnoringRange() {
		warnings = append(warnings, printable.Short(registry)+" ignores Range, so it was only asked whether it lists each blob: only a deep check (--deep) would find one whose file is lost or cut short")
	}
	return warnings
}

// sparseWarnings points out that every index has the same few of its platforms, as a filter leaves them.
func sparseWarnings(images []*subject) []string {
	var held []string
	for _, s := range images {
		if s.root == nil || !s.root.IsIndex() {
			continue
		}
		platforms := s.platformsHeld()
		if !slices.ContainsFunc(s.problems, s.isAbsentEntry) || len(platforms) == 0 || held != nil && !slices.Equal(held, platforms) {
			return nil
		}
		held = platforms
	}
	if held == nil {
		return nil
	}
	list := printable.Short(strings.Join(held, ","))
	return []string{"each image is there only for " + list + ": if the other platforms were left out on purpose, check with --platform " + list}
}

func (s *subject) platformsHeld() (names []string) {
	for _, image := range s.images {
		if image.platform != nil {
			names = append(names, oci.FormatPlatform(*image.platform))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// isAbsentEntry reports whether a problem is a manifest that the image's index lists, and that is not there.
func (s *subject) isAbsentEntry(p Problem) bool {
	isListed := slices.ContainsFunc(s.root.Manifests, func(entry ocispec.Descriptor) bool { return entry.Digest == p.Location.Digest })
	return isListed && p.Missing() && !p.Corrupt()
}

// affectedImages maps a warning's text to the labels of the images that it is about.
type affectedImages map[string][]string

func (a affectedImages) add(s *subject, warning string) {
	if labels := a[warning]; len(labels) == 0 || labels[len(labels)-1] != s.label() {
		a[warning] = append(labels, s.label())
	}
}

func (a affectedImages) warnings() (warnings []string) {
	for _, text := range slices.Sorted(maps.Keys(a)) {
		warnings = append(warnings, fmt.Sprintf("%s (%s: %s)", text, printable.Count(len(a[text]), "image"), printable.Some(a[text])))
	}
	return warnings
}

func firstIPv6Literal(rules *mirror.Set, images []*subject) string {
	var names []string
	for _, rule := range rules.Rules() {
		names = append(names, rule.Source, rule.Location)
		for _, m := range rule.Mirrors {
			names = append(names, m.Location)
		}
	}
	for _, s := range images {
		names = append(names, s.ref.Registry)
	}
	if i := slices.IndexFunc(names, func(name string) bool { return strings.HasPrefix(name, "[") }); i >= 0 {
		return names[i]
	}
	return ""
}

// releaseWarnings returns the signs that the release or the rules are not those that were meant.
func (c *checker) releaseWarnings(release *subject, p *payloads, components []*subject) (warnings []string) {
	if len(p.read) > 0 && p.read[0].Image.Index == nil {
		warnings = payload.TagWarnings(release.ref.Tag, p.read[0].Image.Config.Platform, p.read[0].DeclaresMulti())
	}
	if !c.rules.Empty() {
		return warnings
	}
	elsewhere := affectedImages{}
	for _, s := range components {
		if s.root != nil && !isLocal(s.root) && path.Dir(repositoryOf(s.ref)) != path.Dir(repositoryOf(release.ref)) {
			elsewhere.add(s, "there are no mirror rules, so components were found at "+repositoryOf(s.ref)+", where the payload names them, and not beside the release")
		}
	}
	return append(warnings, elsewhere.warnings()...)
}

func isLocal(m *metadata.Manifest) bool {
	_, ok := m.Blobs.(layers.Local)
	return ok
}
