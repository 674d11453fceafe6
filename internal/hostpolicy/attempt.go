package hostpolicy

import (
	"context"

	"github.com/releasemeta/releasemeta/internal/failure"
)

// attempt is the asking of one place.
type attempt struct {
	place  int
	visit  *visit
	cancel context.CancelFunc
	silent bool
}

type result[T any] struct {
	attempt *attempt
	value   T
	failure *failure.Error
	// remembered says that the host was found dead while the attempt awaited its turn.
	remembered bool
	// slots are held until the result is recorded, so that the next in line sees what it showed.
	slots []chan struct{}
}

func (res result[T]) freeSlots() {
	for _, slot := range res.slots {
		<-slot
	}
}

// run is an attempt's goroutine. For a layer, Ask returns when the headers arrive: an open reader
// holds no slot, and so starves nobody.
func (t *Task[T]) run(ctx context.Context, a *attempt, insist bool) result[T] {
	res, h := result[T]{attempt: a}, a.visit.host
	if !insist {
		h.awaitProbe(ctx)
	}
	needed := []chan struct{}{h.slots}
	if t.Bulk {
		needed = []chan struct{}{h.bulkSlots, h.slots}
	}
	for _, slot := range needed {
		select {
		case slot <- struct{}{}:
			res.slots = append(res.slots, slot)
		case <-ctx.Done():
			res.failure = failure.Of(ctx.Err())
			return res
		}
	}
	if cause := h.deadOf(); cause != nil && !insist {
		res.failure, res.remembered = cause, true
		return res
	}
	a.visit.dequeued()
	var err error
	if res.value, err = t.Ask(ctx, a.place, a.visit.heard); err != nil {
		res.failure = failure.Of(err)
	}
	return res
}
