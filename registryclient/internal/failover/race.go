package failover

import (
	"context"
	"slices"
	"time"

	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/batch"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
	"github.com/releasemeta/releasemeta/registryclient/internal/health"
	"github.com/releasemeta/releasemeta/registryclient/internal/remote"
)

// race is one run of [Do]. It asks the candidates one at a time, and asks the next as well when all that are running
// have fallen silent. Only Do's goroutine touches it.
type race[T any] struct {
	search    *Search
	operation Operation[T]

	// queue has the entrants that await their turn.
	queue   []*entrant
	retries retrySchedule
	running []*entrant
	results chan result[T]
	// silence is signalled when a running attempt is found silent.
	silence chan struct{}
}

// entrant is a candidate's part in a race.
type entrant struct {
	candidate Candidate
	turn      health.Turn
	progress  remote.Progress
	retryState

	// The rest is about its latest attempt.
	attempt *health.Attempt
	cancel  context.CancelFunc
	status  health.Status
	started time.Time
	// endWait tells a check that the attempt, if silent, is no longer waited for.
	endWait func()
}

type result[T any] struct {
	*entrant
	value    T
	err      error
	panicked *async.Panic
}

// lineUp gives each candidate its first turn. It is a first choice only for a mirror that has another to
// stand in for it.
func lineUp(candidates []Candidate, kind oci.Kind) []*entrant {
	queue := make([]*entrant, len(candidates))
	for i, c := range candidates {
		queue[i] = &entrant{candidate: c, turn: health.AfterMirrors}
		queue[i].group, queue[i].requests = retryGroup{c.Endpoint, kind == oci.LayerKind}, map[remote.Step]requestTries{}
		if c.Mirror && slices.ContainsFunc(candidates, func(other Candidate) bool { return other.Mirror && other != c }) {
			queue[i].turn = health.FirstChoice
		}
	}
	return queue
}

// mayStartNext reports whether all that come before the first in the queue have had their chance.
func (r *race[T]) mayStartNext() bool {
	isAwaited := func(e *entrant) bool { return !e.letsNextStart }
	holdsBack := func(e *entrant) bool { return isAwaited(e) && !e.status.AllowsHedge(r.queue[0].candidate.Mirror) }
	return len(r.queue) > 0 && !slices.ContainsFunc(r.running, holdsBack) && !slices.ContainsFunc(r.retries.planned, isAwaited)
}

// nextRetry returns the planned retry that may start first, or nil and [async.Forever].
func (r *race[T]) nextRetry(ctx context.Context) (next *entrant, wait time.Duration) {
	wait = async.Forever
	for _, e := range r.retries.planned {
		if own := max(time.Until(e.due), r.waitForOthers(ctx, e)); own < wait {
			next, wait = e, own
		}
	}
	return next, wait
}

// waitForOthers returns how long a retry waits for the running attempts. Like a hedge, it goes once they are silent.
func (r *race[T]) waitForOthers(ctx context.Context, e *entrant) time.Duration {
	holdsBack := func(other *entrant) bool { return !other.status.AllowsHedge(e.candidate.Mirror) }
	switch t := e.requests[e.progress.Step()]; {
	case len(r.running) > 0 && t.failed-t.extra >= r.search.client.Tries:
		return async.Forever // It is out of tries, and gets one more when the others have ended.
	case e.progress.HasPages(), !slices.ContainsFunc(r.running, holdsBack): // Over many pages the waits would add up.
		return 0
	}
	return r.search.client.Health.PauseBudget.Left(ctx) - time.Since(r.running[0].started)
}

// isWorthWaitingFor reports whether an attempt is running, and a stale answer is not the better hope.
func (r *race[T]) isWorthWaitingFor() bool {
	allSilent := !slices.ContainsFunc(r.running, func(other *entrant) bool { return !other.status.Silent })
	anyBackendDown := slices.ContainsFunc(r.running, func(other *entrant) bool { return other.status.BackendDown })
	staleIsBetter := r.search.plan.HasStale && allSilent && anyBackendDown
	return len(r.running) > 0 && !staleIsBetter
}

