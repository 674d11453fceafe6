package oci

import (
	"errors"
	"io"

	"github.com/opencontainers/go-digest"
)

// ErrMismatch means that a blob's bytes do not have its digest or its size.
var ErrMismatch = errors.New("the blob does not match its digest")

// Verifier checks a blob as it is read, perhaps from one body after another.
type Verifier struct {
	hash         digest.Verifier
	size, offset int64
}

// NewVerifier returns a verifier for a blob with a valid digest.
func NewVerifier(d digest.Digest, size int64) *Verifier {
	return &Verifier{hash: d.Verifier(), size: size}
}

// Offset returns how many bytes have been read.
func (v *Verifier) Offset() int64 { return v.offset }

// Read reads the blob's next bytes from body. It holds back the last of them until the whole has
// been verified, so that a caller who stops at the blob's size is not fooled. A body that ends early
// is [io.ErrUnexpectedEOF].
func (v *Verifier) Read(body io.Reader, p []byte) (int, error) {
	n, err := body.Read(p[:min(int64(len(p)), v.size-v.offset)])
	v.offset += int64(n)
	_, _ = v.hash.Write(p[:n]) // Hashes never fail.
	switch {
	case v.offset < v.size && errors.Is(err, io.EOF):
		return n, io.ErrUnexpectedEOF
	case v.offset < v.size:
		return n, err
	}
	if extra, _ := io.CopyN(io.Discard, body, 1); extra > 0 || !v.hash.Verified() {
		return 0, ErrMismatch
	}
	return n, io.EOF
}
