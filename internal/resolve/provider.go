package resolve

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/metadata"
)

// Provider is a [metadata.ImageMetadataProvider] that reads from a Store.
type Provider struct {
	Store Store
	// Observe, if set, is called at the end of each method.
	Observe func(context.Context, Lookup)
}

var _ metadata.ImageMetadataProvider = (*Provider)(nil)

// Lookup is one finished call of a provider method.
type Lookup struct {
	Method, ImageRef string
	Duration         time.Duration
	// Origin is that of the answer, unless Err is set.
	Origin Origin
	Err    error
}

// ImageMetadata implements [metadata.ImageMetadataProvider].
func (p *Provider) ImageMetadata(ctx context.Context, imageRef string, pullSecret []byte, opts ...metadata.Option) (*ocispec.Image, error) {
	found, err := p.lookUp(ctx, "ImageMetadata", needConfig, Query{imageRef, pullSecret, metadata.NewOptions(opts...)})
	if err != nil {
		return nil, err
	}
	return oci.CloneConfig(found.config.Content().Config), nil
}

// GetManifest implements [metadata.ImageMetadataProvider].
func (p *Provider) GetManifest(ctx context.Context, imageRef string, pullSecret []byte, opts ...metadata.Option) (*metadata.Manifest, error) {
	found, err := p.lookUp(ctx, "GetManifest", needManifest, Query{imageRef, pullSecret, metadata.NewOptions(opts...)})
	if err != nil {
		return nil, err
	}
	return publicManifest(found.manifest, found.origin), nil
}

// GetDigest implements [metadata.ImageMetadataProvider].
func (p *Provider) GetDigest(ctx context.Context, imageRef string, pullSecret []byte, opts ...metadata.Option) (digest.Digest, metadata.Reference, error) {
	found, err := p.lookUp(ctx, "GetDigest", needManifest, Query{imageRef, pullSecret, metadata.NewOptions(opts...)})
	if err != nil {
		return "", metadata.Reference{}, err
	}
	d := found.manifest.Content().Digest
	return d, pinned(found.origin.Location, d), nil
}

// GetMetadata implements [metadata.ImageMetadataProvider].
func (p *Provider) GetMetadata(ctx context.Context, imageRef string, pullSecret []byte, opts ...metadata.Option) (*metadata.Image, error) {
	found, err := p.lookUp(ctx, "GetMetadata", needConfig, Query{imageRef, pullSecret, metadata.NewOptions(opts...)})
	if err != nil {
		return nil, err
	}
	config := found.config.Content()
	image := &metadata.Image{Manifest: publicManifest(found.manifest, found.origin), Config: oci.CloneConfig(config.Config), RawConfig: slices.Clone(config.Raw)}
	if found.index != nil {
		image.Index = publicManifest(found.index, found.index.Origin())
		image.Entry = publicEntry(found, image.Index)
	}
	return image, nil
}

// publicEntry returns the caller's copy of the entry that was followed. Unless indexes are nested, index has it.
func publicEntry(found result, index *metadata.Manifest) *ocispec.Descriptor {
	entries := found.index.Content().Manifest.Manifests
	for i := range entries {
		if &entries[i] == found.entry {
			return &index.Manifests[i]
		}
	}
	return new(oci.CloneDescriptor(found.entry))
}

// GetOverride implements [metadata.ImageMetadataProvider].
func (p *Provider) GetOverride(ctx context.Context, imageRef string, pullSecret []byte, opts ...metadata.Option) (metadata.Reference, error) {
	found, err := p.lookUp(ctx, "GetOverride", needLocation, Query{imageRef, pullSecret, metadata.NewOptions(opts...)})
	if err != nil {
		return metadata.Reference{}, err
	}
	moved := found.origin.Location
	if found.index != nil {
		// A place that has only the platform's manifest would not serve the name as given.
		moved = found.index.Origin().Location
	}
	moved.Tag, moved.Digest = found.origin.Named.Tag, found.origin.Named.Digest
	return moved, nil
}

// need is how much of an image a method needs.
type need int

const (
	// needLocation needs no fetch if the image can only be where it is named. Otherwise it is like needManifest.
	needLocation need = iota
	// needManifest is the named manifest, or that of a platform that the caller asked for.
	needManifest
	// needConfig is one platform's manifest and config.
	needConfig
)

