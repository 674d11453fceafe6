package release

import (
	"context"
	"errors"
	"io"
	"maps"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/layers"
	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/metadata"
)

// parsedPayload is what an image's layers hold. It is immutable.
type parsedPayload struct {
	contents *contents
	// notRelease says why the image is not a release. It is cached because it cannot change for a digest, and
	// finding it out again would mean downloading the whole image.
	notRelease string
}

// download reads a payload with one tenant's credentials. Other tenants wait for it, unless it fails, stalls or
// gets a layer from somewhere other than the manifest's repository, which they may not be allowed to read.
type download struct {
	cache    *payloadCache
	key      grantKey
	manifest *metadata.Manifest
	// maxSilence is how long it may go without progress before the others stop waiting for it.
	maxSilence time.Duration

	result *parsedPayload
	err    error
}

// Run implements [async.Job].
func (d *download) Run(ctx context.Context) {
	var forEveryone bool
	stopSharing := func() { async.Unshare(ctx) }
	d.result, forEveryone, d.err = d.read(ctx, stopSharing)
	if !forEveryone {
		stopSharing()
	}
}

func (d *download) read(ctx context.Context, stopSharing func()) (read *parsedPayload, forEveryone bool, err error) {
	if cached, forEveryone := d.cache.granted(d.key); cached != nil {
		return cached, forEveryone, nil
	}
	blobs := &watchedBlobs{Blobs: d.manifest.Blobs, stopSharing: stopSharing, maxSilence: d.maxSilence, silence: async.AfterFunc(d.maxSilence, stopSharing)}
	image := &metadata.Image{Manifest: &metadata.Manifest{Ref: d.manifest.Ref, Layers: d.manifest.Layers, Blobs: blobs}}
	files, err := layers.Read(ctx, image, []string{payload.ReferencesPath}, []string{payload.MetadataPath, payload.BootImagesPath})
	blobs.silence.Stop()

	if read, err = parsePayload(files, err); err != nil {
		return nil, false, err
	}
	forEveryone = !blobs.fromElsewhere
	return d.cache.keep(d.key, d.manifest.Layers, read, forEveryone), forEveryone, nil
}

// parsePayload parses the files that were read from an image. An image that is not a release is a result, and not
// an error, so that it can be cached.
func parsePayload(files map[string][]byte, readErr error) (*parsedPayload, error) {
	if layers.IsNoFile(readErr) {
		return &parsedPayload{notRelease: "it has no file " + payload.ReferencesPath}, nil
	} else if readErr != nil {
		return nil, readErr
	}
	parsed, err := parseContents(maps.Clone(files))
	switch {
	case errors.Is(err, payload.ErrNotImageStream):
		return &parsedPayload{notRelease: err.Error()}, nil
	case err != nil:
		return nil, &metadata.Error{Err: metadata.ErrInvalidContent, Detail: err.Error()}
	}
	return &parsedPayload{contents: parsed}, nil
}

// watchedBlobs stops the sharing of a download when a layer stalls, or is not known to come from the manifest's
// repository.
type watchedBlobs struct {
	metadata.Blobs
	stopSharing func()
	// silence calls stopSharing after maxSilence without progress.
	silence    *async.Timer
	maxSilence time.Duration
	// fromElsewhere says that some layer is not known to come from its manifest's location.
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
	onProgress := func() {
		w.silence.Reset(w.maxSilence)
		async.RecordProgress(ctx)
	}
	onProgress()
	w.checkProvenance(blob)
	checked := async.OnRead(blob, func(int) { w.checkProvenance(blob) })
	return async.OnProgress(checked, onProgress), nil
}

func (w *watchedBlobs) checkProvenance(blob io.Reader) {
	if known, ok := blob.(layers.Provenance); !w.fromElsewhere && (!ok || !known.AllFromLocation()) {
		w.fromElsewhere = true
		w.stopSharing()
	}
}
