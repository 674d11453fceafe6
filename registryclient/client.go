// Package registryclient is the [metadata.ImageMetadataProvider] that talks to registries. One
// [Client] is meant to serve a whole process: every reconcile, and every tenant.
//
// A look-up parses the reference, and answers from the cache if this pull secret was recently
// allowed to read the image. Otherwise it asks the places that the mirror rules give, in order,
// verifies what they send, and picks the platform.
package registryclient

import (
	"context"
	"net/http"
	"sync/atomic"

	"github.com/releasemeta/releasemeta/internal/budget"
	"github.com/releasemeta/releasemeta/internal/resolve"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient/internal/auth"
	"github.com/releasemeta/releasemeta/registryclient/internal/cache"
	"github.com/releasemeta/releasemeta/registryclient/internal/failover"
	"github.com/releasemeta/releasemeta/registryclient/internal/health"
	"github.com/releasemeta/releasemeta/registryclient/internal/transport"
)

// Client is a cached [metadata.ImageMetadataProvider] that follows mirror rules. It is safe for
// concurrent use, and runs nothing in the background.
type Client struct {
	shared *shared
	// provider follows the present rules.
	provider atomic.Pointer[resolve.Provider]
}

var _ metadata.ImageMetadataProvider = (*Client)(nil)

// shared is what a client has in common with those that ForMirrors derives from it.
type shared struct {
	cache     *cache.Cache
	transport *transport.Transport
	observe   func(context.Context, resolve.Lookup)
}

// New returns a client. It reads no logins from disk or the environment unless an option says so.
func New(opts ...Option) (*Client, error) {
	c, err := newConfig(opts)
	if err != nil {
		return nil, err
	}
	memory := budget.New(c.cacheSize)
	t, err := transport.New(transport.Config{
		Base: c.transport, Wrappers: c.wrappers, UserAgent: c.userAgent, Proxy: c.proxy,
		AllowHost: c.allowHost, Observe: c.observer.requests(c.logger),
		ConnectTimeout: c.connectTimeout, ResponseTimeout: c.health.ResponseTimeout, MaxPerHost: c.health.MaxPerHost,
	}, transport.Trust(c.trust), memory)
	if err != nil {
		return nil, err
	}
	places := &failover.Client{
		Health: health.NewMonitor(c.health, t, memory),
		Auth:   auth.NewClient(auth.Config{Transport: t, Ambient: c.ambient, ChallengeWait: c.health.HedgeDelay / 2, ShareFor: c.health.ResponseTimeout}, memory),
		Tries:  c.tries,
		Logger: c.logger,
	}
	s := &shared{cache.New(cache.Config{Failover: places, TTL: c.ttl, StaleFor: c.staleFor}, memory), t, c.observer.lookups()}
	return s.client(c.mirrors), nil
}

func (s *shared) client(set *mirror.Set) *Client {
	c := &Client{shared: s}
	c.SetMirrors(set)
	return c
}

// SetMirrors replaces c's rules. The next call follows them, and calls under way finish under the
// old ones. What is cached stays valid for every image whose places are unchanged.
func (c *Client) SetMirrors(set *mirror.Set) {
	c.provider.Store(&resolve.Provider{Store: c.shared.cache.Store(set), Observe: c.shared.observe})
}

// ForMirrors returns a client with other rules in place of c's, such as one tenant's. It shares
// everything else with c, the cache and the connections included, and is cheap enough to call in
// every reconcile.
func (c *Client) ForMirrors(set *mirror.Set) *Client { return c.shared.client(set) }

// SetTrust replaces all that [WithTrust], [WithCABundle] and [WithInsecureHosts] gave, for c and
// every client that shares its connections. Later requests use new connections, and cached answers
// last out their TTL, so call it when the trust changes. After an error the old trust stays in force.
func (c *Client) SetTrust(trust Trust) error {
	return c.shared.transport.SetTrust(transport.Trust(trust))
}

// Transport returns a way to read from a site's other servers, such as a signature store, with the client's present trust,
// proxy, host filter and timeouts. It sends no login, and follows no mirror rule. It takes http URLs too.
func (c *Client) Transport() http.RoundTripper { return c.shared.transport }

// CloseIdleConnections ends the idle connections, and with them the only goroutines that outlive
// a call. The client stays usable.
func (c *Client) CloseIdleConnections() { c.shared.transport.CloseIdleConnections() }
