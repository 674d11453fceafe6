package async

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"
)

// ErrUnshared is what the callers who joined a job get after it has called [Unshare].
var ErrUnshared = errors.New("the shared job is no longer shared")

// ErrSuperseded is the cause with which a job is cancelled when another has answered its callers.
var ErrSuperseded = fmt.Errorf("another job has answered: %w", context.Canceled)

// Job is work that keeps its results in its own fields.
type Job interface {
	// Run does the work. Its context has the values of the caller that started it. If the result
	// is cached, Run must look there first, since another job may have ended a moment ago.
	// Another job's answer may cancel its context, so Run must conclude nothing from a request that was cut short.
	Run(context.Context)
}

// Outcome is what the end of one job means to callers, where several may be running for a key.
type Outcome int

const (
	// AnswersItsCallers leaves the other jobs running.
	AnswersItsCallers Outcome = iota
	// AnswersAll ends the other jobs too, and their callers get this one.
	AnswersAll
	// Failed lets a caller go on waiting for an earlier job that it has joined.
	Failed
	// WorthRepeating is Failed, and also sends the callers who came late on to another job.
	WorthRepeating
)

// Group lets concurrent callers share one run of a job. Unlike x/sync/singleflight, each caller keeps its own
// context: one that gives up does not fail the others, and the job is cancelled when the last one gives up.
// The zero value is ready.
type Group[K comparable, J Job] struct {
	// MaxAge, if set, is how long a job takes new callers. Otherwise callers whose waits overlap could keep a
	// job that is stuck alive for ever, where a new one would succeed.
	MaxAge time.Duration
	// OutcomeOf judges a job that has ended. If it is set, a caller whose job is another's, and makes no progress for
	// the caller's [ShortestMaxPause], joins or starts a later one as well. No caller starts more than one.
	OutcomeOf func(J) Outcome
	// IgnoreJoinersDeadlines makes [ShortestMaxPause] count only the caller that started a job. Set it if jobs use that
	// caller's login, so that another's short deadline cannot hurry it through its tries.
	IgnoreJoinersDeadlines bool

	mu sync.Mutex
	// flights has the jobs that are running and have not been detached, oldest first.
	flights map[K][]*flight[K, J]
}

// Do joins a job that is running for key, or runs a new one, and returns the job that has answered. If ctx ends
// first, Do returns its error, and the job may still be running.
//
// A job's panic is raised in the caller that started it. Those who joined it run their own.
func (g *Group[K, J]) Do(ctx context.Context, key K, newJob func() J) (J, error) {
	for ctx.Err() == nil {
		switch s, err := g.share(caller{ctx, time.Now()}, key, newJob); {
		case err != nil:
			return s.job, err
		case s.endedBy.panicked == nil:
			return s.endedBy.job, nil
		case s.isStarter:
			s.panicked.Raise()
		}
	}
	return newJob(), ctx.Err()
}

// share always takes a seat in the oldest job. That keeps it alive, so work that is too slow for any one caller gets done.
func (g *Group[K, J]) share(c caller, key K, newJob func() J) (seat[K, J], error) {
	first := g.join(c, key, newJob, slices.All, func(*flight[K, J]) bool { return true })
	defer first.leave()
	if first.isStarter || g.OutcomeOf == nil {
		return first, first.wait(c.ctx)
	}
	return g.waitAsJoiner(c, first, newJob)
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
			f.detach()
			g.mu.Unlock()
		}
	}
}

// join seats a caller in the first suitable job in some order, or else in a new one.
func (g *Group[K, J]) join(
	c caller, key K, newJob func() J, inOrder func([]*flight[K, J]) iter.Seq2[int, *flight[K, J]], isSuitable func(*flight[K, J]) bool,
) seat[K, J] {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, f := range inOrder(g.flights[key]) {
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
