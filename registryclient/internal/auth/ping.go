package auth

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
	"github.com/releasemeta/releasemeta/registryclient/internal/transport"
)

// unchallengedMemory is how long it is believed that a registry's /v2/ has no challenge, so that not
// every image that it lacks costs a ping.
const unchallengedMemory = time.Minute

// isWorthAPing reports whether to ask /v2/ after an anonymous request was turned away without a
// challenge. A node learns the challenge from /v2/ alone, so some registries give it nowhere else.
func (c *call) isWorthAPing(ctx context.Context, status int) bool {
	if status == http.StatusUnauthorized {
		return true
	}
	until, _ := c.client.unchallengedUntil.Get(c.place.Endpoint)
	return !time.Now().Before(until) && (len(c.own) > 0 || len(c.ambientLogins(ctx).logins) > 0)
}

// ping asks /v2/ for its challenge, at most once in a call, after the call's request was refused with
// some status. It returns an error only if the ping failed for now, so that the challenge is still unknown.
func (c *call) ping(status int) error {
	if c.pinged {
		return nil
	}
	c.pinged = true
	req, err := transport.NewRequest(c.hop.Context(), http.MethodGet, &url.URL{Scheme: "https", Host: c.hop.URL.Host, Path: "/v2/"})
	if err != nil {
		return err
	}
	resp, redirected, err := c.client.config.Transport.FollowOnEitherScheme(c.attempt, transport.Hop{Request: req, Purpose: transport.ForPing, Registry: c.place.Endpoint})
	if err == nil {
		transport.Discard(resp)
		if offered, kind := readChallenge(resp); kind != withoutChallenge && !redirected {
			offered.scope = "" // Some registries give a catalog or placeholder scope here.
			c.adopt(offered, status)
			return nil
		}
		err = failure.FromResponse(resp)
	}
	if metadata.Retryable(err) {
		return err
	}
	// Only a 200 is cached. Another status may come from an ingress while the registry is down.
	if resp != nil && resp.StatusCode == http.StatusOK {
		c.client.unchallengedUntil.Put(c.place.Endpoint, time.Now().Add(unchallengedMemory), len(c.place.Host))
	}
	return nil
}

// pingDisagrees reports whether /v2/ has another challenge than the one that has just led nowhere.
func (c *call) pingDisagrees() bool {
	tried := c.challenge
	return c.ping(http.StatusUnauthorized) == nil && c.challenge != tried
}
