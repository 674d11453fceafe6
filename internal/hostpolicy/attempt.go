package hostpolicy

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/releasemeta/releasemeta/internal/failure"
)

// attempt is the asking of one place.
type attempt struct {
	place     int
	visit     *visit
	cancel    context.CancelFunc
	lastHeard atomic.Int64 // Since visit.started.
	silent    bool
}

type result[T any] struct {
	attempt *attempt
	value   T
	failure *failure.Error
	// remembered says that the host was found dead while the attempt awaited its turn.
	remembered bool
	// holdsSlot lasts until the result is recorded, so that the next in line sees what it showed.
	holdsSlot bool
}

func (res result[T]) freeSlot() {
	if res.holdsSlot {
		<-res.attempt.visit.host.slots
	}
}

// run is an attempt's goroutine. It holds one of the host's slots until Ask returns, which for a
// layer is when its headers arrive: an open reader holds none, and so starves nobody.
func (t *Task[T]) run(ctx context.Context, a *attempt, insist bool) result[T] {
	h := a.visit.host
	if !insist {
		h.awaitProbe(ctx)
	}
	select {
	case h.slots <- struct{}{}:
	case <-ctx.Done():
		return result[T]{attempt: a, failure: failure.Of(ctx.Err())}
	}
	res := result[T]{attempt: a, holdsSlot: true}
	if cause := h.deadOf(); cause != nil && !insist {
		res.failure, res.remembered = cause, true
		return res
	}
	var err error
	if res.value, err = t.Ask(ctx, a.place, func() { a.lastHeard.Store(int64(time.Since(a.visit.started))) }); err != nil {
		res.failure = failure.Of(err)
	}
	return res
}

func (a *attempt) silentFor() time.Duration {
	return time.Since(a.visit.started) - time.Duration(a.lastHeard.Load())
}
