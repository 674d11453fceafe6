package remote

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/batch"
	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/transport"
)

// StatBlob returns nil if the repository has a blob of that digest and size.
func (r *Repository) StatBlob(ctx context.Context, d digest.Digest, size int64) error {
	length, err := r.blobLength(ctx, d, size)
	if err != nil {
		return err
	}
	if wrong := checkLength(d, length, size); wrong != nil {
		wrong.Class = metadata.ErrNotFound // What is there is not the blob.
		return wrong
	}
	return nil
}

// StatConfig is [Repository.StatBlob] for a config, whose digest outranks its listed size.
func (r *Repository) StatConfig(ctx context.Context, d digest.Digest, size int64) error {
	err := r.StatBlob(ctx, d, size)
	if errors.Is(err, errclass.ErrCorrupt) && !errors.Is(err, errBytesLost) {
		if _, readErr := r.RawConfig(ctx, d); !errors.Is(readErr, metadata.ErrInvalidContent) {
			return readErr
		}
	}
	return err
}

// blobLength asks with HEAD, except in a check. Many registries answer HEAD from a database, which may list a blob
// whose file is gone, so a check asks for the last byte wherever that does not bring the whole blob.
func (r *Repository) blobLength(ctx context.Context, d digest.Digest, size int64) (length int64, err error) {
	if batch.From(ctx) == nil {
		return r.lengthByHead(ctx, d, size)
	}
	err = r.detectLoss(ctx, d, func() (err error) {
		length, err = r.lengthByLastByte(ctx, d, size)
		return err
	})
	return length, err
}

func (r *Repository) lengthByLastByte(ctx context.Context, d digest.Digest, size int64) (int64, error) {
	job, registry := batch.From(ctx), r.place.Host
	ignoresRange := func() bool { return slices.Contains(job.IgnoringRange(), registry) }
	resume := r.attempt.Pause()
	endTrial := sync.OnceFunc(job.AwaitRangeTrial(ctx, registry))
	defer endTrial()
	resume()
	if ignoresRange() {
		return r.lengthByHead(ctx, d, size)
	}

	lastByte := max(size-1, 0)
	body, err := r.getBlob(ctx, d, lastByte, 0)
	if err != nil {
		return 0, err
	}
	defer body.Close()
	if checkLength(d, body.length, size) != nil {
		return body.length, nil
	}
	if lastByte > 0 {
		job.RecordRange(registry, body.answer)
	}
	endTrial()
	if body.toSkip > 0 && ignoresRange() {
		return body.length, nil
	}
	if body.length == unknownLength {
		body.length = size // So the byte that was asked for is the last.
	}
	return body.length, r.takeSample(ctx, d, body)
}

// lengthByHead believes a HEAD that succeeds with the expected size. It confirms anything else with a GET.
func (r *Repository) lengthByHead(ctx context.Context, d digest.Digest, size int64) (int64, error) {
	resp, err := r.send(ctx, blobRequest(http.MethodHead, d))
	if r.needsGet(err) || err == nil && declaredLength(resp) != size {
		transport.Discard(resp)
		resp, err = r.send(ctx, blobRequest(http.MethodGet, d))
	}
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	return declaredLength(resp), nil
}
