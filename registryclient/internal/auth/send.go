package auth

import (
	"errors"
	"net/http"

	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
	"github.com/releasemeta/releasemeta/registryclient/internal/transport"
)

// storeRefusal is a 401 or 403 from a redirect's target, whose challenge is never answered.
type storeRefusal struct{ error }

func (r *storeRefusal) Unwrap() error { return r.error }

// RefusedByStore reports whether err is a 401 or 403 from the target of a redirect.
func RefusedByStore(err error) bool {
	_, ok := errors.AsType[*storeRefusal](err)
	return ok
}

// send sends the call's request once. If the registry itself refuses it, there is a refusal as well
// as an error.
func (c *call) send(authorization string) (*http.Response, *refusal, error) {
	hop := c.hop
	if authorization != "" {
		hop.Request = hop.Clone(hop.Context())
		hop.Header.Set("Authorization", authorization)
	}
	resp, redirected, err := c.client.config.Transport.FollowOnEitherScheme(c.attempt, hop)
	if err != nil {
		return nil, nil, err
	}
	if resp.StatusCode == http.StatusOK || resp.StatusCode == http.StatusPartialContent && hop.Header.Get("Range") != "" {
		return resp, nil, nil
	}
	transport.Discard(resp)
	f := failure.FromResponse(resp)
	switch refused := errors.Is(f, metadata.ErrUnauthorized); {
	case redirected && refused:
		return nil, nil, &storeRefusal{f.At(transport.AfterRedirect)}
	case redirected:
		return nil, nil, f.At(transport.AfterRedirect)
	case refused:
		return nil, c.noteRefusal(resp), f
	}
	return nil, nil, f
}

// sendAnonymously sends the request with no login. If the response has no challenge, it is final.
func (c *call) sendAnonymously() (*http.Response, error) {
	c.sentAnonymously = true
	resp, _, err := c.send("")
	return resp, err
}
