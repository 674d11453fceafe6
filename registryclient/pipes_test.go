package registryclient_test

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/testnet"
)

// pipeNetwork is a network in memory between a real http.Transport and a real http.Server, so that
// tests under synctest meet net/http's own connection pool. Every host is the one server.
type pipeNetwork struct {
	registry http.RoundTripper
	// connectTime is what a new connection costs, and hangHandshakes has the server never take it up.
	connectTime    time.Duration
	hangHandshakes bool
	// swallowed, if set, is told of each request that is sent into a forgotten connection.
	swallowed func(*http.Request)

	incoming chan net.Conn
	closed   chan struct{}

	mu       sync.Mutex
	open     map[*pipe]bool
	mostOpen int
	dials    int
}

// pipe is the client's end of a connection.
type pipe struct {
	net.Conn
	network   *pipeNetwork
	host      string
	forgotten atomic.Bool
}

// serverEnd lets a handler find the pipe that its request came on.
type serverEnd struct {
	net.Conn
	client *pipe
}

type pipeKey struct{}

type protocol string

const (
	http1 protocol = "HTTP/1.1"
	http2 protocol = "HTTP/2"
	// noTLS is HTTP/1.1 that passes for HTTPS, without the cost of handshakes.
	noTLS protocol = "HTTP/1.1 without TLS"
)

// start serves the registry until the test ends, and returns a transport that reaches it.
func (n *pipeNetwork) start(t *testing.T, p protocol) *http.Transport {
	n.incoming, n.closed, n.open = make(chan net.Conn), make(chan struct{}), map[*pipe]bool{}
	server := &http.Server{Handler: n, ReadHeaderTimeout: time.Hour, ErrorLog: log.New(io.Discard, "", 0)}
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		if secured, ok := conn.(*tls.Conn); ok {
			conn = secured.NetConn()
		}
		return context.WithValue(ctx, pipeKey{}, conn.(serverEnd).client)
	}
	transport := &http.Transport{MaxIdleConnsPerHost: 128, TLSHandshakeTimeout: 10 * time.Second, ForceAttemptHTTP2: p == http2}
	if p == noTLS {
		transport.DialTLSContext = n.dial
		go func() { _ = server.Serve(n) }()
	} else {
		transport.DialContext, transport.TLSClientConfig = n.dial, &tls.Config{InsecureSkipVerify: true} //nolint:gosec // The certificate is not valid on synctest's clock.
		server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{must(testnet.SelfSigned("any.example")).TLS}, MinVersion: tls.VersionTLS12}
		go func() { _ = server.ServeTLS(n, "", "") }()
	}
	t.Cleanup(func() {
		for _, p := range n.pipes() {
			p.Close()
		}
		server.Close()
		time.Sleep(time.Minute) // For the timers with which net/http lets go of connections.
	})
	return transport
}

func (n *pipeNetwork) dial(ctx context.Context, _, address string) (net.Conn, error) {
	select {
	case <-async.After(n.connectTime):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if trace := httptrace.ContextClientTrace(ctx); trace != nil && trace.ConnectDone != nil && n.hangHandshakes {
		trace.ConnectDone("tcp", address, nil) // As a net.Dialer does.
	}
	client, server := net.Pipe()
	host, _, _ := net.SplitHostPort(address)
	p := &pipe{Conn: client, network: n, host: host}
	n.mu.Lock()
	n.open[p], n.dials = true, n.dials+1
	n.mostOpen = max(n.mostOpen, len(n.open))
	n.mu.Unlock()
	if !n.hangHandshakes {
		select {
		case n.incoming <- serverEnd{server, p}:
		case <-n.closed:
			server.Close()
		}
	}
	return p, nil
}

func (p *pipe) Close() error {
	p.network.mu.Lock()
	defer p.network.mu.Unlock()
	delete(p.network.open, p)
	return p.Conn.Close()
}

func (n *pipeNetwork) pipes() (open []*pipe) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for p := range n.open {
		open = append(open, p)
	}
	return open
}

func (n *pipeNetwork) counts() (dials, mostOpen int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.dials, n.mostOpen
}

// forget has a firewall drop, without a word, all that is later sent on a host's present connections.
func (n *pipeNetwork) forget(host string) {
	for _, p := range n.pipes() {
		if p.host == host {
			p.forgotten.Store(true)
		}
	}
}

func (n *pipeNetwork) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if req.Context().Value(pipeKey{}).(*pipe).forgotten.Load() {
		if n.swallowed != nil {
			n.swallowed(req)
		}
		<-req.Context().Done()
		panic(http.ErrAbortHandler)
	}
	relay(n.registry, w, req)
}

// relay answers a server's request from a transport.
func relay(registry http.RoundTripper, w http.ResponseWriter, req *http.Request) {
	resp, err := registry.RoundTrip(req)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer resp.Body.Close()
	maps.Copy(w.Header(), resp.Header)
	w.WriteHeader(resp.StatusCode)
	_ = http.NewResponseController(w).Flush()
	if _, err := io.Copy(w, resp.Body); err != nil {
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}
}

func (n *pipeNetwork) Accept() (net.Conn, error) {
	select {
	case conn := <-n.incoming:
		return conn, nil
	case <-n.closed:
		return nil, net.ErrClosed
	}
}

func (n *pipeNetwork) Close() error {
	close(n.closed)
	return nil
}

func (*pipeNetwork) Addr() net.Addr { return &net.UnixAddr{Name: "pipes"} }
