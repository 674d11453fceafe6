// Package network makes a client's connections: through which proxy, and trusting whom.
package network

import (
	"crypto/tls"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/releasemeta/releasemeta/internal/address"
)

// Config is what stays fixed for a Network's life.
type Config struct {
	// Base, if set, is used in place of a transport of the network's own.
	Base http.RoundTripper
	// Proxy, if set, is used in place of the environment's, or Base's.
	Proxy          *httpproxy.Config
	ConnectTimeout time.Duration
	// MaxPerHost is how many idle connections to one host are worth keeping.
	MaxPerHost int
}

// InMemory marks a transport that makes no connections, so that trust and proxies mean nothing to it.
type InMemory interface{ InMemory() }

// Network sends single requests. It is safe for concurrent use.
type Network struct {
	base    http.RoundTripper
	current atomic.Pointer[transports]
	bursts  bursts
}

// transports has a connection pool for each way to trust a host, so that a connection made under
// one is never used under another.
type transports struct {
	standard, unverified http.RoundTripper
	byHost               map[string]http.RoundTripper
	insecure             map[string]bool
}

var errOpaqueTransport = errors.New("certificates and proxies can be applied only to a transport that is an *http.Transport")

// New returns a network that has the given trust.
func New(config Config, trust Trust) (*Network, error) {
	n := &Network{base: config.Base}
	if n.base == nil {
		n.base = newTransport(config)
	}
	if _, inMemory := n.base.(InMemory); config.Proxy != nil && !inMemory {
		base, ok := n.base.(*http.Transport)
		if !ok {
			return nil, errOpaqueTransport
		}
		base = base.Clone()
		useProxy(base, config.Proxy)
		n.base = base
	}
	return n, n.SetTrust(trust)
}

// SetTrust replaces the trust for every later request, or changes nothing and returns an error.
func (n *Network) SetTrust(trust Trust) error {
	loaded, err := trust.load()
	if err != nil {
		return err
	}
	next := &transports{standard: n.base, unverified: n.base, insecure: loaded.insecure}
	_, inMemory := n.base.(InMemory)
	if base, ok := n.base.(*http.Transport); ok {
		next.derive(base, loaded)
	} else if !inMemory && (len(loaded.all.authorities) > 0 || len(loaded.hosts) > 0) {
		return errOpaqueTransport
	}
	if previous := n.current.Swap(next); previous != nil {
		previous.closeIdleConnections()
	}
	return nil
}

func (t *transports) derive(base *http.Transport, trust *loadedTrust) {
	derive := func(insecure bool, material ...*material) http.RoundTripper {
		derived := base.Clone()
		if derived.TLSClientConfig == nil {
			derived.TLSClientConfig = &tls.Config{MinVersion: tls.VersionTLS12}
		}
		derived.TLSClientConfig.InsecureSkipVerify = derived.TLSClientConfig.InsecureSkipVerify || insecure
		for _, m := range material {
			m.addTo(derived.TLSClientConfig)
		}
		return derived
	}
	if len(trust.all.authorities) > 0 {
		t.standard = derive(false, &trust.all)
	}
	t.unverified = derive(true)
	t.byHost = map[string]http.RoundTripper{}
	for host, own := range trust.hosts {
		t.byHost[host] = derive(false, &trust.all, own)
		t.byHost[unverifiedPrefix+host] = derive(true, own)
	}
}

// unverifiedPrefix keys a host's transport for when it is insecure, and still shown its client certificate.
const unverifiedPrefix = "unverified "

// Insecure reports whether the trust declares host[:port] insecure.
func (n *Network) Insecure(host string) bool { return n.current.Load().insecure[trustKey(host)] }

// RoundTrip sends one request, without verifying the host's certificate if insecure is set.
func (n *Network) RoundTrip(req *http.Request, insecure bool) (*http.Response, error) {
	t := n.current.Load()
	key, transport := trustKey(req.URL.Host), t.standard
	if insecure {
		key, transport = unverifiedPrefix+key, t.unverified
	}
	if own, ok := t.byHost[key]; ok {
		transport = own
	}
	if pooled, ok := transport.(*http.Transport); ok {
		return n.bursts.roundTrip(pooled, req)
	}
	return transport.RoundTrip(req)
}

// CloseIdleConnections closes the connections that no request is using.
func (n *Network) CloseIdleConnections() { n.current.Load().closeIdleConnections() }

func (t *transports) closeIdleConnections() {
	closeIdle := func(transport http.RoundTripper) { (&http.Client{Transport: transport}).CloseIdleConnections() }
	closeIdle(t.standard)
	closeIdle(t.unverified)
	for _, transport := range t.byHost {
		closeIdle(transport)
	}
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
