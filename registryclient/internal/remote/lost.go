package remote

import (
	"context"
	"errors"
	"io"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/batch"
	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
)

// emptyAnswersNeeded is how often a blob's bytes must fail to come before it counts as lost.
const emptyAnswersNeeded = 5

// errBytesLost is a blob that a registry's database lists, and whose file is gone or cut short.
var errBytesLost = &failure.Error{
	Class: metadata.ErrNotFound, Cause: errclass.ErrCorrupt, Text: "it lists the blob, but does not send all of its bytes", PastRegistry: true,
}

// detectLoss calls ask, and tells a lost blob from an outage if that fails with [failure.ErrCutShort]. Both look
// alike, so a blob is lost only if it keeps failing while, in between, the registry sends the end of another blob: its sample.
func (r *Repository) detectLoss(ctx context.Context, d digest.Digest, ask func() error) error {
	job, registry, blob := batch.From(ctx), r.place.Host, batch.Blob{Repository: r.place.Repository, Digest: d}
	for losses := job.Losses(registry, blob); ; job.RecordLosses(registry, blob, losses) {
		if losses.Samples == losses.Empty {
			if err := ask(); !errors.Is(err, failure.ErrCutShort) {
				return err
			}
			losses.Empty++
			if losses.Empty == emptyAnswersNeeded {
				return errBytesLost
			}
			continue
		}
		switch err := r.readSample(ctx); {
		case err == nil:
			losses.Samples++
		case failure.MayBeRateLimit(failure.Of(err).Status):
			return err
		default:
			job.RecordLosses(registry, blob, batch.Losses{})
			return failure.ErrCutShort
		}
	}
}

func (r *Repository) readSample(ctx context.Context) error {
	sample := batch.From(ctx).Sample(r.place.Host)
	if sample == nil {
		return failure.ErrCutShort
	}
	other := *r
	other.place.Repository, other.progress = sample.Repository, &Progress{}
	body, err := other.getBlob(ctx, sample.Digest, sample.Offset, 0)
	if err != nil {
		return err
	}
	defer body.Close()
	return body.awaitFirstByte()
}

// takeSample waits for a body's first byte. The blob's last byte becomes the registry's sample once it has come,
// since an outage that cuts every blob short would still send a first one.
func (r *Repository) takeSample(ctx context.Context, d digest.Digest, body *blobBody) error {
	if err := body.awaitFirstByte(); err != nil || body.length == body.offset {
		return err
	}
	job, registry, blob := batch.From(ctx), r.place.Host, batch.Blob{Repository: r.place.Repository, Digest: d}
	job.RecordLosses(registry, blob, batch.Losses{})
	record := func(lastByte int64) {
		job.RecordSample(registry, batch.Sample{Blob: blob, Offset: lastByte, HasArrived: true})
	}
	if body.offset == body.length-1 {
		record(body.offset)
	} else {
		body.Reader = &lastByteWatcher{body.Reader, body.offset, body.length, record}
	}
	return nil
}

// proposeSamples offers a manifest's layers as samples, in case the first blob that a check reads is the lost one.
func (r *Repository) proposeSamples(ctx context.Context, layers []ocispec.Descriptor) {
	job := batch.From(ctx)
	if job == nil {
		return
	}
	for _, layer := range layers {
		if layer.Size > 0 && oci.CheckDescriptor(&layer) == nil {
			job.RecordSample(r.place.Host, batch.Sample{Blob: batch.Blob{Repository: r.place.Repository, Digest: layer.Digest}, Offset: layer.Size - 1})
		}
	}
}

// lastByteWatcher reports the offset of a blob's last byte when that has been read.
type lastByteWatcher struct {
	io.Reader
	offset, length int64
	report         func(lastByte int64)
}

func (w *lastByteWatcher) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	w.offset += int64(n)
	endsHere := w.offset == w.length || w.length == unknownLength && errors.Is(err, io.EOF)
	if endsHere && w.offset > 0 {
		w.report(w.offset - 1)
	}
	return n, err
}
