package async

import (
	"context"
	"errors"
	"sync"
	"time"
)

// ErrUnshared is what the callers who joined a job get after it has called [Unshare].
var ErrUnshared = errors.New("the shared job is no longer shared")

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
	// ShouldStartOver, if set, reports whether a job has failed in a way that more tries might mend. Callers who
	// missed some of its tries (see [RecordFailedTry]) then share the next job too, so each gets as many as it would alone.
	ShouldStartOver func(J) bool
	// IgnoreJoinersDeadlines makes [Waiters] count only the caller that started a job. Set it if jobs use that
	// caller's login, so that another's short deadline cannot cause more requests with it.
	IgnoreJoinersDeadlines bool

	mu      sync.Mutex
	flights map[K]*flight[K, J]
}

type flight[K comparable, J Job] struct {
	group   *Group[K, J]
	key     K
	job     J
	cancel  context.CancelFunc
	callers *callers
	started time.Time
	// waiting counts the callers. The group's lock guards it.
	waiting int
	// done is closed when Run has ended.
	done     chan struct{}
	panicked *Panic
}

// Do joins the job that is running for key, or runs a new one, and returns whichever it was. If ctx ends
// first, Do returns its error, and the job may still be running.
//
// A job's panic is raised in the caller that started it. Those who joined it run their own.
func (g *Group[K, J]) Do(ctx context.Context, key K, newJob func() J) (J, error) {
	arrived := time.Now()
	first, err := g.share(ctx, key, newJob)
	missedATry := err == nil && first.callers.hadFailedBefore(arrived)
	if !missedATry || g.ShouldStartOver == nil || !g.ShouldStartOver(first.job) {
		return first.job, err
	}
	second, err := g.share(ctx, key, newJob)
	if err != nil {
		return first.job, err // Its failure may explain why the time ran out.
	}
	return second.job, nil
}

func (g *Group[K, J]) share(ctx context.Context, key K, newJob func() J) (*flight[K, J], error) {
	for ctx.Err() == nil {
		f, isStarter := g.join(ctx, key, newJob)
		switch err := f.wait(ctx, isStarter); {
		case err != nil || f.panicked == nil:
			return f, err
		case isStarter:
			f.panicked.Raise()
		}
	}
	return &flight[K, J]{job: newJob()}, ctx.Err()
}

// WaitOrDetach waits up to limit, or the [TimeToSpare], for the job that is running for key, and then leaves it to
// those who have joined it. A Do after that shares only a job that began after WaitOrDetach was called.
func (g *Group[K, J]) WaitOrDetach(ctx context.Context, key K, limit time.Duration) {
	g.mu.Lock()
	f := g.flights[key]
	g.mu.Unlock()
	if f == nil {
		return
	}
	select {
	case <-f.done:
	case <-ctx.Done():
	case <-After(min(limit, TimeToSpare(ctx))):
		g.mu.Lock()
		defer g.mu.Unlock()
		f.closeToNewCallers()
	}
}

func (g *Group[K, J]) join(ctx context.Context, key K, newJob func() J) (f *flight[K, J], isStarter bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	f = g.flights[key]
	if f != nil && !f.isTooOld() && f.callers.admit(ctx) {
		f.waiting++
		return f, false
	}
	f = &flight[K, J]{group: g, key: key, job: newJob(), started: time.Now(), waiting: 1, done: make(chan struct{})}
	f.callers = &callers{all: []caller{{ctx, f.started}}, unshared: make(chan struct{}), ignoreJoinersDeadlines: g.IgnoreJoinersDeadlines}
	ctx, f.cancel = context.WithCancel(context.WithValue(context.WithoutCancel(ctx), callersKey{}, f.callers)) //nolint:gosec // The last caller to leave cancels it.
	if g.flights == nil {
		g.flights = map[K]*flight[K, J]{}
	}
	g.flights[key] = f
	go f.run(ctx)
	return f, true
}

func (f *flight[K, J]) run(ctx context.Context) {
	defer func() {
		f.group.mu.Lock()
		defer f.group.mu.Unlock()
		f.closeToNewCallers()
		close(f.done)
	}()
	f.panicked = Catch(func() { f.job.Run(ctx) })
}

func (f *flight[K, J]) wait(ctx context.Context, isStarter bool) error {
	defer f.leave()
	unshared := f.callers.unshared
	if isStarter {
		unshared = nil
	}
	select {
	case <-f.done:
	case <-unshared:
	case <-ctx.Done():
		return ctx.Err()
	}
	if !isStarter && f.callers.isUnshared() {
		return ErrUnshared
	}
	return nil
}

func (f *flight[K, J]) leave() {
	f.group.mu.Lock()
	defer f.group.mu.Unlock()
	f.waiting--
	if f.waiting == 0 {
		f.closeToNewCallers()
		f.cancel()
	}
}

func (f *flight[K, J]) isTooOld() bool {
	return f.group.MaxAge > 0 && time.Since(f.started) >= f.group.MaxAge
}

func (f *flight[K, J]) closeToNewCallers() {
	if f.group.flights[f.key] == f {
		delete(f.group.flights, f.key)
	}
}
