package transport

import (
	"crypto/tls"
	"errors"
	"net/http"
	"time"

	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
)

// plainHTTPMemory is short, since port 80 may be another server that stood in for a moment.
const plainHTTPMemory = 5 * time.Minute

// FollowOnEitherScheme is [Follow] for a request to the hop's registry itself. It uses HTTPS, and
// then plain HTTP if that registry is declared insecure.
func (t *Transport) FollowOnEitherScheme(sender Sender, hop Hop) (resp *http.Response, redirected bool, err error) {
	registry := hop.Registry
	if !registry.Insecure {
		return Follow(sender, hop)
	}
	plain := hop
	plain.Request = hop.Clone(hop.Context())
	plain.URL.Scheme = "http"
	if until, _ := t.plainHTTPUntil.Get(registry); time.Now().Before(until) {
		resp, redirected, err = Follow(sender, plain)
		if redirected || !wrongScheme(resp, err) {
			return resp, redirected, err
		}
		t.plainHTTPUntil.Remove(registry)
		Discard(resp)
	}
	resp, redirected, tlsErr := Follow(sender, hop)
	if tlsErr == nil || redirected || hop.Context().Err() != nil || failure.Of(tlsErr).Contact == failure.TimedOut {
		return resp, redirected, tlsErr
	}
	speaksNoTLS := errors.As(tlsErr, new(tls.RecordHeaderError))
	resp, redirected, err = Follow(sender, plain)
	switch {
	case err != nil || redirected:
	case wrongScheme(resp, nil) && !speaksNoTLS:
		Discard(resp)
		return nil, false, tlsErr
	case resp.StatusCode == http.StatusOK, resp.StatusCode == http.StatusUnauthorized:
		t.plainHTTPUntil.Put(registry, time.Now().Add(plainHTTPMemory), len(registry.Host))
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