func (r *race[T]) start(ctx context.Context, e *entrant) {
	plan, client := &r.search.plan, r.search.client
	isStarting := func(other *entrant) bool { return other == e }
	r.queue, r.retries.planned = slices.DeleteFunc(r.queue, isStarting), slices.DeleteFunc(r.retries.planned, isStarting)
	r.search.Log(ctx, "asking", e.candidate, nil)

	subject := health.Subject{Credential: plan.Credential.ID, Place: e.candidate.Place, Kind: plan.Target.Kind, Name: plan.Target.Name()}
	ctx, e.cancel = context.WithCancel(ctx)
	e.attempt, e.status, e.started, e.endWait = client.Health.NewAttempt(ctx, subject, e.turn, r.silence), health.Status{}, time.Now(), func() {}
	r.running = append(r.running, e)
	failedBefore := e.turn == health.Retry || plan.NoRetry
	go func() {
		res := result[T]{entrant: e}
		res.panicked = async.Catch(func() {
			defer e.attempt.Release()
			res.err = e.attempt.Begin()
			if res.err == nil {
				res.value, res.err = r.operation(ctx, remote.NewRepository(client.Auth, e.attempt, plan.Credential, failedBefore, &e.progress))
			}
			e.attempt.End(res.err)
		})
		select {
		case r.results <- res:
		case <-ctx.Done():
		}
	}()
}

// await waits, up to a limit, for a running attempt to end or to fall silent.
func (r *race[T]) await(ctx context.Context, limit time.Duration) (res result[T], won bool) {
	if len(r.retries.planned) > 0 {
		defer r.search.client.Health.PauseBudget.Track(ctx)()
	}
	select {
	case res = <-r.results:
		res.panicked.Raise()
		return res, ctx.Err() == nil && r.receive(ctx, res)
	case <-r.silence:
		r.readStatuses(ctx)
	case <-async.After(limit):
	case <-ctx.Done():
	}
	return res, false
}

// receive takes an attempt's result, and reports whether it succeeded.
func (r *race[T]) receive(ctx context.Context, res result[T]) bool {
	r.running = slices.DeleteFunc(r.running, func(other *entrant) bool { return other == res.entrant })
	res.endWait()
	if res.err == nil || failure.Of(res.err).IsFinalAnswer() {
		batch.From(ctx).Progress(res.candidate.Host)
	}
	if res.err == nil {
		r.search.Log(ctx, "served", res.candidate, nil)
		// Quick retries have failed and a long wait has worked, so the rate limit is real.
		if t := res.requests[res.progress.Step()]; t.extra > 0 && t.failed >= r.search.client.Tries {
			r.search.client.Health.PauseBudget.RemoveLimit(ctx)
		}
		return true
	}
	res.cancel()
	f, later := failure.Of(res.err), res.attempt.Status().PostponedTo
	anotherIsSilent := slices.ContainsFunc(r.running, func(other *entrant) bool { return other.status.Silent })
	switch {
	case !f.Cached:
		r.search.fail(ctx, "failed", res.candidate, f)
		r.retries.plan(ctx, res.entrant, f, anotherIsSilent)
	case later <= res.turn:
		r.search.fail(ctx, "skipped", res.candidate, f)
		r.retries.plan(ctx, res.entrant, f, anotherIsSilent)
	case later == health.AfterMirrors: // A suspect has not failed yet.
		r.search.Log(ctx, "put behind the other mirrors", res.candidate, nil)
		res.turn, r.queue = later, slices.Insert(r.queue, r.afterMirrors(), res.entrant)
	default:
		r.search.fail(ctx, "left as a last resort", res.candidate, f)
		res.turn, r.queue = later, append(r.queue, res.entrant)
	}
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
			r.search.fail(ctx, "silent", other.candidate, failure.ErrNoAnswer)
			other.endWait = batch.From(ctx).Wait(other.candidate.Registry, failure.ErrNoAnswer)
		}
	}
}

// abandonRest ends the attempts that are still running. It does not wait for their goroutines, since
// a caller's own transport may be slow to notice.
func (r *race[T]) abandonRest() {
	for _, other := range r.running {
		other.endWait()
		other.cancel()
		other.attempt.End(nil)
	}
}
