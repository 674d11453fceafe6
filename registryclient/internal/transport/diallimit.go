package transport

import (
	"context"
	"crypto/tls"
	"net/http/httptrace"
	"sync"
	"time"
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

	mu sync.Mutex
	// steps counts the TCP connects and TLS handshakes that are under way.
	steps       int
	requestDone bool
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
	if dials.users += change; dials.users == 0 {
		delete(l.hosts, host)
	}
	return dials
}

// follow has trace report the request's dial. It returns what to call when the request no longer
// waits for a connection.
func (p *dialPermit) follow(trace *httptrace.ClientTrace) (requestDone func()) {
	trace.ConnectStart = func(_, _ string) { p.addStep(1) }
	trace.ConnectDone = func(_, _ string, _ error) { p.addStep(-1) }
	trace.TLSHandshakeStart = func() { p.addStep(1) }
	trace.TLSHandshakeDone = func(tls.ConnectionState, error) { p.addStep(-1) }
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		switch {
		case p.steps == 0:
			p.release()
		case !p.requestDone:
			time.AfterFunc(p.longest, p.release)
		}
		p.requestDone = true
	}
}

func (p *dialPermit) addStep(change int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.steps += change; p.steps == 0 && p.requestDone {
		p.release()
	}
}
