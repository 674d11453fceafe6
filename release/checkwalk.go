package release

import (
	"context"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/indexwalk"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/parallel"
	"github.com/releasemeta/releasemeta/internal/platform"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
)

// checkAt checks one image at one place, with all that it lists. It returns the place, pinned.
func (c *checker) checkAt(ctx context.Context, place metadata.Reference) (metadata.Reference, []Problem) {
	root, err := c.manifest(ctx, place)
	if err != nil {
		return place, []Problem{{place, "image", err}}
	}
	return root.Location, append(c.unlistedPlatforms(root), indexwalk.Concurrently(ctx, root, problemFinder{c}, checksInFlight)...)
}

// unlistedPlatforms returns a problem for each wanted platform that an index has no entry for.
func (c *checker) unlistedPlatforms(index *metadata.Manifest) (problems []Problem) {
	entries := oci.RunnableEntries(index.Manifests)
	// An entry that states no platform may be for any.
	if !index.IsIndex() || slices.ContainsFunc(entries, func(entry *ocispec.Descriptor) bool { return !platform.Declared(entry) }) {
		return nil
	}
	unlisted := func(part string) {
		err := &metadata.Error{Ref: index.Location.String(), Err: metadata.ErrNoMatchingPlatform, Detail: "the index does not list it"}
		problems = append(problems, Problem{index.Location, part, err})
	}
	if len(entries) == 0 && len(c.platforms) == 0 {
		unlisted("manifest for any platform")
	}
	for _, want := range c.platforms {
		if platform.Best(entries, want) < 0 {
			unlisted(platform.Format(want) + " manifest")
		}
	}
	return problems
}

// problemFinder is the visitor that asks for every manifest and blob that a node may pull.
type problemFinder struct{ *checker }

func (problemFinder) Entries(m *metadata.Manifest) ([]ocispec.Descriptor, bool) {
	return m.Manifests, m.IsIndex()
}

func (f problemFinder) Select(entries []*ocispec.Descriptor) []*ocispec.Descriptor {
	if len(f.platforms) == 0 {
		return entries
	}
	wanted := slices.DeleteFunc(slices.Clone(entries), platform.Declared)
	for _, want := range f.platforms {
		if best := platform.Best(entries, want); best >= 0 {
			wanted = append(wanted, entries[best])
		}
	}
	return wanted
}

func (f problemFinder) Fetch(ctx context.Context, index *metadata.Manifest, entry *ocispec.Descriptor) (*metadata.Manifest, error) {
	return f.manifest(ctx, beside(index, entry))
}

func (f problemFinder) Visit(ctx context.Context, leaf indexwalk.Leaf[*metadata.Manifest]) (problems []Problem, stop bool) {
	m, label := leaf.Manifest, ""
	if leaf.Entry != nil && platform.Declared(leaf.Entry) {
		label = printable.Short(platform.Format(*leaf.Entry.Platform)) + " "
	}
	switch {
	case leaf.FetchErr != nil:
		return []Problem{{beside(leaf.Index, leaf.Entry), label + "manifest", leaf.FetchErr}}, false
	case leaf.LimitErr != nil:
		err := &metadata.Error{Ref: m.Location.String(), Err: metadata.ErrInvalidContent, Detail: leaf.LimitErr.Error()}
		return []Problem{{m.Location, "index", err}}, false
	}
	blobs := append([]ocispec.Descriptor{m.Config}, m.Layers...)
	byBlob := make([][]Problem, len(blobs))
	parallel.For(len(blobs), checksInFlight, func(i int) {
		part := label + "layer"
		if i == 0 {
			part = label + "config"
		}
		if err := f.blob(ctx, m, &blobs[i]); err != nil {
			byBlob[i] = []Problem{{beside(m, &blobs[i]), part, err}}
		}
	})
	return slices.Concat(byBlob...), false
}

// beside names something that a manifest lists, in the repository that served the manifest.
func beside(m *metadata.Manifest, listed *ocispec.Descriptor) metadata.Reference {
	at := m.Location
	at.Digest = listed.Digest
	return at
}

func (c *checker) manifest(ctx context.Context, at metadata.Reference) (*metadata.Manifest, error) {
	defer c.takeSlot()()
	return c.provider.GetManifest(ctx, at.String(), c.pullSecret, c.directly(at), metadata.Fresh())
}

func (c *checker) blob(ctx context.Context, m *metadata.Manifest, d *ocispec.Descriptor) error {
	if strings.Contains(d.MediaType, ".foreign.") || strings.Contains(d.MediaType, ".nondistributable.") {
		return nil // By its licence, no mirror holds it.
	}
	at := beside(m, d)
	c.mu.Lock()
	check, asked := c.blobs[at]
	if !asked {
		check = &blobCheck{done: make(chan struct{})}
		c.blobs[at] = check
	}
	c.mu.Unlock()
	if asked {
		<-check.done
		return check.err
	}
	defer close(check.done)
	defer c.takeSlot()()
	check.err = m.Blobs.Stat(ctx, *d)
	return check.err
}

// takeSlot needs no context: when that ends, so do the requests that hold the slots.
func (c *checker) takeSlot() (release func()) {
	c.slots <- struct{}{}
	return func() { <-c.slots }
}
