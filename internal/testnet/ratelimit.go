package testnet

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"
)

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
