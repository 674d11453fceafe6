// Package registryclient is the [metadata.ImageMetadataProvider] that talks to registries. One
// [Client] is meant to serve a whole process: every reconcile, and every tenant.
//
// A look-up parses the reference, and answers from the cache if this pull secret was recently
// allowed to read the image. Otherwise it asks the places that the mirror rules give, in order,
// verifies what they send, and picks the platform.
package registryclient

import (
	"log/slog"
	"sync/atomic"
	"time"
	"weak"

	"github.com/releasemeta/releasemeta/internal/budget"
	"github.com/releasemeta/releasemeta/internal/flight"
	"github.com/releasemeta/releasemeta/internal/hostpolicy"
	"github.com/releasemeta/releasemeta/internal/network"
	"github.com/releasemeta/releasemeta/internal/wire"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
)

// Client is a cached [metadata.ImageMetadataProvider] that follows mirror rules. It is safe for
// concurrent use, and runs nothing in the background.
type Client struct {
	shared *shared
	rules  atomic.Pointer[rules]
}

var _ metadata.ImageMetadataProvider = (*Client)(nil)

// shared is what a client has in common with those that ForMirrors derives from it.
type shared struct {
	ttl, staleFor time.Duration
	logger        *slog.Logger
	observer      Observer

	network *network.Network
	wire    *wire.Client
	policy  *hostpolicy.Policy
	cache   *cache

	fetches flight.Group[answerKey, hostpolicy.Outcome[piece]]
	stats   flight.Group[statKey, hostpolicy.Outcome[struct{}]]
	// handle is how a result refers to all this, without a printer being able to follow.
	handle *func() *shared
}

type rules struct {
	set *mirror.Set
	// id keys the cache without keeping a replaced set alive.
	id weak.Pointer[mirror.Set]
}

// New returns a client. It reads no logins from disk or the environment unless an option says so.
func New(opts ...Option) (*Client, error) {
	config, err := newConfig(opts)
	if err != nil {
		return nil, err
	}
	s := &shared{ttl: config.ttl, staleFor: config.staleFor, logger: config.logger, observer: config.observer}
	handle := func() *shared { return s }
	s.handle = &handle

	s.network, err = network.New(network.Config{
		Base: config.transport, Proxy: config.proxy, ConnectTimeout: config.connectTimeout, MaxPerHost: config.policy.MaxPerHost,
	}, network.Trust(config.trust))
	if err != nil {
		return nil, err
	}
	memory := budget.New(config.cacheSize)
	s.cache = newCache(memory)
	s.policy = hostpolicy.New(config.policy, memory)
	s.wire = wire.NewClient(wire.Config{
		Network: s.network, Budget: memory, Timeout: config.policy.Timeout,
		LentLogins: config.lentLogins, AllowHost: config.allowHost, Observe: s.observeRequest,
	})
	return s.client(config.mirrors), nil
}

func (s *shared) client(set *mirror.Set) *Client {
	c := &Client{shared: s}
	c.SetMirrors(set)
	return c
}

// SetMirrors replaces c's rules. The next call follows them, and calls under way finish under the
// old ones. What is cached stays valid for every image whose places are unchanged.
func (c *Client) SetMirrors(set *mirror.Set) {
	c.rules.Store(&rules{set: set, id: weak.Make(set)})
}

// ForMirrors returns a client with other rules in place of c's, such as one tenant's. It shares
// everything else with c, the cache and the connections included, and is cheap enough to call in
// every reconcile.
func (c *Client) ForMirrors(set *mirror.Set) *Client { return c.shared.client(set) }

// SetTrust replaces all that [WithTrust], [WithCABundle] and [WithInsecureHosts] gave, for c and
// every client that shares its connections. Later requests use new connections, and cached answers
// last out their TTL, so call it when the trust changes. After an error the old trust stays in force.
func (c *Client) SetTrust(trust Trust) error { return c.shared.network.SetTrust(network.Trust(trust)) }

// CloseIdleConnections ends the idle connections, and with them the only goroutines that outlive
// a call. The client stays usable.
func (c *Client) CloseIdleConnections() { c.shared.network.CloseIdleConnections() }
