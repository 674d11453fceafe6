package network

import (
	"net/http"
	"net/http/httptrace"
	"sync"
	"time"
)

// maxBurstWait is enough for a handshake with a distant host.
const maxBurstWait = 500 * time.Millisecond

// bursts lets the first of many requests to a host connect before the others start. If that
// connection is HTTP/2 they all share it, where net/http would dial one for each and drop the rest.
type bursts struct {
	mu     sync.Mutex
	byHost map[string]*burst
}

// burst is the requests to one host that overlap.
type burst struct {
	requests  int
	connected chan struct{}
}

func (b *bursts) roundTrip(transport *http.Transport, req *http.Request) (*http.Response, error) {
	current, isFirst := b.join(req.URL.Host)
	defer b.leave(req.URL.Host, current)
	if isFirst {
		release := sync.OnceFunc(func() { close(current.connected) })
		defer release()
		defer time.AfterFunc(maxBurstWait, release).Stop()
		trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { release() }}
		return transport.RoundTrip(req.WithContext(httptrace.WithClientTrace(req.Context(), trace)))
	}
	select {
	case <-current.connected:
	case <-req.Context().Done(): // The transport will say so.
	}
	return transport.RoundTrip(req)
}

func (b *bursts) join(host string) (current *burst, isFirst bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.byHost == nil {
		b.byHost = map[string]*burst{}
	}
	if b.byHost[host] == nil {
		b.byHost[host] = &burst{connected: make(chan struct{})}
	}
	current = b.byHost[host]
	current.requests++
	return current, current.requests == 1
}

func (b *bursts) leave(host string, current *burst) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if current.requests--; current.requests == 0 {
		delete(b.byHost, host)
	}
}