// result is what a look-up found. index and entry are nil unless manifest was reached through one.
type result struct {
	index, manifest, config Document
	entry                   *ocispec.Descriptor
	// origin is the manifest's, with Stale and Fetched also covering the config.
	origin Origin
}

// lookUp is the path that every method but Tags takes.
func (p *Provider) lookUp(ctx context.Context, method string, what need, query Query) (result, error) {
	if p.Observe == nil {
		return p.find(ctx, what, query)
	}
	started := time.Now()
	found, err := p.find(ctx, what, query)
	p.Observe(ctx, Lookup{Method: method, ImageRef: query.ImageRef, Duration: time.Since(started), Origin: found.origin, Err: err})
	return found, err
}

func (p *Provider) find(ctx context.Context, what need, query Query) (result, error) {
	if what == needLocation {
		if ref, ok := p.Store.Unmoved(ctx, query); ok {
			return result{origin: Origin{Named: ref, Location: ref}}, nil
		}
	}
	root, err := p.Store.Resolve(ctx, query)
	if err != nil {
		return result{}, err
	}
	if what != needConfig && query.Options.Platform == nil {
		return result{manifest: root, origin: root.Origin()}, nil
	}
	return pickPlatform(ctx, root, query, what == needConfig)
}

// publicManifest returns a copy that the caller may change.
func publicManifest(document Document, origin Origin) *metadata.Manifest {
	content := document.Content()
	m := content.Manifest
	return &metadata.Manifest{
		Ref:         pinned(origin.Named, content.Digest),
		Location:    pinned(origin.Location, content.Digest),
		Descriptor:  ocispec.Descriptor{MediaType: m.MediaType, Digest: content.Digest, Size: int64(len(content.Raw))},
		Raw:         slices.Clone(content.Raw),
		Stale:       origin.Stale,
		Blobs:       document.Blobs(),
		Manifests:   oci.CloneDescriptors(m.Manifests),
		Config:      oci.CloneDescriptor(m.Config),
		Layers:      oci.CloneDescriptors(m.Layers),
		Annotations: maps.Clone(m.Annotations),
	}
}

func pinned(ref metadata.Reference, d digest.Digest) metadata.Reference {
	return metadata.Reference{Registry: ref.Registry, Repository: ref.Repository, Digest: d}
}

// AsPulled drops the tag of name:tag@digest, as a node does.
func AsPulled(ref metadata.Reference) metadata.Reference {
	if ref.Digest != "" {
		ref.Tag = ""
	}
	return ref
}

// Directly is the option to ask one place with no mirror rule applied. It is for a caller that applies rules itself,
// and so knows whether they declare the place insecure.
func Directly(insecure bool) metadata.Option {
	return func(o *metadata.Options) { o.Direct, o.Insecure = true, insecure }
}

var _ metadata.TagLister = (*Provider)(nil)

// Tags implements [metadata.TagLister].
func (p *Provider) Tags(ctx context.Context, repository string, pullSecret []byte, opts ...metadata.Option) ([]string, error) {
	started := time.Now()
	list, err := p.listTags(ctx, Query{repository, pullSecret, metadata.NewOptions(opts...)})
	if p.Observe != nil {
		p.Observe(ctx, Lookup{Method: "Tags", ImageRef: repository, Duration: time.Since(started), Origin: list.Origin, Err: err})
	}
	return slices.Clone(list.Tags), err
}

func (p *Provider) listTags(ctx context.Context, query Query) (TagList, error) {
	if _, err := metadata.ParseReference(query.ImageRef); err != nil {
		return TagList{}, err
	}
	// Adding a tag is the test: that is invalid if the name has a tag or a digest already.
	if _, err := metadata.ParseReference(query.ImageRef + ":tag"); err != nil {
		return TagList{}, &metadata.Error{Ref: query.ImageRef, Err: metadata.ErrInvalidReference, Detail: "want a repository, with no tag or digest"}
	}
	list, err := p.Store.Tags(ctx, query)
	if err != nil {
		return TagList{}, err
	}
	return list, nil
}
