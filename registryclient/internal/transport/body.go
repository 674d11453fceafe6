package transport

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
)

// timedBody is a body that must bring a quota of bytes in each response timeout. Only the time spent
// waiting in Read counts, so a reader may pause for as long as it likes.
type timedBody struct {
	body         io.Reader
	close        func() error
	ctx          context.Context
	cancel       context.CancelCauseFunc
	stopWatching func() bool

	// silence cancels ctx with failure.ErrNoAnswer.
	silence *async.Timer
	timeout time.Duration
	quota   int
	// received and waited count from when the quota was last met.
	received int
	waited   time.Duration
}

func newTimedBody(ctx context.Context, cancel context.CancelCauseFunc, body io.ReadCloser, silence *async.Timer, timeout time.Duration, minRate int) *timedBody {
	if body == nil {
		body = http.NoBody
	}
	b := &timedBody{
		body: body, close: sync.OnceValue(body.Close), ctx: ctx, cancel: cancel,
		silence: silence, timeout: timeout, quota: max(int(float64(minRate)*timeout.Seconds()), 1),
	}
	// This frees a response that nobody is left to take, and ends a read from a transport whose
	// bodies ignore the context.
	b.stopWatching = context.AfterFunc(ctx, func() { _ = b.close() })
	return b
}

func (b *timedBody) Read(p []byte) (int, error) {
	started := time.Now()
	b.silence.Reset(b.timeout - b.waited)
	n, err := b.body.Read(p)
	b.silence.Stop()
	b.received, b.waited = b.received+n, b.waited+time.Since(started)
	if b.received >= b.quota {
		b.received, b.waited = 0, 0
	}
	switch {
	case errors.Is(err, io.EOF) && b.ctx.Err() == nil:
		return n, io.EOF
	case errors.Is(context.Cause(b.ctx), failure.ErrNoAnswer):
		return n, failure.ErrStalled
	case err != nil || b.ctx.Err() != nil:
		return n, failure.ErrCutShort
	}
	return n, nil
}

func (b *timedBody) Close() error {
	b.stopWatching()
	defer b.cancel(nil)
	return b.close()
}

// ReadAll reads and closes a response's body, of at most limit bytes. what names it in an error.
func ReadAll(resp *http.Response, what string, limit int64) ([]byte, error) {
	return ReadRest(resp.Body, what, 0, resp.ContentLength, limit)
}

// ReadRest is [ReadAll] for a body that starts at an offset into something of a stated length, which
// is negative if unknown. If the body is cut short, it returns what it has read beside the error.
func ReadRest(body io.ReadCloser, what string, offset, length, limit int64) ([]byte, error) {
	defer body.Close()
	if length > limit {
		return nil, failure.TooLarge(what, limit)
	}
	rest, err := io.ReadAll(io.LimitReader(body, limit-offset+1))
	switch total := offset + int64(len(rest)); {
	case total > limit:
		return nil, failure.TooLarge(what, limit)
	case err == nil && total < length:
		return rest, failure.ErrCutShort
	}
	return rest, err
}

// Discard ends a response, which may be nil, whose body is of no use. Reading it lets the connection
// be used again, which is worth a moment but no more.
func Discard(resp *http.Response) {
	if resp == nil {
		return
	}
	giveUp := async.AfterFunc(250*time.Millisecond, func() { _ = resp.Body.Close() })
	defer giveUp.Stop()
	_, _ = io.CopyN(io.Discard, resp.Body, 64<<10)
	_ = resp.Body.Close()
}
