package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/cause"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
	"github.com/releasemeta/releasemeta/registryclient/internal/transport"
)

// unknownLength is the length of a blob whose response does not state one.
const unknownLength = -1

func blobRequest(method string, d digest.Digest) request {
	return request{method: method, path: "blobs/" + string(d), purpose: transport.ForBlob}
}

// StatBlob returns nil if the repository has a blob of that digest and size. A HEAD that succeeds with
// that size is enough. Another size, or a refusal, is confirmed with a GET.
func (r *Repository) StatBlob(ctx context.Context, d digest.Digest, size int64) error {
	resp, err := r.send(ctx, blobRequest(http.MethodHead, d))
	if r.needsGet(err) || err == nil && declaredLength(resp) != size {
		transport.Discard(resp)
		resp, err = r.send(ctx, blobRequest(http.MethodGet, d))
	}
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if wrong := checkLength(d, declaredLength(resp), size); wrong != nil {
		wrong.Class = metadata.ErrNotFound // What is there is not the blob.
		return wrong
	}
	return nil
}

// StatConfig is [Repository.StatBlob] for a config, whose digest outranks its listed size.
func (r *Repository) StatConfig(ctx context.Context, d digest.Digest, size int64) error {
	err := r.StatBlob(ctx, d, size)
	if errors.Is(err, cause.ErrCorrupt) {
		if _, readErr := r.RawConfig(ctx, d); !errors.Is(readErr, metadata.ErrInvalidContent) {
			return readErr
		}
	}
	return err
}

// OpenBlob returns a blob's bytes from offset on, unverified. If minRate is set, the body fails as
// stalled when it brings fewer bytes a second than that for a whole response timeout.
func (r *Repository) OpenBlob(ctx context.Context, d digest.Digest, size, offset int64, minRate int) (io.ReadCloser, error) {
	body, length, err := r.openAt(ctx, d, offset, minRate)
	if err != nil {
		return nil, err
	}
	if wrong := checkLength(d, length, size); wrong != nil {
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
	body, length, err := r.openAt(ctx, d, offset, 0)
	if err != nil {
		return nil, err
	}
	return transport.ReadRest(body, "config", offset, length, oci.MaxConfigSize)
}

// openAt returns a blob's bytes from offset on, and the whole blob's length if that is stated.
func (r *Repository) openAt(ctx context.Context, d digest.Digest, offset int64, minRate int) (body io.ReadCloser, length int64, err error) {
	whole := blobRequest(http.MethodGet, d)
	whole.minRate = minRate
	first := whole
	if offset > 0 {
		first.header = http.Header{"Range": {fmt.Sprintf("bytes=%d-", offset)}}
	}
	resp, err := r.send(ctx, first)
	if err == nil && resp.StatusCode == http.StatusPartialContent {
		if start, length, ok := parseContentRange(resp.Header.Get("Content-Range")); ok && start == offset {
			return resp.Body, length, nil
		}
		_ = resp.Body.Close()
		resp, err = r.send(ctx, whole)
	} else if offset > 0 && rangeUnsupported(err) {
		resp, err = r.send(ctx, whole)
	}
	if err != nil {
		return nil, 0, err
	}
	return &skippingBody{resp.Body, offset}, declaredLength(resp), nil
}

func rangeUnsupported(err error) bool {
	f, ok := errors.AsType[*failure.Error](err)
	return ok && slices.Contains([]int{http.StatusBadRequest, http.StatusRequestedRangeNotSatisfiable, http.StatusNotImplemented}, f.Status)
}

// parseContentRange parses "bytes start-end/length", where the length may be "*".
func parseContentRange(header string) (start, length int64, ok bool) {
	var end int64
	length = unknownLength
	parsed, _ := fmt.Sscanf(header, "bytes %d-%d/%d", &start, &end, &length)
	return start, length, parsed >= 2
}

// skippingBody drops the start of a body, for a server that sends all of a blob when asked for a range.
type skippingBody struct {
	io.ReadCloser
	toSkip int64
}

func (b *skippingBody) Read(p []byte) (int, error) {
	if b.toSkip > 0 {
		skipped, err := io.CopyN(io.Discard, b.ReadCloser, b.toSkip)
		if b.toSkip -= skipped; err != nil {
			return 0, err
		}
	}
	return b.ReadCloser.Read(p)
}

func checkLength(d digest.Digest, length, size int64) *failure.Error {
	if length != unknownLength && length != size {
		return failure.Invalid("its blob %s has %d bytes, not %d", d, length, size).Because(cause.ErrCorrupt)
	}
	return nil
}

// declaredLength allows for hand-made transports, which leave ContentLength at 0 where there is none.
func declaredLength(resp *http.Response) int64 {
	if resp.ContentLength < 0 || resp.ContentLength == 0 && resp.Header.Get("Content-Length") == "" {
		return unknownLength
	}
	return resp.ContentLength
}
