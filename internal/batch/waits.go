package batch

import (
	"slices"
	"sync"
)

// waits has the failures that a job's calls are waiting to pass, the oldest first.
type waits struct {
	// mu is held during a report, so that reports arrive in order.
	mu      sync.Mutex
	pending []*wait
	report  func(registry string, cause error)
}

type wait struct {
	registry string
	cause    error
}

// Wait says that a call is waiting for a registry, until it calls done. The job may be nil.
func (j *Job) Wait(registry string, cause error) (done func()) {
	if j == nil {
		return func() {}
	}
	own := &wait{registry, cause}
	j.waits.change(func(pending []*wait) []*wait { return append(pending, own) })
	return func() {
		j.waits.change(func(pending []*wait) []*wait {
			return slices.DeleteFunc(pending, func(other *wait) bool { return other == own })
		})
	}
}

// End stops the reports, since calls that were cancelled may still be ending.
func (j *Job) End() {
	w := &j.waits
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.report != nil && len(w.pending) > 0 {
		w.report("", nil)
	}
	w.report = nil
}

// change edits the list, and reports the oldest wait if that is now another.
func (w *waits) change(edit func([]*wait) []*wait) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.report == nil {
		return
	}
	before := w.oldest()
	w.pending = edit(w.pending)
	if now := w.oldest(); now != before {
		w.report(now.registry, now.cause)
	}
}

func (w *waits) oldest() wait {
	if len(w.pending) == 0 {
		return wait{}
	}
	return *w.pending[0]
}
