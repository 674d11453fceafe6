package failover

import (
	"context"
	"slices"

	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/batch"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
	"github.com/releasemeta/releasemeta/registryclient/internal/health"
	"github.com/releasemeta/releasemeta/registryclient/internal/remote"
)

// race is one pass over some candidates. It asks them one at a time, and asks the next as well when
// all that are running have fallen silent. Only runRace's goroutine touches it.
type race[T any] struct {
	search    *Search
	operation Operation[T]

	queue   []entrant
	running []*runner
	results chan result[T]
	// silence is signalled when a running attempt is found silent.
	silence chan struct{}
	// endWaits tell a check that the silent attempts are no longer waited for.
	endWaits []func()
}

// entrant is a candidate that is waiting to be asked.
type entrant struct {
	candidate Candidate
	turn      health.Turn
}

// runner is a candidate that is being asked.
type runner struct {
	entrant
	attempt *health.Attempt
	cancel  context.CancelFunc
	status  health.Status
}

type result[T any] struct {
	*runner
	value    T
	err      error
	panicked *async.Panic
}

// runRace ends early if a first try fails half way through a tag list. It holds back the others, who would start again.
func runRace[T any](ctx context.Context, search *Search, operation Operation[T], entrants []entrant) (won result[T], heldBack []entrant, ok bool) {
	r := &race[T]{
		search: search, operation: operation, queue: slices.Clone(entrants),
		results: make(chan result[T]), silence: make(chan struct{}, 1),
	}
	defer r.abandonRest()
	for ctx.Err() == nil {
		if r.mayStartNext() {
			r.startNext(ctx)
		} else if r.isLost() {
			break
		}
		select {
		case res := <-r.results:
			res.panicked.Raise()
			if ctx.Err() == nil && r.receive(ctx, res) {
				return res, nil, true
			}
			isLoneFirstTry := res.turn != health.Retry && len(r.running) == 0
			if isLoneFirstTry && res.err != nil && failure.Of(res.err).CanResumeSoon() {
				return won, r.queue, false
			}
		case <-r.silence:
			r.readStatuses(ctx)
		case <-ctx.Done():
		}
	}
	return won, nil, false
}

// lineUp gives each candidate its first turn. It is a first choice only for a mirror that has another to
// stand in for it.
func lineUp(candidates []Candidate, turn health.Turn) []entrant {
	queue := make([]entrant, len(candidates))
	for i, c := range candidates {
		queue[i] = entrant{c, turn}
		hasStandIn := c.Mirror && slices.ContainsFunc(candidates, func(other Candidate) bool { return other.Mirror && other != c })
		if !hasStandIn {
			queue[i].turn = max(turn, health.AfterMirrors)
		}
	}
	return queue
}

// mayStartNext reports whether all that are running have had their chance.
func (r *race[T]) mayStartNext() bool {
	holdsBack := func(other *runner) bool { return !other.status.AllowsHedge(r.queue[0].candidate.Mirror) }
	return len(r.queue) > 0 && !slices.ContainsFunc(r.running, holdsBack)
}

// isLost reports whether there is nothing left that is worth waiting for.
func (r *race[T]) isLost() bool {
	allSilent := !slices.ContainsFunc(r.running, func(other *runner) bool { return !other.status.Silent })
	anyBackendDown := slices.ContainsFunc(r.running, func(other *runner) bool { return other.status.BackendDown })
	staleIsBetter := r.search.plan.HasStale && allSilent && anyBackendDown
	return len(r.running) == 0 || staleIsBetter
}

func (r *race[T]) startNext(ctx context.Context) {
	next, plan, client := &runner{entrant: r.queue[0]}, &r.search.plan, r.search.client
	r.queue = r.queue[1:]
	r.search.Log(ctx, "asking", next.candidate, nil)

	subject := health.Subject{Credential: plan.Credential.ID, Place: next.candidate.Place, Kind: plan.Target.Kind, Name: plan.Target.Name()}
	ctx, next.cancel = context.WithCancel(ctx)
	next.attempt = client.Health.NewAttempt(ctx, subject, next.turn, r.silence)
	r.running = append(r.running, next)
	failedBefore := next.turn == health.Retry || plan.NoRetry
	go func() {
		res := result[T]{runner: next}
		res.panicked = async.Catch(func() {
			defer next.attempt.Release()
			res.err = next.attempt.Begin()
			if res.err == nil {
				res.value, res.err = r.operation(ctx, remote.NewRepository(client.Auth, next.attempt, plan.Credential, failedBefore))
			}
			next.attempt.End(res.err)
		})
		select {
		case r.results <- res:
		case <-ctx.Done():
		}
	}()
}

// receive takes an attempt's result, and reports whether it succeeded.
func (r *race[T]) receive(ctx context.Context, res result[T]) bool {
	r.running = slices.DeleteFunc(r.running, func(other *runner) bool { return other == res.runner })
	if res.err == nil || failure.Of(res.err).IsFinalAnswer() {
		batch.From(ctx).Progress(res.candidate.Host)
	}
	if res.err == nil {
		r.search.Log(ctx, "served", res.candidate, nil)
		return true
	}
	res.cancel()
	f, later := failure.Of(res.err), res.attempt.Status().PostponedTo
	switch {
	case !f.Cached:
		r.search.Log(ctx, "failed", res.candidate, f)
	case later <= res.turn:
		r.search.Log(ctx, "skipped", res.candidate, f)
	case later == health.AfterMirrors:
		r.search.Log(ctx, "put behind the other mirrors", res.candidate, nil)
		r.queue = slices.Insert(r.queue, r.afterMirrors(), entrant{res.candidate, later})
		return false // A suspect has not failed yet.
	default:
		r.search.Log(ctx, "left as a last resort", res.candidate, f)
		r.queue = append(r.queue, entrant{res.candidate, later})
	}
	r.search.fail(res.candidate, f)
	return false
}

// afterMirrors returns the position in the queue after the last mirror that is not a last resort.
func (r *race[T]) afterMirrors() int {
	for i, e := range slices.Backward(r.queue) {
		if e.candidate.Mirror && e.turn != health.LastResort {
			return i + 1
		}
	}
	return 0
}

func (r *race[T]) readStatuses(ctx context.Context) {
	for _, other := range r.running {
		wasSilent := other.status.Silent
		other.status = other.attempt.Status()
		if other.status.Silent && !wasSilent {
			r.search.Log(ctx, "silent", other.candidate, nil)
			r.search.fail(other.candidate, failure.ErrNoAnswer)
			r.endWaits = append(r.endWaits, batch.From(ctx).Wait(other.candidate.Registry, failure.ErrNoAnswer))
		}
	}
}

// abandonRest ends the attempts that are still running. It does not wait for their goroutines, since
// a caller's own transport may be slow to notice.
func (r *race[T]) abandonRest() {
	for _, end := range r.endWaits {
		end()
	}
	for _, other := range r.running {
		other.cancel()
		other.attempt.End(nil)
	}
}
