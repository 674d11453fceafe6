package wire

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/failure"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/metadata"
)

const (
	subjectManifest = "manifest"
	subjectBlob     = "blob"
	subjectToken    = "token"

	// plainHTTPMemory is short, since port 80 may be another server that stood in for a moment.
	plainHTTPMemory = 5 * time.Minute
)

// storeRefusal is a 401 or 403 from a redirect's target, whose challenge is never answered.
type storeRefusal struct{ error }

func (r *storeRefusal) Unwrap() error { return r.error }

// send makes the call's request once. A refusal comes with an error too.
func (c *call) send(ctx context.Context, authorization string) (*http.Response, *refusal, error) {
	resp, redirected, err := c.sendOnEitherScheme(ctx, authorization)
	if err != nil {
		return nil, nil, err
	}
	if resp.StatusCode == http.StatusOK {
		return resp, nil, nil
	}
	discard(resp)
	f := failure.FromResponse(resp)
	switch refused := errors.Is(f, metadata.ErrUnauthorized); {
	case redirected && refused:
		return nil, nil, &storeRefusal{f.At(afterRedirect)}
	case redirected:
		return nil, nil, f.At(afterRedirect)
	case refused:
		return nil, c.noteRefusal(resp), f
	}
	return nil, nil, f
}

// sendOnEitherScheme uses HTTPS, and then plain HTTP if the host is declared insecure.
func (c *call) sendOnEitherScheme(ctx context.Context, authorization string) (resp *http.Response, redirected bool, err error) {
	endpoint, plainHTTP := c.place.Endpoint, c.client.plainHTTP
	if !c.insecure(endpoint.Host) {
		return c.sendOn(ctx, "https", authorization)
	}
	if until, _ := plainHTTP.Get(endpoint); time.Now().Before(until) {
		resp, redirected, err = c.sendOn(ctx, "http", authorization)
		if !wrongScheme(resp, err) {
			return resp, redirected, err
		}
		plainHTTP.Remove(endpoint)
		discard(resp)
	}
	resp, redirected, tlsErr := c.sendOn(ctx, "https", authorization)
	if tlsErr == nil || redirected || ctx.Err() != nil || errors.Is(tlsErr, failure.ErrNoAnswer) {
		return resp, redirected, tlsErr
	}
	resp, redirected, err = c.sendOn(ctx, "http", authorization)
	switch {
	case err != nil || redirected:
	case wrongScheme(resp, nil):
		discard(resp)
		return nil, false, tlsErr
	case resp.StatusCode == http.StatusOK, resp.StatusCode == http.StatusUnauthorized:
		plainHTTP.Put(endpoint, time.Now().Add(plainHTTPMemory), len(endpoint.Host))
	}
	return resp, redirected, err
}

// wrongScheme reports whether a plain request may have met a TLS server, which answers 400 or not at all.
func wrongScheme(resp *http.Response, err error) bool {
	if err != nil {
		contact := failure.Of(err).Contact
		return contact == failure.Unreachable || contact == failure.Dropped
	}
	return resp.StatusCode == http.StatusBadRequest
}

func (c *call) sendOn(ctx context.Context, scheme, authorization string) (*http.Response, bool, error) {
	target := &url.URL{Scheme: scheme, Host: c.place.Host, Path: "/v2/" + c.place.Repository + "/" + c.subject + "s/" + c.name}
	if target.Host == address.DockerHub {
		target.Host = address.DockerHubAPI
	}
	req, err := http.NewRequestWithContext(ctx, c.method, target.String(), http.NoBody)
	if err != nil {
		return nil, false, failure.Invalid("its name does not make a URL")
	}
	if c.subject == subjectManifest {
		req.Header.Set("Accept", oci.Accept)
	}
	if authorization != "" {
		req.Header.Set("Authorization", authorization)
	}
	return c.follow(req, c.subject)
}

// insecure reports whether host[:port] may be reached with unverified TLS or plain HTTP.
func (s *Session) insecure(host string) bool {
	return s.place.Insecure && address.CanonicalHost(host) == s.place.Host || s.client.config.Network.Insecure(host)
}
