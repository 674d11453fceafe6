package hostpolicy

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/releasemeta/releasemeta/internal/failure"
	"github.com/releasemeta/releasemeta/metadata"
)

const (
	firstBackoff = 200 * time.Millisecond
	maxBackoff   = 3200 * time.Millisecond
)

// Outcome is how a round ended. Callers who share one must not change it.
type Outcome[T any] struct {
	Succeeded bool
	// Value came from Place. Release ends the context that it was fetched under.
	Value   T
	Place   int
	Release func()
	// Failures has each place's latest failure, or nil.
	Failures []*failure.Error

	tries int
	// passedOver lists the places that repeated a remembered cause.
	passedOver []int
	// retry lists the places that are worth another try at retryAt. Callers who shared this round
	// wake together, and so share the next.
	retry   []int
	retryAt time.Time
}

// WithoutRetry returns the outcome as a final one.
func (o Outcome[T]) WithoutRetry() Outcome[T] {
	o.retry = nil
	return o
}

// Deciding returns the failures that a verdict rests on. A source that gave no answer is left out
// if there were mirrors: in an air gap it would mask every real cause.
func Deciding(places []Place, failures []*failure.Error) []*failure.Error {
	var deciding []*failure.Error
	for place, f := range failures {
		if decides(places, failures, place) {
			deciding = append(deciding, f)
		}
	}
	return deciding
}

func decides(places []Place, failures []*failure.Error, place int) bool {
	f := failures[place]
	if f == nil || places[place].Mirror || places[place].Proven || f.Contact == failure.Answered || errors.Is(f, metadata.ErrInvalidPullSecret) {
		return f != nil
	}
	for other := range places {
		if places[other].Mirror && failures[other] != nil {
			return false
		}
	}
	return true
}

func (r *round[T]) planRetry() {
	o, settings := &r.outcome, &r.policy.settings
	if o.tries >= settings.Tries {
		return
	}
	backoff := min(firstBackoff<<min(o.tries-1, 8), maxBackoff)
	backoff = backoff/2 + rand.N(backoff/2)
	var waits []time.Duration
	for _, place := range r.task.Order {
		f := o.Failures[place]
		if f == nil || !f.Passing || f.RetryAfter > settings.MaxRetryAfter || slices.Contains(o.passedOver, place) {
			continue
		}
		if decides(r.task.Places, o.Failures, place) || f.Contact == failure.Dropped {
			o.retry, waits = append(o.retry, place), append(waits, max(backoff, f.RetryAfter))
		}
	}
	// One place's Retry-After holds up no other, but the last try must be one for them all.
	if isLast := o.tries+1 == settings.Tries; len(waits) > 0 && isLast {
		o.retryAt = time.Now().Add(slices.Max(waits))
	} else if len(waits) > 0 {
		o.retryAt = time.Now().Add(slices.Min(waits))
	}
}

// Retry calls round until it succeeds or leaves nothing worth another try. It is separate from
// [Round] so that callers can share a round and still each do their own waiting. A wait that would
// end after ctx's deadline is not begun. The error is that of ctx.
func Retry[T any](ctx context.Context, p *Policy, round func(previous Outcome[T]) (Outcome[T], error)) (Outcome[T], error) {
	var outcome Outcome[T]
	// Counted here too, since a caller may keep joining the first rounds of others.
	for try := 1; ; try++ {
		var err error
		if outcome, err = round(outcome); err != nil || len(outcome.retry) == 0 || try >= p.settings.Tries {
			return outcome, err
		}
		if deadline, ok := ctx.Deadline(); ok && !outcome.retryAt.Before(deadline) {
			return outcome, nil
		}
		select {
		case <-time.After(time.Until(outcome.retryAt)):
		case <-ctx.Done():
			return outcome, ctx.Err()
		}
	}
}
