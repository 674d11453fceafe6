package transport

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"
	"slices"
	"sync"
	"sync/atomic"
	"weak"

	"golang.org/x/net/http/httpproxy"
)

// InMemory marks a transport that makes no connections, so that trust and proxies mean nothing to it.
type InMemory interface{ InMemory() }

var errOpaqueTransport = errors.New("certificates and proxies can be applied only to a transport that is an *http.Transport")

// pools has a connection pool for each trustScope that has been used.
type pools struct {
	// original has the proxy of the environment, or of the caller's transport.
	original http.RoundTripper
	// wrapped is the caller's wrappers around the choice of pool, or nil.
	wrapped http.RoundTripper
	dials   dialLimiter
	trust   atomic.Pointer[loadedTrust]

	mu sync.Mutex
	// base is original, or a copy with the present proxy.
	base http.RoundTripper
	// current is for the present trust and proxy.
	current map[trustScope]*pool
	// retired has the pools that have been replaced. Each lives for as long as it has a connection.
	retired []weak.Pointer[http.Transport]
}

type pool struct {
	scope trustScope
	http.RoundTripper
	// dropped is closed when one of its connections has proved dead.
	dropped chan struct{}
}

func newPool(scope trustScope, transport http.RoundTripper) *pool {
	return &pool{scope, transport, make(chan struct{})}
}

// Connection reports on the connection that a request got, while the request is still waiting.
type Connection struct{ reusedFrom atomic.Pointer[pool] }

// Reused reports whether the connection had carried another request before.
func (c *Connection) Reused() bool { return c.reusedFrom.Load() != nil }

// AwaitDrop waits until the pool of a reused connection is dropped, and returns false if ctx ends first.
func (c *Connection) AwaitDrop(ctx context.Context) bool {
	select {
	case <-c.reusedFrom.Load().dropped:
		return true
	case <-ctx.Done():
		return false
	}
}

func (p *pools) setBase(config Config) error {
	p.dials = dialLimiter{limit: (config.MaxPerHost + 1) / 2, longest: 2 * config.ConnectTimeout}
	for _, wrap := range config.Wrappers {
		if p.wrapped == nil {
			p.wrapped = innermost{p}
		}
		p.wrapped = wrap(p.wrapped)
		if p.wrapped == nil {
			return errors.New("a transport wrapper returned nil")
		}
	}
	p.original = config.Base
	if p.original == nil {
		p.original = newHTTPTransport(config)
	}
	return p.SetProxy(config.Proxy)
}

