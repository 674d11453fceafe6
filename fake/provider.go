package fake

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/metadata"
)

// Provider is a stub [metadata.ImageMetadataProvider] that works as a literal. Each method calls
// its function field if that is set. Otherwise it fails with Err, or asks Base, if one of those is set.
// Otherwise it answers that any valid reference names one single image, for any platform, at the place
// named. Do not change the fields while it is in use.
type Provider struct {
	// Config is that image's config. The default is an empty one.
	Config *ocispec.Image
	// Digest is that image's digest. The default is the reference's own, or else a fixed one.
	Digest digest.Digest

	// Err fails the methods that have no function. It is wrapped in a [*metadata.Error], unless it is one.
	Err error
	// Base answers for the methods that have no function.
	Base metadata.ImageMetadataProvider

	// These override one method each.
	ImageMetadataFunc func(ctx context.Context, imageRef string, pullSecret []byte, opts ...metadata.Option) (*ocispec.Image, error)
	GetManifestFunc   func(ctx context.Context, imageRef string, pullSecret []byte, opts ...metadata.Option) (*metadata.Manifest, error)
	GetDigestFunc     func(ctx context.Context, imageRef string, pullSecret []byte, opts ...metadata.Option) (digest.Digest, metadata.Reference, error)
	GetMetadataFunc   func(ctx context.Context, imageRef string, pullSecret []byte, opts ...metadata.Option) (*metadata.Image, error)
	GetOverrideFunc   func(ctx context.Context, imageRef string, pullSecret []byte, opts ...metadata.Option) (metadata.Reference, error)
	TagsFunc          func(ctx context.Context, repository string, pullSecret []byte, opts ...metadata.Option) ([]string, error)

	mu    sync.Mutex
	calls []Call
}

var _ metadata.ImageMetadataProvider = (*Provider)(nil)

// Call is one call of a [Provider]'s method.
type Call struct {
	// Method is its name, such as "GetDigest".
	Method string
	// ImageRef, PullSecret and Options are its arguments.
	ImageRef   string
	PullSecret []byte
	Options    metadata.Options
}

// Calls returns the calls so far, in order.
func (p *Provider) Calls() []Call {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.calls)
}

// begin records a call, and returns who answers it unless a function does.
func (p *Provider) begin(method, imageRef string, pullSecret []byte, opts []metadata.Option) metadata.ImageMetadataProvider {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls = append(p.calls, Call{method, imageRef, slices.Clone(pullSecret), metadata.NewOptions(opts...)})
	if p.Base != nil && p.Err == nil {
		return p.Base
	}
	return oneImage{cmp.Or(p.Config, &ocispec.Image{}), p.Digest, p.Err}
}

// ImageMetadata implements [metadata.ImageMetadataProvider].
func (p *Provider) ImageMetadata(ctx context.Context, imageRef string, pullSecret []byte, opts ...metadata.Option) (*ocispec.Image, error) {
	if base := p.begin("ImageMetadata", imageRef, pullSecret, opts); p.ImageMetadataFunc == nil {
		return base.ImageMetadata(ctx, imageRef, pullSecret, opts...)
	}
	return p.ImageMetadataFunc(ctx, imageRef, pullSecret, opts...)
}

// GetManifest implements [metadata.ImageMetadataProvider].
func (p *Provider) GetManifest(ctx context.Context, imageRef string, pullSecret []byte, opts ...metadata.Option) (*metadata.Manifest, error) {
	if base := p.begin("GetManifest", imageRef, pullSecret, opts); p.GetManifestFunc == nil {
		return base.GetManifest(ctx, imageRef, pullSecret, opts...)
	}
	return p.GetManifestFunc(ctx, imageRef, pullSecret, opts...)
}

// GetDigest implements [metadata.ImageMetadataProvider].
func (p *Provider) GetDigest(ctx context.Context, imageRef string, pullSecret []byte, opts ...metadata.Option) (digest.Digest, metadata.Reference, error) {
	if base := p.begin("GetDigest", imageRef, pullSecret, opts); p.GetDigestFunc == nil {
		return base.GetDigest(ctx, imageRef, pullSecret, opts...)
	}
	return p.GetDigestFunc(ctx, imageRef, pullSecret, opts...)
}

// GetMetadata implements [metadata.ImageMetadataProvider].
func (p *Provider) GetMetadata(ctx context.Context, imageRef string, pullSecret []byte, opts ...metadata.Option) (*metadata.Image, error) {
	if base := p.begin("GetMetadata", imageRef, pullSecret, opts); p.GetMetadataFunc == nil {
		return base.GetMetadata(ctx, imageRef, pullSecret, opts...)
	}
	return p.GetMetadataFunc(ctx, imageRef, pullSecret, opts...)
}

// GetOverride implements [metadata.ImageMetadataProvider].
func (p *Provider) GetOverride(ctx context.Context, imageRef string, pullSecret []byte, opts ...metadata.Option) (metadata.Reference, error) {
	if base := p.begin("GetOverride", imageRef, pullSecret, opts); p.GetOverrideFunc == nil {
		return base.GetOverride(ctx, imageRef, pullSecret, opts...)
	}
	return p.GetOverrideFunc(ctx, imageRef, pullSecret, opts...)
}

// Tags implements [metadata.TagLister]. It needs TagsFunc to be set, or a Base that lists tags.
func (p *Provider) Tags(ctx context.Context, repository string, pullSecret []byte, opts ...metadata.Option) ([]string, error) {
	if base := p.begin("Tags", repository, pullSecret, opts); p.TagsFunc == nil {
		return metadata.Tags(ctx, base, repository, pullSecret, opts...)
	}
	return p.TagsFunc(ctx, repository, pullSecret, opts...)
}
