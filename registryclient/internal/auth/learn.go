package auth

import (
	"context"
	"net/http"
	"time"

	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/budget"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
)

// findChallenge sets the call's challenge from memory. If the host has none, or it is not known,
// it sends the request anonymously and returns the result.
func (c *call) findChallenge(ctx context.Context) (*http.Response, error) {
	endpoint, hosts := c.place.Endpoint, c.client.hosts
	if _, known := hosts.Get(endpoint); !known {
		first, isOwn := c.client.firstRequests.Claim(endpoint)
		if isOwn {
			defer close(first.Done)
			defer c.client.firstRequests.Forget(endpoint)
		} else {
			c.await(ctx, first)
		}
	}
	c.hostLogin, _ = hosts.Get(endpoint)
	if c.challenge != (challenge{}) {
		c.source = fromCache
		return nil, nil
	}
	resp, err := c.sendAnonymously(ctx)
	if c.source != confirmed && (err == nil || failure.Of(err).Status != 0) {
		// The host answers without a challenge, so later requests have nothing to wait for.
		hosts.GetOrPut(budget.Owner{}, endpoint, hostLogin{}, len(endpoint.Host))
	}
	return resp, err
}

// await waits only briefly, since the first request may be another tenant's, and hang.
func (c *call) await(ctx context.Context, first *async.Claim) {
	wait := min(c.client.config.ChallengeWait-time.Since(first.Started), async.TimeToSpare(ctx))
	if wait <= 0 {
		return
	}
	defer c.attempt.Pause()()
	select {
	case <-first.Done:
	case <-async.After(wait):
	case <-ctx.Done():
	}
}
