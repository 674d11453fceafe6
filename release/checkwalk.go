package release

import (
	"context"
	"io"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
)

// platformImage is one platform's image at one place, or what stood in the way of reading it.
type platformImage struct {
	manifest *metadata.Manifest
	// platform is nil if it is not known.
	platform *ocispec.Platform
	// label is what the names of its parts start with, such as "linux/arm64 ".
	label string
	// problem.Err is nil if the image was read.
	problem Problem
}

// mayRunOn reports whether the image runs on a platform, or its own platform is unknown.
func (i platformImage) mayRunOn(want ocispec.Platform) bool {
	return i.platform == nil || oci.RunsOn(*i.platform, want)
}

// walk finds the images at or under s.root that a node may pull, and the problems in reading them.
func (c *checker) walk(ctx context.Context, s *subject) {
	root, role, wanted := s.root, c.Roles[s.image], c.Platforms
	if role == BundleImage {
		wanted = nil
	}
	found := oci.WalkIndexConcurrently(ctx, root, imageFinder{c, root, wanted}, c.workers())
	if i := slices.IndexFunc(found, func(image platformImage) bool { return image.problem.Err == nil }); i >= 0 && role == BundleImage {
		found = found[i : i+1]
	}
	absent := func(part string) {
		err := &metadata.Error{Ref: root.Location.String(), Err: metadata.ErrNoMatchingPlatform, Detail: "the index does not list it"}
		if !root.IsIndex() {
			err.Detail = "it is a single image, for " + printable.Short(oci.FormatPlatform(*found[0].platform))
		}
		s.problems = append(s.problems, Problem{root.Location, part, err})
	}
	if len(found) == 0 && len(wanted) == 0 {
		absent("manifest for any platform")
	}
	for _, want := range wanted {
		switch {
		case slices.ContainsFunc(found, func(image platformImage) bool { return image.mayRunOn(want) }):
		case role == RelatedImage:
			s.unbuilt = append(s.unbuilt, oci.FormatPlatform(want))
		default:
			absent(oci.FormatPlatform(want) + " manifest")
		}
	}
	for _, image := range found {
		if image.problem.Err != nil {
			s.problems = append(s.problems, image.problem)
		} else if len(wanted) == 0 || slices.ContainsFunc(wanted, image.mayRunOn) {
			s.images = append(s.images, image)
		}
	}
}

// imageFinder is the visitor that reads every manifest that a node may pull.
type imageFinder struct {
	*checker
	root   *metadata.Manifest
	wanted []ocispec.Platform
}

// Entries goes only one index deep, as a node does. A node also picks by the platform alone, so an entry
// for a real one counts even if it is labelled as an attestation or an artifact.
func (f imageFinder) Entries(m *metadata.Manifest) ([]ocispec.Descriptor, bool) {
	entries := oci.CloneDescriptors(m.Manifests)
	for i := range entries {
		if oci.DeclaresPlatform(&entries[i]) {
			entries[i].ArtifactType = ""
			delete(entries[i].Annotations, oci.AttestationAnnotation)
		}
	}
	return entries, m == f.root && m.IsIndex()
}

func (f imageFinder) Select(entries []*ocispec.Descriptor) []*ocispec.Descriptor {
	if len(f.wanted) == 0 {
		return entries
	}
	chosen, anyUnlisted := map[*ocispec.Descriptor]bool{}, false
	for _, want := range f.wanted {
		if choice := oci.NodesEntry(entries, want); choice >= 0 {
			chosen[entries[choice]] = true
		} else {
			anyUnlisted = true
		}
	}
	// If no entry matches some wanted platform, keep the entries that state none, since one of them may be for it.
	return slices.DeleteFunc(entries, func(entry *ocispec.Descriptor) bool {
		return !chosen[entry] && (!anyUnlisted || oci.DeclaresPlatform(entry))
	})
}

func (f imageFinder) Fetch(ctx context.Context, index *metadata.Manifest, entry *ocispec.Descriptor) (*metadata.Manifest, error) {
	return f.manifest(ctx, beside(index, entry))
}

func (f imageFinder) Visit(ctx context.Context, leaf oci.IndexLeaf[*metadata.Manifest]) (found []platformImage, stop bool) {
	m := leaf.Manifest
	image := platformImage{manifest: m}
	if leaf.Entry != nil && oci.DeclaresPlatform(leaf.Entry) {
		image.platform, image.label = leaf.Entry.Platform, printable.Short(oci.FormatPlatform(*leaf.Entry.Platform))+" "
	}
	switch {
	case leaf.FetchErr != nil:
		image.problem = f.problem(beside(leaf.Index, leaf.Entry), image.label+"manifest", leaf.FetchErr)
	case m.IsIndex() && m != f.root:
		image.problem = Problem{m.Location, image.label + "index", &metadata.Error{Ref: m.Location.String(), Err: metadata.ErrNoMatchingPlatform, Detail: "nodes cannot pull an index within an index"}}
	case leaf.LimitErr != nil:
		image.problem = Problem{m.Location, "index", &metadata.Error{Ref: m.Location.String(), Err: metadata.ErrInvalidContent, Detail: leaf.LimitErr.Error()}}
	case image.platform == nil && len(f.wanted) > 0 && oci.IsImage(m.Descriptor.MediaType, m.Config.MediaType):
		var err error
		if image.platform, err = f.platformOf(ctx, m); err != nil {
			image.problem = f.problem(beside(m, &m.Config), "config", err)
		}
	}
	return []platformImage{image}, false
}

// platformOf returns the platform that an image's config states, or nil.
func (c *checker) platformOf(ctx context.Context, m *metadata.Manifest) (*ocispec.Platform, error) {
	return c.platforms.Do(beside(m, &m.Config), func() (*ocispec.Platform, error) { return c.readPlatform(ctx, m) })
}

func (c *checker) readPlatform(ctx context.Context, m *metadata.Manifest) (*ocispec.Platform, error) {
	defer c.slots.acquire()()
	blob, err := m.Blobs.Open(ctx, m.Config)
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	raw, err := io.ReadAll(io.LimitReader(blob, oci.MaxConfigSize+1))
	if err != nil {
		return nil, err
	}
	config, err := oci.ParseConfig(raw)
	if err != nil {
		return nil, &metadata.Error{Ref: m.Location.String(), Err: metadata.ErrInvalidContent, Detail: err.Error()}
	}
	c.noteWhole(keyOf(m, &m.Config))
	if config.Architecture == "" {
		return nil, nil
	}
	return &config.Platform, nil
}

// beside returns the reference of something that a manifest lists, in the repository that served the manifest.
func beside(m *metadata.Manifest, listed *ocispec.Descriptor) metadata.Reference {
	at := m.Location
	at.Digest = listed.Digest
	return at
}
