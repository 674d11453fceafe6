package registryclient_test

import (
	"net/http"
	"slices"
	"sync"
	"time"
)

// workerPool is a server with a fixed number of workers, and a queue before them. Like a real one, it does the
// work for a request whose client has given up.
type workerPool struct {
	next http.RoundTripper
	each time.Duration

	mu sync.Mutex
	// freeAt has when each worker will have finished all that it has been given.
	freeAt []time.Time
}

// newWorkerPool returns n workers that take some time for each request, and then answer it from next.
func newWorkerPool(n int, each time.Duration, next http.RoundTripper) *workerPool {
	return &workerPool{next: next, each: each, freeAt: make([]time.Time, n)}
}

// Stall keeps every worker from starting another request for a time.
func (w *workerPool) Stall(length time.Duration) {
	for range w.freeAt {
		w.occupy(length)
	}
}

// occupy gives work to the worker that is free first, and returns when it will be done.
func (w *workerPool) occupy(length time.Duration) time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	slices.SortFunc(w.freeAt, time.Time.Compare)
	w.freeAt[0] = time.Now().Add(max(time.Until(w.freeAt[0]), 0) + length)
	return w.freeAt[0]
}

// RoundTrip implements [http.RoundTripper].
func (w *workerPool) RoundTrip(req *http.Request) (*http.Response, error) {
	work := w.each
	if req.URL.Path == "/v2/" {
		work /= 100 // It waits in the queue as others do, but needs neither the database nor the storage.
	}
	select {
	case <-time.After(time.Until(w.occupy(work))):
		return w.next.RoundTrip(req)
	case <-req.Context().Done():
		return nil, req.Context().Err()
	}
}
