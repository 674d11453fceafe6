package remote

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/batch"
	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
	"github.com/releasemeta/releasemeta/registryclient/internal/transport"
)

func blobRequest(method string, d digest.Digest) request {
	return request{method: method, path: "blobs/" + string(d), purpose: transport.ForBlob}
}

// OpenBlob returns a blob's bytes from offset on, unverified. If minRate is set, the body fails as
// stalled when it brings fewer bytes a second than that for a whole response timeout.
func (r *Repository) OpenBlob(ctx context.Context, d digest.Digest, size, offset int64, minRate int) (io.ReadCloser, error) {
	body, err := r.openAt(ctx, d, offset, minRate)
	if err != nil {
		return nil, err
	}
	if wrong := checkLength(d, body.length, size); wrong != nil {
		_ = body.Close()
		return nil, wrong
	}
	return body, nil
}

// Config fetches, verifies and parses an image's config.
func (r *Repository) Config(ctx context.Context, d digest.Digest) (*oci.Content, error) {
	raw, err := r.RawConfig(ctx, d)
	if err != nil {
		return nil, err
	}
	config, err := oci.ParseConfig(raw)
	if err != nil {
		return nil, failure.Invalid("%v", err)
	}
	return &oci.Content{Digest: d, Raw: slices.Clone(raw), Config: config}, nil // Cloning drops spare capacity, which the cache's budget does not count.
}

// RawConfig fetches and verifies a config of any type, whatever size its manifest lists.
func (r *Repository) RawConfig(ctx context.Context, d digest.Digest) ([]byte, error) {
	var raw []byte
	for {
		more, err := r.readConfigFrom(ctx, d, int64(len(raw)))
		raw = append(raw, more...)
		if err == nil {
			break
		}
		// A body that was cut is resumed for as long as that brings new bytes.
		if !errors.Is(err, failure.ErrCutShort) || len(more) == 0 {
			return nil, err
		}
	}
	if !hashesTo(raw, d) {
		return nil, failure.Mismatch("config", d)
	}
	return raw, nil
}

func (r *Repository) readConfigFrom(ctx context.Context, d digest.Digest, offset int64) ([]byte, error) {
	body, err := r.openAt(ctx, d, offset, 0)
	if err != nil {
		return nil, err
	}
	return transport.ReadRest(body, "config", offset, body.length, oci.MaxConfigSize)
}

// openAt returns a blob's bytes from offset on. For a check it makes sure that there are any, which tells a blob
// that is lost from a download that breaks off.
func (r *Repository) openAt(ctx context.Context, d digest.Digest, offset int64, minRate int) (body *blobBody, err error) {
	if batch.From(ctx) == nil {
		return r.getBlob(ctx, d, offset, minRate)
	}
	err = r.detectLoss(ctx, d, func() (err error) {
		if body, err = r.getBlob(ctx, d, offset, minRate); err != nil {
			return err
		}
		if err = r.takeSample(ctx, d, body); err != nil {
			_ = body.Close()
		}
		return err
	})
	return body, err
}

func checkLength(d digest.Digest, length, size int64) *failure.Error {
	if length != unknownLength && length != size {
		return failure.Invalid("its blob %s has %d bytes, not %d", d, length, size).Because(errclass.ErrCorrupt)
	}
	return nil
}
