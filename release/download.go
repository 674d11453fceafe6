package release

import (
	"context"
	"errors"
	"io"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/flight"
	"github.com/releasemeta/releasemeta/internal/layers"
	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/metadata"
)

// A download that goes for maxSilence without bringing another minProgress bytes is not waited for
// by other tenants.
const (
	maxSilence  = time.Second
	minProgress = 1 << 10
)

// parsedPayload is what an image's layers hold. It is immutable.
type parsedPayload struct {
	contents *contents
	// notRelease says why there are no contents. It is a fact about the digest, and as costly to
	// find again as the whole image is to download.
	notRelease string
}

// download reads a payload with one tenant's credentials. Other tenants wait for it, unless it fails,
// falls silent or gets its layers from a place that may not let them in.
type download struct {
	cache    *payloadCache
	key      grantKey
	manifest *metadata.Manifest

	result *parsedPayload
	err    error
}

// Run implements [flight.Job].
func (d *download) Run(ctx context.Context) {
	var forEveryone bool
	if d.result, forEveryone, d.err = d.read(ctx); !forEveryone {
		flight.Disband(ctx)
	}
}

func (d *download) read(ctx context.Context) (read *parsedPayload, forEveryone bool, err error) {
	if cached, forEveryone := d.cache.granted(d.key); cached != nil {
		return cached, forEveryone, nil
	}
	blobs := &watchedBlobs{Blobs: d.manifest.Blobs, silence: time.AfterFunc(maxSilence, func() { flight.Disband(ctx) })}
	image := &metadata.Image{Manifest: &metadata.Manifest{Ref: d.manifest.Ref, Layers: d.manifest.Layers, Blobs: blobs}}
	files, err := layers.Read(ctx, image, []string{payload.ReferencesPath}, []string{payload.MetadataPath, payload.BootImagesPath})
	blobs.silence.Stop()

	if layers.IsNoFile(err) {
		read, err = &parsedPayload{notRelease: "it has no file " + payload.ReferencesPath}, nil
	} else if err == nil {
		read, err = parsePayload(files)
	}
	if err != nil {
		return nil, false, err
	}
	forEveryone = !blobs.fromElsewhere
	return d.cache.keep(d.key, read, forEveryone), forEveryone, nil
}

func parsePayload(files map[string][]byte) (*parsedPayload, error) {
	parsed, err := parseContents(files)
	switch {
	case errors.Is(err, payload.ErrNotImageStream):
		return &parsedPayload{notRelease: err.Error()}, nil
	case err != nil:
		return nil, &metadata.Error{Err: metadata.ErrInvalidContent, Detail: err.Error()}
	}
	return &parsedPayload{contents: parsed}, nil
}

// watchedBlobs notices whether layers keep coming, and where from.
type watchedBlobs struct {
	metadata.Blobs
	// silence is put off by every sign of life.
	silence *time.Timer
	// fromElsewhere says that some layer is not known to have come from its manifest's location.
	fromElsewhere bool
}

func (w *watchedBlobs) Open(ctx context.Context, d ocispec.Descriptor) (io.ReadCloser, error) {
	if w.Blobs == nil {
		return nil, &metadata.Error{Err: metadata.ErrInvalidContent, Detail: "the provider gave no way to read its layers"}
	}
	blob, err := w.Blobs.Open(ctx, d)
	if err != nil {
		return nil, err
	}
	w.silence.Reset(maxSilence)
	return &watchedBlob{ReadCloser: blob, blobs: w}, nil
}

type watchedBlob struct {
	io.ReadCloser
	blobs      *watchedBlobs
	unreported int
}

func (b *watchedBlob) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.unreported += n; b.unreported >= minProgress {
		b.unreported = 0
		b.blobs.silence.Reset(maxSilence)
	}
	return n, err
}

func (b *watchedBlob) Close() error {
	if known, ok := b.ReadCloser.(layers.Provenance); !ok || !known.AllFromLocation() {
		b.blobs.fromElsewhere = true
	}
	return b.ReadCloser.Close()
}
