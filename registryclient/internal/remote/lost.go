package remote

import (
	"context"
	"errors"
	"io"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/batch"
	"github.com/releasemeta/releasemeta/internal/errclass"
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
// alike, so a blob is lost only if it keeps failing while, in between, the registry sends the end of a blob that it has sent before.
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
	unread := body.length - body.offset
	if body.length == unknownLength || unread == 1 {
		job.RecordSample(registry, batch.Sample{Blob: blob, Offset: body.offset})
		return nil
	}
	body.Reader = async.OnRead(io.NopCloser(body.Reader), func(n int) {
		if unread -= int64(n); unread == 0 {
			job.RecordSample(registry, batch.Sample{Blob: blob, Offset: body.length - 1})
		}
	})
	return nil
}
