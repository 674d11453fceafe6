package health

import (
	"context"
	"net/http"
	"time"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
	"github.com/releasemeta/releasemeta/registryclient/internal/transport"
)

// canary is a request that no tenant can shape, to see whether a service is alive:
// it has no credentials and names no repository.
// All the requests that were sent since the service's last answer share one.
type canary struct {
	monitor *Monitor
	// checkpoint and since are from when the request that called for it was sent.
	checkpoint
	since time.Time
	// registry is the one whose trust applies.
	registry address.Endpoint
	// backend is that request's. It is told of a slow answer, which callers with short deadlines never see.
	backend *backend

	sent time.Time
	// timedOut is set once Run has ended, if the service is dead.
	timedOut bool
}

// Run implements [async.Job].
func (c *canary) Run(ctx context.Context) {
	m := c.monitor
	req, err := transport.NewRequest(ctx, http.MethodGet, c.key.canaryURL())
	if err != nil || !c.start() {
		return
	}
	defer c.finish()
	resp, err := m.transport.Send(transport.Hop{
		Request: req, Purpose: transport.ForCanary, Registry: c.registry, Realm: c.key.realm, NewConnection: true,
		// It times out with the request that called for it.
		Timeout: max(m.ResponseTimeout-time.Since(c.since), m.ResponseTimeout/2),
	})
	if err == nil {
		_ = resp.Body.Close()
	} else if ctx.Err() != nil {
		return
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	c.record(err, c.sent, m.Settings)
	if err == nil {
		c.backend.recordLatency(time.Since(c.sent), m.Settings)
	} else if !c.answeredSince() && failure.Of(err).Contact == failure.TimedOut {
		c.timedOut = true
		c.service.trip(failure.ErrNoAnswer, m.Settings)
	}
}

// start reports whether to send the canary. It is not needed if the service has answered anyone, and is rationed
// unless the service is failing.
func (c *canary) start() bool {
	c.monitor.mu.Lock()
	defer c.monitor.mu.Unlock()
	c.service.countCanary() // An earlier canary may still be ending. Its silence is counted before this one replaces it.
	if c.answeredSince() || c.service.cause == nil && !c.service.canaries.take(c.monitor.Settings) {
		return false
	}
	c.sent, c.service.canary = time.Now(), c
	return true
}

func (c *canary) finish() {
	c.monitor.mu.Lock()
	defer c.monitor.mu.Unlock()
	if c.service.canary == c {
		c.service.countCanary()
		c.service.canary = nil
	}
}
