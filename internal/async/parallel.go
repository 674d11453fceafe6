// Package async has the library's ways to run things at once: shared jobs, parallel loops and timers. Users'
// callbacks run on its goroutines, so it carries a panic back to the caller's own, where it can be recovered.
package async

import (
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// All calls functions at the same time, as [For] does.
func All(functions ...func()) { For(len(functions), len(functions), func(i int) { functions[i]() }) }

// For calls do for 0 to n-1, at most limit at a time, and waits for them all. If a call panics, no
// more are started, and For panics with the same value.
func For(n, limit int, do func(i int)) {
	var calls errgroup.Group
	var first atomic.Pointer[Panic]
	calls.SetLimit(limit)
	for i := 0; i < n && first.Load() == nil; i++ {
		calls.Go(func() error {
			first.CompareAndSwap(nil, Catch(func() { do(i) }))
			return nil
		})
	}
	_ = calls.Wait() // No call returns an error.
	first.Load().Raise()
}

// Panic is a panic that has been caught.
type Panic struct{ value any }

// Catch calls f, and returns its panic or nil.
func Catch(f func()) (caught *Panic) {
	defer func() {
		if value := recover(); value != nil {
			caught = &Panic{value}
		}
	}()
	f()
	return nil
}

// Raise panics with the original value. It does nothing if p is nil.
func (p *Panic) Raise() {
	if p != nil {
		panic(p.value)
	}
}
