package async

import (
	"context"
	"slices"
	"time"
)

// flight is one run of a job.
type flight[K comparable, J Job] struct {
	group   *Group[K, J]
	key     K
	job     J
	cancel  context.CancelCauseFunc
	callers *callers
	started time.Time
	// waiting counts the callers. The group's lock guards it.
	waiting int
	// done is closed once endedBy is set: to this flight when Run has ended, or to another that has answered for it.
	done    chan struct{}
	endedBy *flight[K, J]
	endedAt time.Time
	// panicked and outcome say how Run has ended.
	panicked *Panic
	outcome  Outcome
}

func (g *Group[K, J]) start(starter caller, key K, job J) *flight[K, J] {
	f := &flight[K, J]{group: g, key: key, job: job, started: time.Now(), waiting: 1, done: make(chan struct{})}
	f.callers = &callers{all: []caller{starter}, progressed: f.started, released: make(chan struct{}), ignoreJoinersDeadlines: g.IgnoreJoinersDeadlines}
	ctx := context.WithValue(context.WithoutCancel(starter.ctx), callersKey{}, f.callers)
	ctx, f.cancel = context.WithCancelCause(ctx) // The last caller to leave cancels it.
	go f.run(ctx)
	return f
}

func (f *flight[K, J]) run(ctx context.Context) {
	defer f.finish()
	f.panicked = Catch(func() {
		f.job.Run(ctx)
		if f.group.OutcomeOf != nil {
			f.outcome = f.group.OutcomeOf(f.job)
		}
	})
}

// finish gives the job's outcome to its callers and, if it holds for them, to those of the key's other jobs.
func (f *flight[K, J]) finish() {
	f.group.mu.Lock()
	defer f.group.mu.Unlock()
	// A detached job is too old for the callers who have come since, or has been cancelled.
	wasDetached := !slices.Contains(f.group.flights[f.key], f)
	f.end(f)
	isUnshared := f.callers.releaseErr != nil // Once the flight has ended, nothing writes this.
	switch {
	case wasDetached, isUnshared:
	case f.outcome == AnswersAll:
		for _, other := range slices.Clone(f.group.flights[f.key]) {
			other.cancel(ErrSuperseded)
			other.end(f)
		}
	case f.hasFailed() && f.isTooOld():
		// The jobs that began while this one was stuck are likely to be stuck too, so new callers must not wait for them.
		delete(f.group.flights, f.key)
	}
}

func (f *flight[K, J]) hasFailed() bool { return f.outcome == Failed || f.outcome == WorthRepeating }

// end gives the flight's callers some flight's outcome. Only the first call counts. It needs the group's lock.
func (f *flight[K, J]) end(by *flight[K, J]) {
	if f.endedBy == nil {
		f.endedBy, f.endedAt = by, time.Now()
		f.detach()
		f.callers.release(nil)
		close(f.done)
	}
}

// detach leaves the flight to the callers that it has. It needs the group's lock.
func (f *flight[K, J]) detach() {
	flights := f.group.flights
	flights[f.key] = slices.DeleteFunc(flights[f.key], func(other *flight[K, J]) bool { return other == f })
	if len(flights[f.key]) == 0 {
		delete(flights, f.key)
	}
}

func (f *flight[K, J]) isTooOld() bool {
	return f.group.MaxAge > 0 && time.Since(f.started) >= f.group.MaxAge
}
