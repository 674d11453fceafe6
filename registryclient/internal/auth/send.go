package auth

import (
	"context"
	"net/http"

	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
	"github.com/releasemeta/releasemeta/registryclient/internal/transport"
)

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
	if redirected {
		// A stranger's challenge is never answered.
		f = f.At(transport.AfterRedirect)
		f.AfterRedirect = true
		return nil, nil, f
	}
	if resp.StatusCode/100 != 4 {
		return nil, nil, f
	}
	offered, expired := readChallenge(resp)
	if offered != (challenge{}) {
		c.adopt(offered, resp.StatusCode)
	} else if f.Transient {
		return nil, nil, f
	}
	return nil, &refusal{status: resp.StatusCode, challenged: offered != challenge{}, expired: expired}, f
}

// sendAnonymously sends the request with no login. Unless that leads to a challenge, it is final.
func (c *call) sendAnonymously(ctx context.Context) (*http.Response, error) {
	c.sentAnonymously = true
	resp, refusal, err := c.send("")
	if refusal != nil && !refusal.challenged && c.mayHideChallenge(ctx, refusal.status) {
		if pingErr := c.ping(refusal.status); pingErr != nil {
			return nil, pingErr
		}
	}
	return resp, err
}
