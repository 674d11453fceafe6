package async

import (
	"context"
	"sync/atomic"
	"time"
)

// These timers differ from package time's in one way: one that is already due never reaches the runtime. In a
// testing/synctest bubble the runtime fires such a timer on the thread that sets it, and under -race two of those
// at once crash the process (golang/go#78156). Users test that way, so the linter forbids the others.

// After is [time.After]. For [Forever] it sets no timer.
func After(delay time.Duration) <-chan time.Time {
	if delay == Forever {
		return nil
	}
	if delay > 0 {
		return time.After(delay)
	}
	due := make(chan time.Time, 1)
	due <- time.Now()
	return due
}

// Sleep waits for a time, and returns ctx's error if that ends first.
func Sleep(ctx context.Context, delay time.Duration) error {
	select {
	case <-After(delay):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Timer calls a function in a goroutine of its own.
type Timer struct {
	timer *time.Timer
	f     atomic.Pointer[func()]
}

// AfterFunc is [time.AfterFunc].
func AfterFunc(delay time.Duration, f func()) *Timer {
	t := &Timer{}
	t.f.Store(&f)
	t.timer = time.AfterFunc(time.Hour, t.fire)
	t.Reset(delay)
	return t
}

func (t *Timer) fire() {
	if f := t.f.Load(); f != nil {
		(*f)()
	}
}

// Reset makes the timer fire after a new delay, whether or not it has fired before.
func (t *Timer) Reset(delay time.Duration) {
	if delay > 0 {
		t.timer.Reset(delay)
		return
	}
	t.timer.Stop()
	go t.fire()
}

// Stop keeps the timer from firing until it is Reset.
func (t *Timer) Stop() { t.timer.Stop() }

// Discard stops the timer for good, and lets go of its function. The runtime may keep a stopped timer
// until it would have fired, and with it all that the function refers to.
func (t *Timer) Discard() {
	t.f.Store(nil)
	t.timer.Stop()
}
