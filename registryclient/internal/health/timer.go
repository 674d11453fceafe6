package health

import (
	"sync/atomic"
	"time"
)

// timer is a [time.AfterFunc] that lets go of its function when it is stopped. The runtime may keep
// a stopped timer until it would have fired, and through its function all of a discarded client.
type timer struct {
	*time.Timer
	f atomic.Pointer[func()]
}

func afterFunc(delay time.Duration, f func()) *timer {
	t := &timer{}
	t.f.Store(&f)
	t.Timer = time.AfterFunc(delay, func() {
		if f := t.f.Load(); f != nil {
			(*f)()
		}
	})
	return t
}

// stop ends the timer for good.
func (t *timer) stop() {
	t.f.Store(nil)
	t.Stop()
}
