// Package release reads OpenShift release images through any [metadata.ImageMetadataProvider], so
// that mirrors, tenants and fakes all apply. [Provider.Lookup] reads a release's payload, [Check]
// proves that a mirror holds all of one, and [Catalogs] finds its OLM catalogs.
package release

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/budget"
	"github.com/releasemeta/releasemeta/internal/flight"
	"github.com/releasemeta/releasemeta/internal/layers"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/internal/sentinel"
	"github.com/releasemeta/releasemeta/metadata"
)

// ErrNotRelease means that the image exists, but has no release payload.
var ErrNotRelease = sentinel.New("NotRelease", "not an OpenShift release")

// Provider reads releases, and caches their parsed payloads by digest. It is safe for concurrent use.
type Provider struct {
	images metadata.ImageMetadataProvider
	cache  *budget.Table[cacheKey, reading]
	reads  flight.Group[cacheKey, reading]
}

// cacheKey has the repository, so that a tenant cannot get a payload by pushing its manifest alone
// to a repository of its own.
type cacheKey struct {
	host, repository string
	digest           digest.Digest
	// reader is the hash of a pull secret, or zero for all whom the repository lets in.
	reader [sha256.Size]byte
}

// reading is what came of reading an image's layers.
type reading struct {
	contents *contents
	// notRelease says why there are no contents. It is a fact about the digest, and as costly to
	// find again as the whole image is to download.
	notRelease string
	err        error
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
	return &Provider{images: p, cache: budget.NewTable[cacheKey, reading](budget.New(c.cacheSize))}
}

// Lookup returns the release that imageRef names, for the platform that GetMetadata picks. Every
// call asks the image provider, which decides whether this pull secret may read the release; only
// the first for a digest downloads the payload's layer. Every error is a [*metadata.Error].
func (p *Provider) Lookup(ctx context.Context, imageRef string, pullSecret []byte, opts ...metadata.Option) (*Release, error) {
	image, err := p.images.GetMetadata(ctx, imageRef, pullSecret, opts...)
	if err != nil {
		return nil, err
	}
	location := image.Manifest.Location
	shared := cacheKey{host: address.CanonicalHost(location.Registry), repository: location.Repository, digest: image.Manifest.Descriptor.Digest}
	read, ok := p.cache.Get(shared)
	if !ok {
		read = p.readOnce(ctx, image, shared, sha256.Sum256(pullSecret))
	}

	switch typed, isTyped := errors.AsType[*metadata.Error](read.err); {
	case isTyped:
		own := *typed // Other callers may have been given the same one.
		own.Ref = imageRef
		return nil, &own
	case read.err != nil:
		return nil, &metadata.Error{Ref: imageRef, Err: metadata.ErrInvalidContent, Detail: read.err.Error()}
	case read.contents == nil:
		return nil, &metadata.Error{Ref: imageRef, Err: ErrNotRelease, Detail: read.notRelease}
	}
	return &Release{Image: image, contents: read.contents}, nil
}

func (p *Provider) readOnce(ctx context.Context, image *metadata.Image, shared cacheKey, reader [sha256.Size]byte) reading {
	private := shared
	private.reader = reader
	// The work may outlast this caller, who is free to change image.
	blobs := &watchedBlobs{Blobs: image.Manifest.Blobs}
	manifest := &metadata.Manifest{Ref: image.Manifest.Ref, Layers: oci.CloneDescriptors(image.Manifest.Layers), Blobs: blobs}
	read, err := p.reads.Do(ctx, private, flight.Work[reading]{
		Cached: func() (reading, bool) {
			if read, ok := p.cache.Get(shared); ok {
				return read, true
			}
			return p.cache.Get(private)
		},
		Run: func(ctx context.Context, _ func(reading)) reading {
			read, key := readPayload(ctx, &metadata.Image{Manifest: manifest}), shared
			if blobs.fromElsewhere {
				key = private
			}
			if read.err == nil {
				p.cache.Put(key, read, len(key.host)+len(key.repository)+len(key.digest)+read.contents.footprint())
			}
			return read
		},
	})
	if err != nil {
		return reading{err: &metadata.Error{Err: err}}
	}
	return read
}

func readPayload(ctx context.Context, image *metadata.Image) reading {
	files, err := layers.Read(ctx, image, []string{payload.ReferencesPath}, []string{payload.MetadataPath, payload.BootImagesPath})
	if _, noFile := errors.AsType[*fs.PathError](err); noFile {
		return reading{notRelease: "it has no file " + payload.ReferencesPath}
	} else if err != nil {
		return reading{err: err}
	}
	parsed, err := parseContents(files)
	if errors.Is(err, payload.ErrNotImageStream) {
		return reading{notRelease: err.Error()}
	}
	return reading{contents: parsed, err: err}
}

// watchedBlobs notices a layer that is not known to come from its manifest's location. Access to
// that repository then says nothing about the right to the payload.
type watchedBlobs struct {
	metadata.Blobs
	fromElsewhere bool
}

func (w *watchedBlobs) Open(ctx context.Context, d ocispec.Descriptor) (io.ReadCloser, error) {
	if w.Blobs == nil {
		return nil, errors.New("the provider gave no way to read its layers")
	}
	blob, err := w.Blobs.Open(ctx, d)
	if err != nil {
		return nil, err
	}
	return watchedBlob{blob, w}, nil
}

type watchedBlob struct {
	io.ReadCloser
	blobs *watchedBlobs
}

func (b watchedBlob) Close() error {
	if reader, ok := b.ReadCloser.(interface{ FromElsewhere() bool }); !ok || reader.FromElsewhere() {
		b.blobs.fromElsewhere = true
	}
	return b.ReadCloser.Close()
}
