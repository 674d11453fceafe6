package auth

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/metadata"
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
		if authorization != "" {
			c.noteUseOfLogins()
		}
		return resp, nil, nil
	}
	transport.Discard(resp)
	f := failure.FromResponse(resp)
	if redirected {
		// A stranger's challenge is never answered.
		f = f.At(transport.AfterRedirect)
		if errors.Is(f, metadata.ErrUnauthorized) {
			f.Cause = errclass.ErrRedirectRefused
		}
		return nil, nil, f
	}
	if resp.StatusCode/100 != 4 {
		return nil, nil, f
	}
	offered, kind := readChallenge(resp)
	if kind != withoutChallenge {
		c.adopt(offered, resp.StatusCode)
	} else if f.Transient {
		return nil, nil, f
	}
	return nil, &refusal{resp.StatusCode, kind}, f
}

func (c *call) noteUseOfLogins() { c.client.usesLogins.Put(c.place, struct{}{}, c.place.Size()) }

// sendAnonymously sends the request with no login. Unless that leads to a challenge, it is final.
func (c *call) sendAnonymously(ctx context.Context) (*http.Response, error) {
	c.sentAnonymously = true
	resp, refusal, err := c.send("")
	if refusal != nil && refusal.kind != withoutChallenge {
		c.noteUseOfLogins()
		return nil, err
	}
	status, turnedAway := turnedAwayWith(resp, err)
	if !turnedAway || !c.isWorthAPing(ctx, status) {
		return resp, err
	}
	pingErr := c.ping(status)
	if resp != nil && c.source != confirmed {
		return resp, nil
	}
	transport.Discard(resp)
	return nil, cmp.Or(pingErr, err)
}

// turnedAwayWith returns the status of an answer that a login might have changed. There are three kinds:
//
//   - an error that is not transient
//   - a 500, since some registries crash on an anonymous caller. Other 5xx usually come from a proxy
//   - a web page, which is likely a form to log in
func turnedAwayWith(resp *http.Response, err error) (status int, turnedAway bool) {
	if err == nil {
		return resp.StatusCode, strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html")
	}
	f := failure.Of(err)
	return f.Status, f.Status != 0 && !f.Transient || f.Status == http.StatusInternalServerError
}