// SetProxy replaces the proxy for every later request. With nil it is the original transport's.
func (p *pools) SetProxy(config *httpproxy.Config) error {
	base := p.original
	if _, inMemory := base.(InMemory); config != nil && !inMemory {
		original, ok := base.(*http.Transport)
		if !ok {
			return errOpaqueTransport
		}
		proxied := cloneTransport(original)
		useProxy(proxied, config)
		base = proxied
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.retireAll()
	p.base = base
	return nil
}

func (p *pools) retireAll() {
	for _, previous := range p.current {
		p.retire(previous)
	}
	p.current = map[trustScope]*pool{}
}

// SetTrust replaces the trust for every later request, or changes nothing and returns an error.
func (p *pools) SetTrust(trust Trust) error {
	loaded, err := trust.load()
	if err != nil {
		return err
	}
	_, inMemory := p.original.(InMemory)
	_, isHTTPTransport := p.original.(*http.Transport)
	if !isHTTPTransport && !inMemory && (len(loaded.all.authorities) > 0 || len(loaded.hosts) > 0) {
		return errOpaqueTransport
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.retireAll()
	p.trust.Store(loaded)
	return nil
}

func (p *pools) poolFor(hop Hop, unverified bool) *pool {
	p.mu.Lock()
	defer p.mu.Unlock()
	trust := p.trust.Load()
	scope := trust.scopeOf(hop, unverified)
	if p.current[scope] == nil {
		p.current[scope] = newPool(scope, p.base)
		if base, ok := p.base.(*http.Transport); ok {
			p.current[scope].RoundTripper = trust.transportFor(scope, base)
		}
	}
	return p.current[scope]
}

// innermost is the transport that the caller's wrappers are given. A request's context tells it
// which hop that is. A request without that context, or one to another host, always has its
// TLS verified, and borrows no registry's CAs or client certificate.
type innermost struct{ pools *pools }

type hopKey struct{}

type hopValue struct {
	hop Hop
	// host is the hop's, kept apart since a wrapper may change the URL in place.
	host       string
	unverified bool
}

func (i innermost) RoundTrip(req *http.Request) (*http.Response, error) {
	sent, _ := req.Context().Value(hopKey{}).(hopValue)
	if sent.host != req.URL.Host {
		sent = hopValue{}
	}
	sent.hop.Request = req
	return i.pools.sendOnPool(sent.hop, sent.unverified)
}

func (p *pools) roundTrip(hop Hop, unverified bool) (*http.Response, error) {
	if p.wrapped == nil {
		return p.sendOnPool(hop, unverified)
	}
	return p.wrapped.RoundTrip(hop.WithContext(context.WithValue(hop.Context(), hopKey{}, hopValue{hop, hop.URL.Host, unverified})))
}

func (p *pools) sendOnPool(hop Hop, unverified bool) (*http.Response, error) {
	pool := p.poolFor(hop, unverified)
	transport, isHTTPTransport := pool.RoundTripper.(*http.Transport)
	switch {
	case hop.NewConnection && isHTTPTransport:
		oneOff := cloneTransport(transport)
		oneOff.DisableKeepAlives = true
		defer oneOff.CloseIdleConnections() // This also ends a dial that the request has given up on.
		return oneOff.RoundTrip(hop.Request)
	case hop.NewConnection:
		closeIdleConnections(pool.RoundTripper) // That is as near as another kind of transport comes.
	}

	var trace httptrace.ClientTrace
	gotConnection := func() {}
	if isHTTPTransport {
		permit, err := p.dials.acquire(hop.Context(), hop.URL.Host)
		if err != nil {
			return nil, err
		}
		permit.follow(&trace, hop.URL.Scheme == "https")
		gotConnection = func() { permit.endRequest(false) }
		defer func() { permit.endRequest(hop.Context().Err() != nil) }()
	}
	trace.GotConn = func(info httptrace.GotConnInfo) {
		gotConnection()
		if info.Reused && hop.Connection != nil {
			hop.Connection.reusedFrom.Store(pool)
		}
	}
	return pool.RoundTrip(hop.WithContext(httptrace.WithClientTrace(hop.Context(), &trace)))
}

// DropPool stops using the pool that a reused connection came from, after that connection has
// proved dead. A firewall that has forgotten one has usually forgotten them all.
func (p *pools) DropPool(dead *Connection) {
	dropped := dead.reusedFrom.Load()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current[dropped.scope] != dropped {
		return
	}
	p.retire(dropped)
	close(dropped.dropped)
	replacement := dropped.RoundTripper
	// Closing the idle ones is not enough: an HTTP/2 connection with a request waiting is not idle.
	if transport, ok := replacement.(*http.Transport); ok {
		replacement = cloneTransport(transport)
	}
	p.current[dropped.scope] = newPool(dropped.scope, replacement)
}

func (p *pools) retire(old *pool) {
	closeIdleConnections(old.RoundTripper)
	if transport, ok := old.RoundTripper.(*http.Transport); ok {
		entry := weak.Make(transport)
		isGoneOrSame := func(other weak.Pointer[http.Transport]) bool { return other == entry || other.Value() == nil }
		p.retired = append(slices.DeleteFunc(p.retired, isGoneOrSame), entry)
	}
}

// CloseIdleConnections closes the connections that no request is using.
func (p *pools) CloseIdleConnections() {
	p.mu.Lock()
	defer p.mu.Unlock()
	closeIdleConnections(p.base)
	for _, pool := range p.current {
		closeIdleConnections(pool.RoundTripper)
	}
	for _, retired := range p.retired {
		if transport := retired.Value(); transport != nil {
			transport.CloseIdleConnections()
		}
	}
}

func closeIdleConnections(transport http.RoundTripper) {
	(&http.Client{Transport: transport}).CloseIdleConnections()
}
