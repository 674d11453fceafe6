package async

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// ErrUnshared is what the callers who joined a job get after it has called [Unshare].
var ErrUnshared = errors.New("the shared job is no longer shared")

var errStalled = errors.New("the shared job is making no progress")

// Job is work that keeps its results in its own fields.
type Job interface {
	// Run does the work. Its context has the values of the caller that started it. If the result
	// is cached, Run must look there first, since another job may have ended a moment ago.
	Run(context.Context)
}

// Group lets concurrent callers share one run of a job. Unlike x/sync/singleflight, each caller keeps its own
// context: one that gives up does not fail the others, and the job is cancelled when the last one gives up.
// The zero value is ready.
type Group[K comparable, J Job] struct {
	// MaxAge, if set, is how long a job takes new callers. Otherwise callers whose waits overlap could keep a
	// job that is stuck alive for ever, where a new one would succeed.
	MaxAge time.Duration
	// Failed, if set, reports whether a job has ended in a way that another run might mend. A caller that has joined a job
	// then also runs a second, if the first makes no progress for the caller's [Patience], or fails after a head start.
	// Callers share that one too, and none starts more than one job.
	Failed func(J) bool
	// IgnoreJoinersDeadlines makes [Patience] count only the caller that started a job. Set it if jobs use that
	// caller's login, so that another's short deadline cannot hurry it through its tries.
	IgnoreJoinersDeadlines bool

	mu sync.Mutex
	// flights has the jobs that take new callers.
	flights map[K][]*flight[K, J]
}

// Do joins a job that is running for key, or runs a new one, and returns whichever it was. If ctx ends
// first, Do returns its error, and the job may still be running.
//
// A job's panic is raised in the caller that started it. Those who joined it run their own.
func (g *Group[K, J]) Do(ctx context.Context, key K, newJob func() J) (J, error) {
	for ctx.Err() == nil {
		switch s, err := g.share(caller{ctx, time.Now()}, key, newJob); {
		case err != nil || s.panicked == nil:
			return s.job, err
		case s.isStarter:
			s.panicked.Raise()
		}
	}
	return newJob(), ctx.Err()
}

func (g *Group[K, J]) share(c caller, key K, newJob func() J) (seat[K, J], error) {
	first := g.join(c, key, newJob, func(*flight[K, J]) bool { return true })
	defer first.leave()
	if first.isStarter || g.Failed == nil {
		return first, first.wait(c.ctx)
	}
	err := first.waitUnlessStalled(c.ctx)
	if needsSecond := errors.Is(err, errStalled) || err == nil && first.failedWithout(c); !needsSecond {
		return first, err
	}

	// A job that has begun since the caller arrived is as good as its own.
	second := g.join(c, key, newJob, func(f *flight[K, J]) bool { return f != first.flight && !f.started.Before(c.arrived) })
	defer second.leave()
	return waitForEither(c, first, second)
}

// waitForEither returns whichever job settles the caller's question first. If both fail, that is the second.
func waitForEither[K comparable, J Job](c caller, first, second seat[K, J]) (seat[K, J], error) {
	select {
	case <-first.ended():
		if first.hasResult() && !first.failedWithout(c) {
			return first, nil
		}
		if err := second.wait(c.ctx); c.ctx.Err() == nil {
			return second, err
		}
	case <-second.ended():
		if !second.hasFailed() {
			return second, second.err()
		}
		if first.wait(c.ctx) == nil && first.hasResult() && !first.hasFailed() {
			return first, nil
		}
		return second, c.ctx.Err()
	case <-c.ctx.Done():
	}
	return first, c.ctx.Err() // It has run for longer, so it is likelier to explain why the time ran out.
}

// WaitOrDetach waits up to limit, or the [TimeToSpare], for the jobs that are running for key, and then leaves them to
// those who have joined them. A Do after that shares only a job that began after WaitOrDetach was called.
func (g *Group[K, J]) WaitOrDetach(ctx context.Context, key K, limit time.Duration) {
	g.mu.Lock()
	running := slices.Clone(g.flights[key])
	g.mu.Unlock()
	until := time.Now().Add(min(limit, TimeToSpare(ctx)))
	for _, f := range running {
		select {
		case <-f.done:
		case <-ctx.Done():
		case <-After(time.Until(until)):
			g.mu.Lock()
			f.closeToNewCallers()
			g.mu.Unlock()
		}
	}
}

// join seats a caller in the suitable job that has made progress most lately, or else in a new one.
func (g *Group[K, J]) join(c caller, key K, newJob func() J, isSuitable func(*flight[K, J]) bool) seat[K, J] {
	g.mu.Lock()
	defer g.mu.Unlock()
	slices.SortFunc(g.flights[key], func(a, b *flight[K, J]) int { return b.callers.lastProgress().Compare(a.callers.lastProgress()) })
	for _, f := range g.flights[key] {
		if isSuitable(f) && !f.isTooOld() && f.callers.admit(c) {
			f.waiting++
			return seat[K, J]{flight: f}
		}
	}
	f := g.start(c, key, newJob())
	if g.flights == nil {
		g.flights = map[K][]*flight[K, J]{}
	}
	g.flights[key] = append(g.flights[key], f)
	return seat[K, J]{flight: f, isStarter: true}
}
