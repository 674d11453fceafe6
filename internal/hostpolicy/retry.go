package hostpolicy

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/releasemeta/releasemeta/internal/failure"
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
	if f == nil || places[place].Mirror || f.Contact == failure.Answered {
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
	wait := backoff/2 + rand.N(backoff/2)
	for _, place := range r.task.Order {
		f := o.Failures[place]
		if decides(r.task.Places, o.Failures, place) && f.Passing && f.RetryAfter <= settings.MaxRetryAfter && !slices.Contains(o.passedOver, place) {
			o.retry = append(o.retry, place)
			wait = max(wait, f.RetryAfter)
		}
	}
	o.retryAt = time.Now().Add(wait)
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
