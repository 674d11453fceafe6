package testnet

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/releasemeta/releasemeta/internal/async"
)

// Workers is a server with a fixed number of workers, and a queue before them. Like a real one, it does the
// work for a request whose client has given up.
type Workers struct {
	next http.RoundTripper
	each time.Duration

	mu sync.Mutex
	// freeAt has when each worker will have finished all that it has been given.
	freeAt []time.Time
}

// NewWorkers returns n workers that take some time for each request, and then answer it from next.
func NewWorkers(n int, each time.Duration, next http.RoundTripper) *Workers {
	return &Workers{next: next, each: each, freeAt: make([]time.Time, n)}
}

// Stall keeps every worker from starting another request for a time.
func (w *Workers) Stall(length time.Duration) {
	for range w.freeAt {
		w.occupy(length)
	}
}

// occupy gives work to the worker that is free first, and returns when it will be done.
func (w *Workers) occupy(length time.Duration) time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	slices.SortFunc(w.freeAt, time.Time.Compare)
	w.freeAt[0] = time.Now().Add(max(time.Until(w.freeAt[0]), 0) + length)
	return w.freeAt[0]
}

// RoundTrip implements [http.RoundTripper].
func (w *Workers) RoundTrip(req *http.Request) (*http.Response, error) {
	work := w.each
	if req.URL.Path == "/v2/" {
		work /= 100 // It waits in the queue as others do, but needs neither the database nor the storage.
	}
	select {
	case <-async.After(time.Until(w.occupy(work))):
		return w.next.RoundTrip(req)
	case <-req.Context().Done():
		return nil, req.Context().Err()
	}
}

// Limit reports whether a request may pass now, given how many are being served.
type Limit func(serving int) bool

// TokenBucket allows a steady rate, and a burst after a pause.
func TokenBucket(perSecond, burst float64) Limit {
	tokens, last := burst, time.Now()
	return func(int) bool {
		tokens, last = min(tokens+time.Since(last).Seconds()*perSecond, burst), time.Now()
		if tokens < 1 {
			return false
		}
		tokens--
		return true
	}
}

// FixedWindow allows a number of requests in each second of the clock.
func FixedWindow(perSecond int) Limit {
	var window int64
	var used int
	return func(int) bool {
		if now := time.Now().Unix(); now != window {
			window, used = now, 0
		}
		used++
		return used <= perSecond
	}
}

// AtOnce allows a number of requests to be served at the same time.
func AtOnce(n int) Limit { return func(serving int) bool { return serving < n } }

// Limiter is a front end that refuses the requests that are over a limit.
type Limiter struct {
	Next  http.RoundTripper
	Limit Limit
	// Status and RetryAfter, which may be empty, make up a refusal, and it takes Latency to arrive.
	Status     int
	RetryAfter string
	Latency    time.Duration
	// Refused counts the refusals.
	Refused atomic.Int64

	mu      sync.Mutex
	serving int
}

// RoundTrip implements [http.RoundTripper].
func (l *Limiter) RoundTrip(req *http.Request) (*http.Response, error) {
	if l.enter() {
		defer l.leave()
		return l.Next.RoundTrip(req)
	}
	l.Refused.Add(1)
	time.Sleep(l.Latency)
	w := httptest.NewRecorder()
	if l.RetryAfter != "" {
		w.Header().Set("Retry-After", l.RetryAfter)
	}
	w.WriteHeader(l.Status)
	return w.Result(), nil
}

func (l *Limiter) enter() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	allowed := l.Limit(l.serving)
	if allowed {
		l.serving++
	}
	return allowed
}

func (l *Limiter) leave() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.serving--
}
