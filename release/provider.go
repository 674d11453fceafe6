// Package release reads OpenShift release images through any [metadata.ImageMetadataProvider], so
// that mirrors, tenants and fakes all apply. [Provider.Lookup] reads a release's payload, [Check]
// proves that a mirror holds all of one, and [Catalogs] finds its OLM catalogs.
package release

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/metadata"
)

// ErrNotRelease means that the image exists, but has no release payload.
var ErrNotRelease = errclass.New("NotRelease", "not an OpenShift release")

// Provider reads releases, and caches their parsed payloads by digest. Tenants who may read a release
// in one repository share one download, and all share one parsed copy. It is safe for concurrent use.
type Provider struct {
	images metadata.ImageMetadataProvider
	cache  *payloadCache
}

// An Option sets up a [Provider].
type Option func(*config)

type config struct{ cacheSize int64 }

// WithCacheSize bounds the parsed payloads that are kept. The default is 32 MiB, and a release
// takes under 1 MiB.
func WithCacheSize(bytes int64) Option {
	return func(c *config) { c.cacheSize = bytes }
}

// New returns a provider that gets images from p.
func New(p metadata.ImageMetadataProvider, opts ...Option) *Provider {
	c := config{cacheSize: 32 << 20}
	for _, apply := range opts {
		apply(&c)
	}
	return &Provider{images: p, cache: newPayloadCache(c.cacheSize)}
}

// For returns a provider that shares p's cache but gets its images from images, such as a client with one tenant's
// mirror rules. It is cheap enough to call in every reconcile. A host name must mean the same registry to both
// image providers.
func (p *Provider) For(images metadata.ImageMetadataProvider) *Provider {
	return &Provider{images: images, cache: p.cache}
}

// Lookup returns the release that imageRef names, for the platform that GetMetadata picks. Every
// call asks the image provider, which decides whether this pull secret may read the release; only
// the first for a digest downloads the payload's layer. Every error is a [*metadata.Error].
func (p *Provider) Lookup(ctx context.Context, imageRef string, pullSecret []byte, opts ...metadata.Option) (*Release, error) {
	started := time.Now()
	image, err := p.images.GetMetadata(ctx, imageRef, pullSecret, opts...)
	if err != nil {
		return nil, err
	}
	read, err := p.cache.get(ctx, image.Manifest, pullSecret, time.Since(started))
	return newRelease(imageRef, image, read, err)
}

// newRelease returns an image's release, given the result of reading its payload.
func newRelease(imageRef string, image *metadata.Image, read *parsedPayload, readErr error) (*Release, error) {
	switch {
	case readErr != nil:
		return nil, about(imageRef, readErr)
	case read.contents == nil:
		return nil, &metadata.Error{Ref: imageRef, Err: ErrNotRelease, Detail: read.notRelease}
	}
	return &Release{Image: image, imageRef: imageRef, contents: read.contents}, nil
}

// about returns an error as a [*metadata.Error] for an image.
func about(imageRef string, err error) *metadata.Error {
	typed, ok := errors.AsType[*metadata.Error](err)
	if !ok {
		return &metadata.Error{Ref: imageRef, Err: err}
	}
	own := *typed // Other callers may have been given the same one.
	own.Ref = imageRef
	return &own
}

func (r *Release) errorf(class error, format string, args ...any) error {
	return &metadata.Error{Ref: r.Image.Manifest.Ref.String(), Err: class, Detail: fmt.Sprintf(format, args...)}
}
