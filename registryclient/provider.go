package registryclient

import (
	"context"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/metadata"
)

// ImageMetadata implements [metadata.ImageMetadataProvider].
func (c *Client) ImageMetadata(ctx context.Context, imageRef string, pullSecret []byte, opts ...metadata.Option) (*ocispec.Image, error) {
	return c.provider.Load().ImageMetadata(ctx, imageRef, pullSecret, opts...)
}

// GetManifest implements [metadata.ImageMetadataProvider].
func (c *Client) GetManifest(ctx context.Context, imageRef string, pullSecret []byte, opts ...metadata.Option) (*metadata.Manifest, error) {
	return c.provider.Load().GetManifest(ctx, imageRef, pullSecret, opts...)
}

// GetDigest implements [metadata.ImageMetadataProvider]. While the answer is cached, its location
// changes only when that mirror fails, the tag moves or the rules change.
func (c *Client) GetDigest(ctx context.Context, imageRef string, pullSecret []byte, opts ...metadata.Option) (digest.Digest, metadata.Reference, error) {
	return c.provider.Load().GetDigest(ctx, imageRef, pullSecret, opts...)
}

// GetMetadata implements [metadata.ImageMetadataProvider].
func (c *Client) GetMetadata(ctx context.Context, imageRef string, pullSecret []byte, opts ...metadata.Option) (*metadata.Image, error) {
	return c.provider.Load().GetMetadata(ctx, imageRef, pullSecret, opts...)
}

// GetOverride implements [metadata.ImageMetadataProvider].
func (c *Client) GetOverride(ctx context.Context, imageRef string, pullSecret []byte, opts ...metadata.Option) (metadata.Reference, error) {
	return c.provider.Load().GetOverride(ctx, imageRef, pullSecret, opts...)
}

// Tags implements [metadata.TagLister]. The list is cached for each pull secret as a tag's digest is,
// and so may be stale in an outage.
func (c *Client) Tags(ctx context.Context, repository string, pullSecret []byte, opts ...metadata.Option) ([]string, error) {
	return c.provider.Load().Tags(ctx, repository, pullSecret, opts...)
}
