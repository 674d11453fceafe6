package transport

import (
	"context"
	"crypto/tls"
	"net/http/httptrace"
	"sync"
	"time"

	"github.com/releasemeta/releasemeta/internal/async"
)

// dialLimiter caps the connections that are being made to one host. net/http goes on with a dial
// after its request has given up, so callers with short deadlines would otherwise pile up sockets
// at a host whose handshake hangs. http.Transport.MaxConnsPerHost will not do: it also counts
// established connections, so one tenant's open layers could leave none for another's look-ups.
type dialLimiter struct {
	limit int
	// longest is when a dial stops counting, in case the caller's transport never ends it.
	longest time.Duration

	mu    sync.Mutex
	hosts map[string]*hostDials
}

type hostDials struct {
	permits chan struct{}
	// users counts those who hold a permit or wait for one.
	users int
}

// dialPermit is held until its request has a connection or has ended, and its dial has ended too.
type dialPermit struct {
	release func()
	longest time.Duration

	mu                    sync.Mutex
	dialling, requestDone bool
}

func (l *dialLimiter) acquire(ctx context.Context, host string) (*dialPermit, error) {
	dials := l.addUser(host, 1)
	select {
	case dials.permits <- struct{}{}:
	case <-ctx.Done():
		l.addUser(host, -1)
		return nil, ctx.Err()
	}
	return &dialPermit{longest: l.longest, release: sync.OnceFunc(func() {
		<-dials.permits
		l.addUser(host, -1)
	})}, nil
}

func (l *dialLimiter) addUser(host string, change int) *hostDials {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.hosts == nil {
		l.hosts = map[string]*hostDials{}
	}
	if l.hosts[host] == nil {
		l.hosts[host] = &hostDials{permits: make(chan struct{}, l.limit)}
	}
	dials := l.hosts[host]
	dials.users += change
	if dials.users == 0 {
		delete(l.hosts, host)
	}
	return dials
}

// follow has trace report the request's dial. With TLS the dial lasts until the handshake ends, which
// covers a proxy's CONNECT too.
func (p *dialPermit) follow(trace *httptrace.ClientTrace, withTLS bool) {
	trace.ConnectStart = func(_, _ string) { p.setDialling(true) }
	trace.ConnectDone = func(_, _ string, err error) { p.setDialling(withTLS && err == nil) }
	trace.TLSHandshakeStart = func() { p.setDialling(true) }
	trace.TLSHandshakeDone = func(tls.ConnectionState, error) { p.setDialling(false) }
}

func (p *dialPermit) setDialling(dialling bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dialling = dialling
	if !dialling && p.requestDone {
		p.release()
	}
}

// endRequest says that the request no longer waits for a connection. Only the first call counts. If
// the request was abandoned, its dial may go on.
func (p *dialPermit) endRequest(abandoned bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.requestDone:
	case abandoned && p.dialling:
		async.AfterFunc(p.longest, p.release)
	default:
		p.release()
	}
	p.requestDone = true
}
