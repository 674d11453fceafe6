package wire

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/failure"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/metadata"
)

const digestHeader = "Docker-Content-Digest"

// Manifest is a manifest whose Digest is that of Raw.
type Manifest struct {
	Digest digest.Digest
	Raw    []byte
	Parsed *oci.Manifest
}

// GetManifest fetches a manifest by its digest or, if that is empty, by a tag.
func (s *Session) GetManifest(ctx context.Context, tag string, want digest.Digest) (Manifest, error) {
	resp, err := s.ask(ctx, http.MethodGet, subjectManifest, cmp.Or(string(want), tag))
	if err != nil {
		return Manifest{}, err
	}
	raw, err := readAll(resp, subjectManifest, oci.MaxManifestSize)
	if err != nil {
		return Manifest{}, err
	}
	parsed, err := oci.ParseManifest(raw, resp.Header.Get("Content-Type"))
	// A signed schema 1 manifest never hashes to its digest, and "corrupt" would mislead.
	if want != "" && !errors.Is(err, oci.ErrSchema1) && !hashesTo(raw, want) {
		return Manifest{}, errMismatch(subjectManifest, want)
	}
	if err != nil {
		return Manifest{}, failure.Invalid("%v", err)
	}
	if want != "" {
		return Manifest{want, raw, parsed}, nil
	}
	m := Manifest{digest.FromBytes(raw), raw, parsed}
	if claimed := digest.Digest(resp.Header.Get(digestHeader)); claimed != m.Digest && claimed.Validate() == nil && !hashesTo(raw, claimed) {
		return m, s.settleDispute(ctx, m.Digest, claimed)
	}
	return m, nil
}

// settleDispute finds out whether a tag's bytes or its digest header is wrong. If the bytes are
// right, the registry knows them by their digest.
func (s *Session) settleDispute(ctx context.Context, computed, claimed digest.Digest) error {
	resp, err := s.ask(ctx, http.MethodGet, subjectManifest, string(computed))
	if errors.Is(err, metadata.ErrNotFound) {
		return errMismatch(subjectManifest, claimed)
	} else if err != nil {
		return err
	}
	raw, err := readAll(resp, subjectManifest, oci.MaxManifestSize)
	if err == nil && !hashesTo(raw, computed) {
		return errMismatch(subjectManifest, claimed)
	}
	return err
}

// HeadManifest returns the digest that a tag or digest names, or "" if only a GET can tell.
func (s *Session) HeadManifest(ctx context.Context, name string) (digest.Digest, error) {
	resp, err := s.ask(ctx, http.MethodHead, subjectManifest, name)
	if headUnsupported(err) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	discard(resp)
	return digest.Digest(resp.Header.Get(digestHeader)), nil
}

func headUnsupported(err error) bool {
	f, ok := errors.AsType[*failure.Error](err)
	return ok && (f.Status == http.StatusMethodNotAllowed || f.Status == http.StatusNotImplemented)
}

func hashesTo(raw []byte, d digest.Digest) bool { return d.Algorithm().FromBytes(raw) == d }

func errMismatch(subject string, d digest.Digest) *failure.Error {
	return failure.Invalid("the %s that it sent does not match the digest %s", subject, d)
}

func errTooLarge(subject string, limit int64) *failure.Error {
	if limit < 1<<20 {
		return failure.Invalid("the %s is larger than the limit of %d KiB", subject, limit>>10)
	}
	return failure.Invalid("the %s is larger than the limit of %d MiB", subject, limit>>20)
}

// readAll reads and closes a body of at most limit bytes.
func readAll(resp *http.Response, subject string, limit int64) ([]byte, error) {
	defer resp.Body.Close()
	if resp.ContentLength > limit {
		return nil, errTooLarge(subject, limit)
	}
	raw, err := io.ReadAll(io.LimitReader(resp.Body, limit+1))
	switch {
	case err != nil:
		return nil, err
	case int64(len(raw)) > limit:
		return nil, errTooLarge(subject, limit)
	case int64(len(raw)) < resp.ContentLength:
		return nil, errCutShort()
	}
	return raw, nil
}
