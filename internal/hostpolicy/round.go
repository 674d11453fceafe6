package hostpolicy

import (
	"context"
	"slices"
	"time"

	"github.com/releasemeta/releasemeta/internal/failure"
	"github.com/releasemeta/releasemeta/internal/wire"
)

// Place is somewhere to ask.
type Place struct {
	wire.Place
	// Mirror is false for the source, which is asked only when no other place is being waited for.
	Mirror bool
	// Proven says that it has supplied another part of the image, so it is not beyond an air gap.
	Proven bool
}

// Task is one thing to get from any of several places.
type Task[T any] struct {
	Credential wire.CredentialID
	// Order lists the positions in Places to ask, the first first.
	Places []Place
	Order  []int
	// Ask asks one place, and calls heard whenever it shows a sign of life.
	Ask func(ctx context.Context, place int, heard func()) (T, error)
	// Bulk tasks get only a share of a host's slots, so that a blob store that hangs leaves the rest.
	Bulk bool
	// Discard, if set, frees the result of a place that answered too late.
	Discard func(T)
	// Note is told of each choice and its reason, for the log.
	Note func(ctx context.Context, choice string, place int, cause error)
}

// round is the state of one pass over a task's places. Only Round's goroutine touches it.
type round[T any] struct {
	policy  *Policy
	task    *Task[T]
	outcome Outcome[T]
	// waiting places have not been asked, and doubted ones have been put behind the other mirrors.
	waiting, doubted []int
	running          []*attempt
	results          chan result[T]
	over             chan struct{}
}

// Round asks the task's places once each, until one succeeds: all of them if previous is the zero
// value, and otherwise those that it left worth another try. publish is given the outcome so far.
func Round[T any](ctx context.Context, p *Policy, task *Task[T], previous Outcome[T], publish func(Outcome[T])) Outcome[T] {
	r := &round[T]{
		policy:  p,
		task:    task,
		outcome: Outcome[T]{Failures: make([]*failure.Error, len(task.Places)), tries: previous.tries + 1},
		waiting: slices.Clone(task.Order),
		results: make(chan result[T]),
		over:    make(chan struct{}),
	}
	if previous.tries > 0 {
		copy(r.outcome.Failures, previous.Failures)
		r.waiting, r.outcome.passedOver = slices.Clone(previous.retry), slices.Clone(previous.passedOver)
	}
	defer close(r.over)
	patience := time.NewTimer(p.settings.OvertakeAfter)
	defer patience.Stop()

	for r.advance(ctx); len(r.running) > 0; r.advance(ctx) {
		publish(r.soFar())
		patience.Reset(r.untilNextSilence())
		select {
		case res := <-r.results:
			if ctx.Err() != nil {
				r.discard(res)
			} else if r.receive(ctx, res) {
				r.stop((*visit).overtaken)
				return r.outcome
			}
		case <-patience.C:
			r.noteSilences(ctx)
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			defer r.stop((*visit).abandoned)
			return r.soFar()
		}
	}
	r.planRetry()
	return r.outcome
}

// advance starts the next place, unless one that is running still has its turn.
func (r *round[T]) advance(ctx context.Context) {
	for !slices.ContainsFunc(r.running, func(a *attempt) bool { return !a.silent }) {
		sourceIsNext := len(r.waiting) > 0 && !r.task.Places[r.waiting[0]].Mirror
		switch onlySourceLeft := sourceIsNext && len(r.waiting) == 1; {
		case len(r.doubted) > 0 && (len(r.waiting) == 0 || onlySourceLeft):
			r.start(ctx, shift(&r.doubted), false)
		case len(r.waiting) == 0, sourceIsNext && len(r.running) > 0:
			return
		default:
			r.start(ctx, shift(&r.waiting), !sourceIsNext)
		}
	}
}

func shift(queue *[]int) int {
	first := (*queue)[0]
	*queue = (*queue)[1:]
	return first
}

// start asks a place, unless what is remembered of it says otherwise.
func (r *round[T]) start(ctx context.Context, place int, mayDefer bool) {
	endpoint := r.task.Places[place].Endpoint
	if cause := r.policy.setback(setbackKey{r.task.Credential, endpoint}); cause != nil {
		r.fail(ctx, "passed over", place, cause)
		return
	}
	v, standing := r.policy.host(endpoint).arrive()
	// A retry's own failure is what made the host dead.
	insist := r.outcome.tries > 1 || v.isProbe
	if cause := v.host.deadOf(); standing == dead && cause != nil && !insist {
		r.outcome.passedOver = append(r.outcome.passedOver, place)
		r.fail(ctx, "passed over", place, cause)
		return
	}
	if standing == doubtful && mayDefer {
		r.task.Note(ctx, "put behind the other mirrors", place, nil)
		r.doubted = append(r.doubted, place)
		return
	}

	r.task.Note(ctx, "asking", place, nil)
	attemptCtx, cancel := context.WithCancel(ctx)
	a := &attempt{place: place, visit: v, cancel: cancel}
	r.running = append(r.running, a)
	go func() {
		res := r.task.run(attemptCtx, a, insist)
		select {
		case r.results <- res:
		case <-r.over:
			r.discard(res)
		}
	}()
}

// receive records an attempt's result, and reports whether it succeeded.
func (r *round[T]) receive(ctx context.Context, res result[T]) bool {
	defer res.freeSlots()
	a := res.attempt
	r.running = slices.DeleteFunc(r.running, func(other *attempt) bool { return other == a })
	if res.remembered {
		r.outcome.passedOver = append(r.outcome.passedOver, a.place)
	} else {
		a.visit.finish(res.failure)
		r.policy.noteSetback(setbackKey{r.task.Credential, r.task.Places[a.place].Endpoint}, res.failure)
	}
	if res.failure != nil {
		a.cancel()
		r.fail(ctx, "failed", a.place, res.failure)
		return false
	}
	r.task.Note(ctx, "served", a.place, nil)
	r.outcome.Succeeded, r.outcome.Value, r.outcome.Place, r.outcome.Release = true, res.value, a.place, a.cancel
	return true
}

func (r *round[T]) fail(ctx context.Context, choice string, place int, f *failure.Error) {
	r.task.Note(ctx, choice, place, f)
	r.outcome.Failures[place] = f
}

func (r *round[T]) discard(res result[T]) {
	res.freeSlots()
	if res.failure == nil && r.task.Discard != nil {
		r.task.Discard(res.value)
	}
}

func (r *round[T]) stop(end func(v *visit, wasSilent bool)) {
	for _, a := range r.running {
		a.cancel()
		end(a.visit, a.silent)
	}
}

func (r *round[T]) untilNextSilence() time.Duration {
	wait := time.Hour
	for _, a := range r.running {
		if !a.silent {
			wait = min(wait, r.policy.settings.OvertakeAfter-a.visit.silentFor())
		}
	}
	return wait
}

func (r *round[T]) noteSilences(ctx context.Context) {
	for _, a := range r.running {
		if !a.silent && a.visit.silentFor() >= r.policy.settings.OvertakeAfter {
			a.silent = true
			a.visit.silent()
			r.task.Note(ctx, "silent", a.place, nil)
		}
	}
}

// soFar is the outcome for a caller who gives up now: a silent place counts as one that timed out.
func (r *round[T]) soFar() Outcome[T] {
	outcome := r.outcome
	outcome.Failures = slices.Clone(outcome.Failures)
	for _, a := range r.running {
		if a.silent {
			outcome.Failures[a.place] = failure.ErrNoAnswer
		}
	}
	return outcome
}
