package release

import (
	"bytes"
	"context"
	"maps"
	"slices"

	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/payload"
)

// Difference is what has changed from one release to another. Each list is sorted by name.
type Difference struct {
	// IsUpgrade says that the new release lists the old one as a version that may upgrade to it. A payload
	// knows nothing of upgrades that were blocked after it was built.
	IsUpgrade bool
	// Changed components have a different image, built from a different commit. Rebuilt ones have a different
	// image, but the same commit or no recorded commit.
	Changed, Rebuilt []Change[Component]
	// Added components have no From, and Removed ones no To.
	Added, Removed []Change[Component]
	// Versions are those of [Release.ComponentVersions] that differ.
	Versions []Change[ComponentVersion]
	// Manifests are the payload's YAML and JSON files whose bytes differ.
	Manifests []Change[[]byte]
}

// Change is one thing in the old release and in the new. A side that lacks it has the zero value.
type Change[T any] struct {
	Name     string
	From, To T
}

// Diff compares two releases. It downloads both payloads' layers, for their manifests.
func Diff(ctx context.Context, from, to *Release) (*Difference, error) {
	releases := []*Release{from, to}
	manifests, errs := make([]map[string][]byte, 2), make([]error, 2)
	async.For(2, 2, func(i int) { manifests[i], errs[i] = releases[i].manifestFiles(ctx) })
	for _, err := range errs {
		if err != nil {
			return nil, err
		}
	}
	d := &Difference{
		IsUpgrade: slices.Contains(to.UpgradesFrom(), from.Version()),
		Versions:  changes(from.ComponentVersions(), to.ComponentVersions(), func(a, b ComponentVersion) bool { return a == b }),
		Manifests: changes(manifests[0], manifests[1], bytes.Equal),
	}
	for _, c := range changes(from.componentsByName(), to.componentsByName(), func(a, b Component) bool { return a.Image == b.Image }) {
		switch before, after := c.From.Commit(), c.To.Commit(); {
		case c.From.Image == "":
			d.Added = append(d.Added, c)
		case c.To.Image == "":
			d.Removed = append(d.Removed, c)
		case before != "" && after != "" && before != after:
			d.Changed = append(d.Changed, c)
		default:
			d.Rebuilt = append(d.Rebuilt, c)
		}
	}
	return d, nil
}

func changes[T any](from, to map[string]T, equal func(a, b T) bool) (found []Change[T]) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(from)), maps.Keys(to))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		before, wasThere := from[name]
		after, isThere := to[name]
		if wasThere != isThere || !equal(before, after) {
			found = append(found, Change[T]{name, before, after})
		}
	}
	return found
}

func (r *Release) componentsByName() map[string]Component {
	byName := map[string]Component{}
	for _, component := range r.Components() {
		byName[component.Name] = component
	}
	return byName
}

// manifestFiles returns the files that a cluster applies, by name.
func (r *Release) manifestFiles(ctx context.Context) (map[string][]byte, error) {
	files, err := r.readDirectory(ctx)
	maps.DeleteFunc(files, func(name string, _ []byte) bool { return !payload.IsManifest(name) })
	return files, err
}
