package remote

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/batch"
	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
)

// unknownLength is the length of a blob whose response does not state one.
const unknownLength = -1

// blobBody is a blob's bytes from an offset on.
type blobBody struct {
	io.Reader
	io.Closer
	// length is that of the whole blob, or unknownLength.
	offset, length int64
	// toSkip is how much must still be dropped, since the server sends all of the blob.
	toSkip int64
	answer batch.RangeAnswer
}

// getBlob asks for a blob's bytes from offset on. If the server will not send that range, it asks for them all.
func (r *Repository) getBlob(ctx context.Context, d digest.Digest, offset int64, minRate int) (*blobBody, error) {
	whole := blobRequest(http.MethodGet, d)
	whole.minRate = minRate
	first := whole
	if offset > 0 {
		first.header = http.Header{"Range": {fmt.Sprintf("bytes=%d-", offset)}}
	}
	resp, err := r.send(ctx, first)
	refused := offset > 0 && mayBeAboutRange(err)
	if err == nil && resp.StatusCode == http.StatusPartialContent {
		if start, length, ok := parseContentRange(resp.Header.Get("Content-Range")); ok && start == offset {
			return &blobBody{Reader: resp.Body, Closer: resp.Body, offset: offset, length: length, answer: batch.RangeHonoured}, nil
		}
		_ = resp.Body.Close()
		refused = true
	}
	answer := batch.RangeIgnored
	if refused {
		answer = batch.RangeRefused
		resp, err = r.send(ctx, whole)
	}
	if err != nil {
		return nil, err
	}
	return &blobBody{Reader: resp.Body, Closer: resp.Body, offset: offset, length: declaredLength(resp), toSkip: offset, answer: answer}, nil
}

// mayBeAboutRange reports whether a request that has failed might succeed without its Range. A node sends
// none at first, so a proxy may refuse one in almost any way and still work for nodes.
func mayBeAboutRange(err error) bool {
	f, failed := errors.AsType[*failure.Error](err)
	if !failed {
		return false
	}
	switch f.Status {
	case 0, http.StatusNotFound, http.StatusUnauthorized:
		return false
	case http.StatusInternalServerError, http.StatusNotImplemented:
		return true
	}
	return !f.Transient || errors.Is(f, errclass.ErrProxyRefused)
}

// parseContentRange parses "bytes start-end/length", where the length may be "*".
func parseContentRange(header string) (start, length int64, ok bool) {
	var end int64
	length = unknownLength
	parsed, _ := fmt.Sscanf(header, "bytes %d-%d/%d", &start, &end, &length)
	return start, length, parsed >= 2
}

func (b *blobBody) Read(p []byte) (int, error) {
	if err := b.skip(); err != nil {
		return 0, err
	}
	return b.Reader.Read(p)
}

func (b *blobBody) skip() error {
	skipped, err := io.CopyN(io.Discard, b.Reader, b.toSkip)
	b.toSkip -= skipped
	return err
}

// awaitFirstByte returns an error unless the byte at the offset arrives. That byte can still be read.
func (b *blobBody) awaitFirstByte() error {
	err := b.skip()
	if err == nil {
		buffered := bufio.NewReaderSize(b.Reader, 1)
		b.Reader = buffered
		_, err = buffered.Peek(1)
	}
	ended := errors.Is(err, io.EOF)
	switch nothingWasDue := b.offset == b.length || b.offset == 0 && b.length == unknownLength; {
	case ended && nothingWasDue:
		return nil
	case ended:
		return failure.ErrCutShort
	}
	return err
}

// declaredLength allows for hand-made transports, which leave ContentLength at 0 where there is none.
func declaredLength(resp *http.Response) int64 {
	if resp.ContentLength < 0 || resp.ContentLength == 0 && resp.Header.Get("Content-Length") == "" {
		return unknownLength
	}
	return resp.ContentLength
}
