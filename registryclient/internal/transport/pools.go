package transport

import (
	"crypto/tls"
	"errors"
	"net/http"
	"net/http/httptrace"
	"slices"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/releasemeta/releasemeta/internal/address"
)

// InMemory marks a transport that makes no connections, so that trust and proxies mean nothing to it.
type InMemory interface{ InMemory() }

var errOpaqueTransport = errors.New("certificates and proxies can be applied only to a transport that is an *http.Transport")

// pools has a connection pool for each way to trust a host, so that a connection made under one is
// never used under another.
type pools struct {
	base  http.RoundTripper
	dials dialLimiter

	mu      sync.RWMutex
	current map[poolKey]*pool
	// insecureHosts is by trustKey.
	insecureHosts map[string]bool
	// retired has the pools that have been replaced. Each lives for as long as it has a connection.
	retired []weak.Pointer[http.Transport]
}

type poolKey struct {
	// host is the trustKey of a host that has trust of its own, or empty for all others.
	host       string
	unverified bool
}

type pool struct {
	key poolKey
	http.RoundTripper
}

// Connection reports on the connection that a request got, while the request is still waiting.
type Connection struct{ reusedFrom atomic.Pointer[pool] }

// Reused reports whether the connection had carried another request before.
func (c *Connection) Reused() bool { return c.reusedFrom.Load() != nil }

func (p *pools) setBase(config Config) error {
	p.dials = dialLimiter{limit: (config.MaxPerHost + 1) / 2, longest: 2 * config.ConnectTimeout}
	p.base = config.Base
	if p.base == nil {
		p.base = newHTTPTransport(config)
	}
	if _, inMemory := p.base.(InMemory); config.Proxy == nil || inMemory {
		return nil
	}
	base, ok := p.base.(*http.Transport)
	if !ok {
		return errOpaqueTransport
	}
	proxied := cloneTransport(base)
	useProxy(proxied, config.Proxy)
	p.base = proxied
	return nil
}

// SetTrust replaces the trust for every later request, or changes nothing and returns an error.
func (p *pools) SetTrust(trust Trust) error {
	loaded, err := trust.load()
	if err != nil {
		return err
	}
	next := map[poolKey]*pool{}
	add := func(key poolKey, transport http.RoundTripper) { next[key] = &pool{key, transport} }
	add(poolKey{}, p.base)
	add(poolKey{unverified: true}, p.base)
	_, inMemory := p.base.(InMemory)
	if base, ok := p.base.(*http.Transport); ok {
		if len(loaded.all.authorities) > 0 {
			add(poolKey{}, withTrust(base, false, &loaded.all))
		}
		add(poolKey{unverified: true}, withTrust(base, true))
		for host, own := range loaded.hosts {
			add(poolKey{host, false}, withTrust(base, false, &loaded.all, own))
			add(poolKey{host, true}, withTrust(base, true, own))
		}
	} else if !inMemory && (len(loaded.all.authorities) > 0 || len(loaded.hosts) > 0) {
		return errOpaqueTransport
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	for _, previous := range p.current {
		p.retire(previous)
	}
	p.current, p.insecureHosts = next, loaded.insecure
	return nil
}

func withTrust(base *http.Transport, unverified bool, materials ...*material) *http.Transport {
	derived := cloneTransport(base)
	if derived.TLSClientConfig == nil {
		derived.TLSClientConfig = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	derived.TLSClientConfig.InsecureSkipVerify = derived.TLSClientConfig.InsecureSkipVerify || unverified
	for _, m := range materials {
		m.addTo(derived.TLSClientConfig)
	}
	return derived
}

// cloneTransport returns a copy that shares no connection with base.
func cloneTransport(base *http.Transport) *http.Transport {
	clone := base.Clone()
	// The hook that x/net/http2 installs puts connections into base's own pool.
	if clone.TLSNextProto["h2"] != nil {
		clone.TLSNextProto, clone.ForceAttemptHTTP2 = nil, true
	}
	return clone
}

func (p *pools) trustsAnyCertificateOf(host string) bool {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return len(p.insecureHosts) > 0 && p.insecureHosts[trustKey(host)]
}

func (p *pools) poolFor(host string, unverified bool) *pool {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if own, ok := p.current[poolKey{trustKey(host), unverified}]; ok {
		return own
	}
	return p.current[poolKey{unverified: unverified}]
}

func (p *pools) roundTrip(hop Hop, unverified bool) (*http.Response, error) {
	pool := p.poolFor(hop.URL.Host, unverified)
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
	if p.current[dropped.key] != dropped {
		return
	}
	p.retire(dropped)
	// Closing the idle ones is not enough: an HTTP/2 connection with a request waiting is not idle.
	if transport, ok := dropped.RoundTripper.(*http.Transport); ok {
		p.current[dropped.key] = &pool{dropped.key, cloneTransport(transport)}
	}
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
	p.mu.RLock()
	defer p.mu.RUnlock()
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

// trustKey is the name under which a host's trust is kept, whichever way a URL or a file spells it.
func trustKey(host string) string {
	host = address.CanonicalHost(host)
	if name, port := address.SplitHost(host); port == "443" {
		host = name
	}
	if host == address.DockerHubAPI {
		return address.DockerHub
	}
	return host
}
