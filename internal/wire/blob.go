package wire

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/failure"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/metadata"
)

// GetConfig fetches and verifies an image's config.
func (s *Session) GetConfig(ctx context.Context, d digest.Digest) ([]byte, *ocispec.Image, error) {
	resp, err := s.ask(ctx, http.MethodGet, subjectBlob, string(d))
	if err != nil {
		return nil, nil, err
	}
	raw, err := readAll(resp, "config", oci.MaxConfigSize)
	if err != nil {
		return nil, nil, err
	}
	if !hashesTo(raw, d) {
		return nil, nil, errMismatch("config", d)
	}
	config, err := oci.ParseConfig(raw)
	if err != nil {
		return nil, nil, failure.Invalid("%v", err)
	}
	return raw, config, nil
}

// StatBlob asks whether the place has a blob of that digest and size.
func (s *Session) StatBlob(ctx context.Context, d digest.Digest, size int64) error {
	resp, err := s.ask(ctx, http.MethodHead, subjectBlob, string(d))
	// A store may honour a signed URL for GET alone, and a proxy may give every HEAD a length of 0.
	_, refusedByStore := errors.AsType[*storeRefusal](err)
	if refusedByStore || headUnsupported(err) || err == nil && size > 0 && declaredLength(resp) == 0 {
		discard(resp)
		resp, err = s.ask(ctx, http.MethodGet, subjectBlob, string(d))
	}
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if wrong := checkLength(resp, d, size); wrong != nil {
		wrong.Class = metadata.ErrNotFound // What is there is not the blob.
		return wrong
	}
	return nil
}

// OpenBlob returns a blob's bytes, unverified: see [Verifier].
func (s *Session) OpenBlob(ctx context.Context, d digest.Digest, size int64) (io.ReadCloser, error) {
	resp, err := s.ask(ctx, http.MethodGet, subjectBlob, string(d))
	if err != nil {
		return nil, err
	}
	if err := checkLength(resp, d, size); err != nil {
		resp.Body.Close()
		return nil, err
	}
	return resp.Body, nil
}

func checkLength(resp *http.Response, d digest.Digest, size int64) *failure.Error {
	if length := declaredLength(resp); length >= 0 && length != size {
		return failure.Invalid("its blob %s has %d bytes, not %d", d, length, size)
	}
	return nil
}

// declaredLength is -1 if there is none. Hand-made transports leave ContentLength at 0 for that.
func declaredLength(resp *http.Response) int64 {
	if resp.ContentLength == 0 && resp.Header.Get("Content-Length") == "" {
		return -1
	}
	return resp.ContentLength
}

// Verifier checks a blob as it is read, perhaps from one body after another.
type Verifier struct {
	digest     digest.Digest
	hash       digest.Verifier
	size, read int64
}

// NewVerifier returns a verifier for a blob with a valid digest.
func NewVerifier(d digest.Digest, size int64) *Verifier {
	return &Verifier{digest: d, hash: d.Verifier(), size: size}
}

// Skip moves a new body past what has been read.
func (v *Verifier) Skip(body io.Reader) error {
	if _, err := io.CopyN(io.Discard, body, v.read); errors.Is(err, io.EOF) {
		return errCutShort()
	} else if err != nil {
		return err
	}
	return nil
}

// Read reads the blob's next bytes from body. It holds back the last of them until the whole has
// been verified, so that a caller who stops at the blob's size is not fooled.
func (v *Verifier) Read(body io.Reader, p []byte) (int, error) {
	n, err := body.Read(p[:min(int64(len(p)), v.size-v.read)])
	v.read += int64(n)
	_, _ = v.hash.Write(p[:n]) // Hashes never fail.
	switch {
	case v.read < v.size && errors.Is(err, io.EOF):
		return n, errCutShort()
	case v.read < v.size:
		return n, err
	}
	if extra, _ := io.CopyN(io.Discard, body, 1); extra > 0 || !v.hash.Verified() {
		return 0, errMismatch(subjectBlob, v.digest)
	}
	return n, io.EOF
}
