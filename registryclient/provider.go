package registryclient

import (
	"context"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/metadata"
)

// ImageMetadata implements [metadata.ImageMetadataProvider].
func (c *Client) ImageMetadata(ctx context.Context, imageRef string, pullSecret []byte, opts ...metadata.Option) (*ocispec.Image, error) {
	var l lookup
	found, err := l.run(ctx, c, "ImageMetadata", needConfig, imageRef, pullSecret, opts)
	if err != nil {
		return nil, err
	}
	return oci.CloneConfig(found.config.content.config), nil
}

// GetManifest implements [metadata.ImageMetadataProvider].
func (c *Client) GetManifest(ctx context.Context, imageRef string, pullSecret []byte, opts ...metadata.Option) (*metadata.Manifest, error) {
	var l lookup
	found, err := l.run(ctx, c, "GetManifest", needManifest, imageRef, pullSecret, opts)
	if err != nil {
		return nil, err
	}
	return l.publicManifest(found.manifest), nil
}

// GetDigest implements [metadata.ImageMetadataProvider]. While the answer is cached, its location
// changes only when that mirror fails or the rules change.
func (c *Client) GetDigest(ctx context.Context, imageRef string, pullSecret []byte, opts ...metadata.Option) (digest.Digest, metadata.Reference, error) {
	var l lookup
	found, err := l.run(ctx, c, "GetDigest", needManifest, imageRef, pullSecret, opts)
	if err != nil {
		return "", metadata.Reference{}, err
	}
	return found.manifest.digest, l.route.at(found.manifest.place, "", found.manifest.digest), nil
}

// GetMetadata implements [metadata.ImageMetadataProvider].
func (c *Client) GetMetadata(ctx context.Context, imageRef string, pullSecret []byte, opts ...metadata.Option) (*metadata.Image, error) {
	var l lookup
	found, err := l.run(ctx, c, "GetMetadata", needConfig, imageRef, pullSecret, opts)
	if err != nil {
		return nil, err
	}
	image := &metadata.Image{
		Manifest:  l.publicManifest(found.manifest),
		Config:    oci.CloneConfig(found.config.content.config),
		RawConfig: slices.Clone(found.config.content.raw),
	}
	if found.index.content != nil {
		image.Index = l.publicManifest(found.index)
	}
	return image, nil
}

// GetOverride implements [metadata.ImageMetadataProvider].
func (c *Client) GetOverride(ctx context.Context, imageRef string, pullSecret []byte, opts ...metadata.Option) (metadata.Reference, error) {
	var l lookup
	found, err := l.run(ctx, c, "GetOverride", needPlace, imageRef, pullSecret, opts)
	if err != nil {
		return metadata.Reference{}, err
	}
	// A place with only the platform's manifest would not serve the name as given.
	place := found.manifest.place
	if found.index.content != nil {
		place = found.index.place
	}
	return l.route.at(place, l.route.ref.Tag, l.route.ref.Digest), nil
}

// publicManifest returns a copy that the caller may change.
func (l *lookup) publicManifest(p piece) *metadata.Manifest {
	m := p.content.manifest
	return &metadata.Manifest{
		Ref:         l.route.pinned(p.digest),
		Location:    l.route.at(p.place, "", p.digest),
		Descriptor:  ocispec.Descriptor{MediaType: m.MediaType, Digest: p.digest, Size: int64(len(p.content.raw))},
		Raw:         slices.Clone(p.content.raw),
		Stale:       p.stale,
		Blobs:       &blobs{shared: l.handle, credential: l.credential, route: l.route.provenAt(p.place), location: p.place},
		Manifests:   oci.CloneDescriptors(m.Manifests),
		Config:      oci.CloneDescriptor(m.Config),
		Layers:      oci.CloneDescriptors(m.Layers),
		Annotations: maps.Clone(m.Annotations),
	}
}
