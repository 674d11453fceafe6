package fake

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/releasemeta/releasemeta/internal/async"
)

// transport is the registry's only way in: the listener hands its requests to it too.
type transport struct{ registry *Registry }

// InMemory marks the transport as using no network, so that a client accepts TLS and proxy options with it.
func (transport) InMemory() {}

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body != nil {
		defer req.Body.Close()
	}
	r, ctx, seen := t.registry, req.Context(), describeRequest(req)
	r.mu.Lock()
	logged := seen
	r.requests = append(r.requests, &logged)
	h, exists := r.hosts[seen.Host]
	var delay time.Duration
	if exists {
		delay = h.delay
	}
	r.mu.Unlock()
	if !exists {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: &net.DNSError{Err: "no such host", Name: seen.Host, IsNotFound: true}}
	}

	fault := r.faultFor(seen, false)
	if err := fault.hold(ctx, delay); err != nil {
		return nil, err
	}
	r.mu.Lock()
	rep := r.answer(req, &seen, &fault.Fault)
	logged.Status = rep.status
	r.mu.Unlock()

	resp := &http.Response{
		StatusCode: rep.status, Status: strconv.Itoa(rep.status) + " " + http.StatusText(rep.status),
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: rep.header, ContentLength: int64(len(rep.body)), Body: io.NopCloser(bytes.NewReader(rep.body)), Request: req,
	}
	if req.Method == http.MethodHead {
		resp.Body = http.NoBody
	} else if (rep.status == http.StatusOK || rep.status == http.StatusPartialContent) && len(rep.body) > 0 && (seen.Kind == ManifestRequest || seen.Kind == BlobRequest) {
		fault := r.faultFor(seen, true)
		resp.Body = io.NopCloser(fault.spoil(ctx, rep.body, rep.middle))
	}
	return resp, nil
}

// hold simulates what happens before a response is sent, such as a delay or a hang.
func (f *activeFault) hold(ctx context.Context, delay time.Duration) error {
	if f.connection != nil {
		return f.connection
	}
	if f.hang {
		if err := await(ctx, f.healed); err != nil {
			return err
		}
	}
	if delay > 0 {
		return async.Sleep(ctx, delay)
	}
	return ctx.Err()
}

func await(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (f *activeFault) spoil(ctx context.Context, body []byte, middle int) io.Reader {
	split := min(max(middle, 0), len(body))
	first, second := bytes.NewReader(body[:split]), bytes.NewReader(body[split:])
	switch f.body {
	case cutBody:
		return io.MultiReader(first, pause(func() error { return io.ErrUnexpectedEOF }))
	case cutBodyAfter:
		if len(body) > f.bytes {
			return io.MultiReader(bytes.NewReader(body[:f.bytes]), pause(func() error { return io.ErrUnexpectedEOF }))
		}
	case stalledBody:
		return io.MultiReader(first, pause(func() error { return await(ctx, f.healed) }), second)
	case slowBody:
		return &slowReader{ctx: ctx, body: body, fault: f}
	case corruptBody:
		if 0 <= middle && middle < len(body) {
			body = slices.Clone(body)
			body[middle] ^= 1
		}
	case wholeBody:
	}
	return bytes.NewReader(body)
}

// slowReader gives a fault's number of bytes each second, until the fault is healed.
type slowReader struct {
	ctx   context.Context
	body  []byte
	fault *activeFault
	// ready is how much of body may be read without waiting.
	ready int
}

func (r *slowReader) Read(p []byte) (int, error) {
	if len(r.body) == 0 {
		return 0, io.EOF
	}
	if r.ready == 0 {
		select {
		case <-async.After(time.Second):
			r.ready = min(r.fault.bytes, len(r.body))
		case <-r.fault.healed:
			r.ready = len(r.body)
		case <-r.ctx.Done():
			return 0, r.ctx.Err()
		}
	}
	n := copy(p, r.body[:r.ready])
	r.body, r.ready = r.body[n:], r.ready-n
	return n, nil
}

// pause is a reader of nothing, which ends or fails when its function returns.
type pause func() error

func (p pause) Read([]byte) (int, error) {
	if err := p(); err != nil {
		return 0, err
	}
	return 0, io.EOF
}
