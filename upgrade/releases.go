package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/resolve"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/release"
)

// Multi is the architecture of the releases that are an index.
const Multi = "multi"

// architectureOf returns "" for one platform's image of a multi-architecture release, which is no node.
func architectureOf(r *release.Release) string {
	switch {
	case r.Image.Index != nil:
		return Multi
	case r.DeclaresMulti():
		return ""
	}
	return r.Platforms()[0].Architecture
}

// FromReleases returns the graph that an update service makes of the releases that [release.Provider.List] returns,
// before it applies graph data. It takes those of one architecture, such as "amd64" or [Multi]. That may be empty if
// they are all of one. It is an error if a version has two images.
func FromReleases(releases []*release.Release, architecture string) (*Graph, error) {
	held := map[string]bool{}
	for _, r := range releases {
		if a := architectureOf(r); a != "" {
			held[a] = true
		}
	}
	if all := slices.Sorted(maps.Keys(held)); architecture == "" && len(all) > 1 {
		return nil, fmt.Errorf("the releases are of several architectures, so pick one: %s", printable.Some(all))
	} else if architecture == "" && len(all) == 1 {
		architecture = all[0]
	}
	g := newGraph(architecture)
	for _, r := range releases {
		if architectureOf(r) == architecture && architecture != "" && isVersion(r.Version()) {
			if err := g.addRelease(r); err != nil {
				return nil, err
			}
		}
	}
	return g, nil
}

func (g *Graph) addRelease(r *release.Release) error {
	node := Node{r.Version(), r.Ref().String(), map[string]string{}}
	if other, exists := g.nodes[node.Version]; exists && other.Metadata[digestKey] != string(r.Ref().Digest) {
		return fmt.Errorf("the version %s has two images, %s and %s: remove one", node.Version, other.Image, node.Image)
	}
	described, err := payload.ParseMetadata(r.RawMetadata())
	if err != nil {
		described = &payload.Metadata{} // The release's warnings say so.
	}
	for key := range described.Metadata {
		if text := described.Text(key); text != "" {
			node.Metadata[key] = text
		}
	}
	node.Metadata[digestKey] = string(r.Ref().Digest)
	g.nodes[node.Version] = node
	g.link(node.Version, described.Previous, described.Next)
	return nil
}

func (g *Graph) link(version string, previous, next []string) {
	for e := range edgesAround(version, previous, next) {
		if _, exists := g.edges[e]; !exists {
			g.edges[e] = nil
		}
	}
}

func edgesAround(version string, previous, next []string) iter.Seq[edge] {
	return func(yield func(edge) bool) {
		for i, other := range slices.Concat(previous, next) {
			other, _, _ = strings.Cut(strings.TrimSpace(other), "+")
			e := edge{other, version}
			if i >= len(previous) {
				e = edge{version, other}
			}
			if isVersion(other) && other != version && !yield(e) {
				return
			}
		}
	}
}

// ListReleases is [release.Provider.List] for a repository such as [release.Repository], through the mirrors that rules
// give it, whatever rules p has. Those include the mirrors for digests, where the tools put a release's tags too. It lists
// every mirror, since a node tries them all, and the source only if there is none.
//
// With from and to it lists only their minor versions and those between. A release has the name of the first mirror that
// holds it. If some cannot be read, the others are returned along with the error.
func ListReleases(ctx context.Context, p metadata.ImageMetadataProvider, rules *mirror.Set, repository string, pullSecret []byte, from, to string) ([]*release.Release, error) {
	ref, err := metadata.ParseReference(repository)
	if err != nil {
		return nil, err
	}
	places := slices.DeleteFunc(rules.WithTags().Candidates(ref), func(c mirror.Candidate) bool { return !c.Mirror })
	if len(places) == 0 {
		places = []mirror.Candidate{rules.Direct(ref)}
	}
	lists, errs := make([][]*release.Release, len(places)), make([]error, len(places))
	async.For(len(places), 4, func(i int) { lists[i], errs[i] = listAt(ctx, p, places[i], pullSecret, from, to) })

	seen := map[digest.Digest]bool{}
	releases := slices.DeleteFunc(slices.Concat(lists...), func(r *release.Release) (isRepeated bool) {
		isRepeated, seen[r.Ref().Digest] = seen[r.Ref().Digest], true
		return isRepeated
	})
	// One mirror with the repository is enough, and one without it must not hide another's failure.
	if others := slices.DeleteFunc(slices.Clone(errs), func(err error) bool { return errors.Is(err, metadata.ErrNotFound) }); len(others) > 0 {
		errs = others
	}
	return releases, cmp.Or(errs...)
}

func listAt(ctx context.Context, p metadata.ImageMetadataProvider, place mirror.Candidate, pullSecret []byte, from, to string) ([]*release.Release, error) {
	directly := resolve.Directly(place.Insecure)
	tags, err := metadata.Tags(ctx, p, place.Ref.Name(), pullSecret, directly)
	if err != nil {
		return nil, err
	}
	prefixes, provider := prefixesBetween(tags, from, to), release.New(p)
	lists, errs := make([][]*release.Release, len(prefixes)), make([]error, len(prefixes))
	async.For(len(prefixes), 4, func(i int) {
		lists[i], errs[i] = provider.ListVersions(ctx, place.Ref.Name(), prefixes[i], pullSecret, directly)
	})
	return slices.Concat(lists...), errors.Join(errs...)
}

func prefixesBetween(tags []string, from, to string) []string {
	minorOf := func(version semver.Version) semver.Version {
		return semver.Version{Major: version.Major, Minor: version.Minor}
	}
	oldest, fromErr := semver.Parse(plainVersion(from))
	newest, toErr := semver.Parse(plainVersion(to))
	if fromErr != nil || toErr != nil {
		return []string{""}
	}
	prefixes := map[string]bool{}
	for _, tag := range tags {
		parsed, ok := payload.ParseReleaseTag(tag)
		minor := minorOf(parsed.Version)
		if ok && (minor.GE(minorOf(oldest)) && minor.LE(minorOf(newest)) || minor.EQ(minorOf(newest))) {
			prefixes[fmt.Sprint(minor.Major, ".", minor.Minor)] = true
		}
	}
	return slices.Sorted(maps.Keys(prefixes))
}

// Renamed returns the graph with its images in another repository, such as the source that a cluster knows them by.
func (g *Graph) Renamed(repository string) *Graph {
	renamed := g.clone()
	for version, node := range renamed.nodes {
		if _, d, isPinned := strings.Cut(node.Image, "@"); isPinned {
			node.Image = repository + "@" + d
			renamed.nodes[version] = node
		}
	}
	return renamed
}
