package auth

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/budget"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
)

// firstRequests has the first request to each host whose challenge is not known. The others wait for
// it, so that a burst is challenged once and, on HTTP/2, shares one connection.
type firstRequests struct {
	mu         sync.Mutex
	byEndpoint map[address.Endpoint]*firstRequest
}

type firstRequest struct {
	started time.Time
	done    chan struct{}
}

// findChallenge sets the call's challenge from memory. If the host has none, or it is not known,
// it sends the request anonymously and returns the result.
func (c *call) findChallenge(ctx context.Context) (*http.Response, error) {
	endpoint, hosts := c.place.Endpoint, c.client.hosts
	if _, known := hosts.Get(endpoint); !known {
		first, isOwn := c.client.firstRequests.join(endpoint)
		if isOwn {
			defer c.client.firstRequests.finish(endpoint)
		} else {
			c.await(ctx, first)
		}
	}
	c.hostLogin, _ = hosts.Get(endpoint)
	if c.challenge != (challenge{}) {
		return nil, nil
	}
	resp, err := c.sendAnonymously(ctx)
	if !c.confirmed && (err == nil || failure.Of(err).Status != 0) {
		// The host answers without a challenge, so later requests have nothing to wait for.
		hosts.GetOrPut(budget.Owner{}, endpoint, hostLogin{}, len(endpoint.Host))
	}
	return resp, err
}

// await waits only briefly, since the first request may be another tenant's, and hang.
func (c *call) await(ctx context.Context, first *firstRequest) {
	wait := c.client.config.ChallengeWait - time.Since(first.started)
	if wait <= 0 {
		return
	}
	defer c.attempt.Pause()()
	select {
	case <-first.done:
	case <-async.After(wait):
	case <-ctx.Done():
	}
}

func (l *firstRequests) join(endpoint address.Endpoint) (first *firstRequest, isOwn bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if first, ok := l.byEndpoint[endpoint]; ok {
		return first, false
	}
	if l.byEndpoint == nil {
		l.byEndpoint = map[address.Endpoint]*firstRequest{}
	}
	l.byEndpoint[endpoint] = &firstRequest{started: time.Now(), done: make(chan struct{})}
	return l.byEndpoint[endpoint], true
}

func (l *firstRequests) finish(endpoint address.Endpoint) {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.byEndpoint[endpoint].done)
	delete(l.byEndpoint, endpoint)
}
