package wire

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/failure"
	"github.com/releasemeta/releasemeta/internal/network"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
)

func errCutShort() *failure.Error {
	return &failure.Error{Class: metadata.ErrUnavailable, Text: "its answer was cut short", Passing: true}
}

// hop sends exactly one request. Every request of every kind goes through here, so this is where
// hosts are refused, time is limited and the observer is told.
func (s *Session) hop(req *http.Request, subject string) (*http.Response, error) {
	insecure := s.insecure(req.URL.Host)
	if err := s.permit(req.URL, insecure); err != nil {
		return nil, err
	}
	started := time.Now()
	resp, err := s.roundTrip(req, insecure)
	if observe := s.client.config.Observe; observe != nil {
		exchange := Exchange{Subject: subject, Method: req.Method, Host: address.CanonicalHost(req.URL.Host), Duration: time.Since(started), Err: err}
		switch {
		case err == nil:
			if exchange.Status = resp.StatusCode; resp.StatusCode >= http.StatusBadRequest {
				exchange.Err = failure.FromResponse(resp)
			}
		case req.Context().Err() != nil:
			exchange.Err = req.Context().Err()
		}
		observe(req.Context(), exchange)
	}
	return resp, err
}

func (s *Session) permit(target *url.URL, insecure bool) error {
	host := address.CanonicalHost(target.Host)
	refuse := func(text string) error {
		return &failure.Error{Class: metadata.ErrInvalidContent, Text: text, Contact: failure.NotAsked}
	}
	// A transport maps other characters to ASCII, and would reach a host that was never checked.
	if name, _ := address.SplitHost(host); name == "" || !isASCII(host) {
		return refuse("its URL has no valid host")
	}
	switch allow := s.client.config.AllowHost; {
	case target.Scheme != "https" && target.Scheme != "http":
		return refuse("its URL is not HTTPS")
	case target.Scheme == "http" && !insecure:
		return refuse("plain HTTP to " + printable.Short(host) + " is refused, since that host is not declared insecure")
	case allow != nil && !allow(host):
		return refuse("the host " + printable.Short(host) + " is not allowed")
	}
	return network.RefuseLinkLocal(host) // A proxy would dial it for us.
}

func isASCII(s string) bool {
	for i := range len(s) {
		if s[i] > '~' {
			return false
		}
	}
	return true
}

func (s *Session) roundTrip(req *http.Request, insecure bool) (*http.Response, error) {
	config := &s.client.config
	ctx, cancel := context.WithCancelCause(req.Context())
	timer := time.AfterFunc(s.timeout, func() { cancel(failure.ErrNoAnswer) })
	resp, err := config.Network.RoundTrip(req.WithContext(ctx), insecure)
	timer.Stop()
	if err != nil {
		defer cancel(nil)
		if errors.Is(context.Cause(ctx), failure.ErrNoAnswer) {
			return nil, failure.ErrNoAnswer
		}
		return nil, failure.Of(err)
	}
	s.heard()
	if resp.Body == nil {
		resp.Body = http.NoBody
	}
	body := &timedBody{body: resp.Body, ctx: ctx, cancel: cancel, timer: timer, limit: config.Timeout, heard: s.heard}
	body.close = sync.OnceValue(resp.Body.Close)
	// Closing is what ends a read from a transport whose bodies ignore the context.
	body.stopWatching = context.AfterFunc(ctx, func() { _ = body.close() })
	resp.Body = body
	return resp, nil
}

// timedBody limits each wait for the next bytes, so a large, slow, steady download is never cut,
// and neither is a reader who pauses.
type timedBody struct {
	body         io.Reader
	close        func() error
	ctx          context.Context
	cancel       context.CancelCauseFunc
	stopWatching func() bool
	timer        *time.Timer
	limit        time.Duration
	heard        func()
}

func (b *timedBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.limit)
	n, err := b.body.Read(p)
	b.timer.Stop()
	if n > 0 {
		b.heard()
	}
	switch {
	case err == nil:
		return n, nil
	case errors.Is(context.Cause(b.ctx), failure.ErrNoAnswer):
		return n, &failure.Error{Class: metadata.ErrUnavailable, Text: "its answer stalled"}
	case errors.Is(err, io.EOF):
		return n, io.EOF
	}
	return n, errCutShort()
}

func (b *timedBody) Close() error {
	b.stopWatching()
	defer b.cancel(nil)
	return b.close()
}

// discard ends an answer whose body is of no use. Reading it lets the connection be used again,
// which is worth a moment but no more.
func discard(resp *http.Response) {
	if resp == nil {
		return
	}
	giveUp := time.AfterFunc(250*time.Millisecond, func() { _ = resp.Body.Close() })
	defer giveUp.Stop()
	_, _ = io.CopyN(io.Discard, resp.Body, 64<<10)
	_ = resp.Body.Close()
}
