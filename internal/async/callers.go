package async

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"time"
)

// callers is what a job can learn of those who wait for it, through the context that Run is given.
type callers struct {
	// unshared is closed when the job is its starter's alone.
	unshared chan struct{}
	// ignoreJoinersDeadlines is the job's [Group.IgnoreJoinersDeadlines].
	ignoreJoinersDeadlines bool

	mu sync.Mutex
	// all has the starter first.
	all []caller
	// onJoin are signalled, once, when the next caller joins.
	onJoin []chan<- struct{}
	// firstFailure is when the job first called [RecordFailedTry], or zero.
	firstFailure time.Time
	// givingUp is set by [GiveUpIfTooLong].
	givingUp bool
}

type caller struct {
	// ctx is kept, and not its deadline, since a caller may be a job whose own callers change.
	ctx     context.Context
	arrived time.Time
}

type callersKey struct{}

// Forever is the time that is left where there is no deadline.
const Forever = time.Duration(math.MaxInt64)

// TimeLeft returns how long anyone will wait for the work under ctx: until its own deadline, or in a job
// the latest deadline of the job's callers. That may move later as callers join.
func TimeLeft(ctx context.Context) (left time.Duration) {
	if deadline, ok := ctx.Deadline(); ok {
		return time.Until(deadline)
	}
	c, inJob := ctx.Value(callersKey{}).(*callers)
	if !inJob {
		return Forever
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, caller := range c.all {
		left = max(left, TimeLeft(caller.ctx))
	}
	return left
}

// Waiter is a caller that is waiting for some work.
type Waiter struct {
	// Arrived is zero if the work is the caller's own, and not a job's. Deadline is [Forever] away if it has none.
	Arrived, Deadline time.Time
}

// Waiters returns those who wait for the work under ctx, directly or through other jobs. When another
// caller joins, it signals onJoin, which needs a buffer of one.
func Waiters(ctx context.Context, onJoin chan<- struct{}) (waiters []Waiter) {
	if deadline, ok := ctx.Deadline(); ok {
		return []Waiter{{Deadline: deadline}}
	}
	c, inJob := ctx.Value(callersKey{}).(*callers)
	if !inJob {
		return []Waiter{{Deadline: time.Now().Add(Forever)}}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	counted := c.all
	if c.ignoreJoinersDeadlines {
		counted = counted[:1]
	} else if !slices.Contains(c.onJoin, onJoin) {
		c.onJoin = append(c.onJoin, onJoin)
	}
	for _, caller := range counted {
		if caller.ctx.Err() != nil {
			continue
		}
		for _, w := range Waiters(caller.ctx, onJoin) {
			if caller.arrived.After(w.Arrived) {
				w.Arrived = caller.arrived
			}
			waiters = append(waiters, w)
		}
	}
	return waiters
}

// GiveUpIfTooLong reports whether a wait would outlast every caller's deadline. If so, the job and those that wait for it
// stop taking callers, since one who joined while they were ending would fail with time to spare.
func GiveUpIfTooLong(ctx context.Context, wait time.Duration) bool {
	if wait < TimeLeft(ctx) {
		return false
	}
	markGivingUp(ctx)
	return wait >= TimeLeft(ctx) // Somebody may have joined in between.
}

func markGivingUp(ctx context.Context) {
	c, inJob := ctx.Value(callersKey{}).(*callers)
	if _, hasDeadline := ctx.Deadline(); hasDeadline || !inJob {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.givingUp = true
	for _, caller := range c.all {
		markGivingUp(caller.ctx)
	}
}

// TimeToSpare returns how long the work under ctx can afford to wait for another's, only to save a request.
// That is a twentieth of its time, so that a call that would have succeeded without the wait nearly always still does.
func TimeToSpare(ctx context.Context) time.Duration { return TimeLeft(ctx) / 20 }

// RecordFailedTry records that the work under ctx has spent a try. Callers who join its job from now on have missed
// that try, and so have those who join a job that waits for this one: see [Group.ShouldStartOver].
func RecordFailedTry(ctx context.Context) {
	c, inJob := ctx.Value(callersKey{}).(*callers)
	if !inJob {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.firstFailure = cmp.Or(c.firstFailure, time.Now())
	for _, caller := range c.all {
		RecordFailedTry(caller.ctx)
	}
}

func (c *callers) hadFailedBefore(t time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.firstFailure.IsZero() && c.firstFailure.Before(t)
}

// Unshare stops sharing the job that runs under ctx: only the caller that started it keeps waiting. Those who
// joined it get [ErrUnshared], and the next caller starts a new job.
func Unshare(ctx context.Context) {
	c := ctx.Value(callersKey{}).(*callers)
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.isUnshared() {
		close(c.unshared)
	}
}

func (c *callers) isUnshared() bool {
	select {
	case <-c.unshared:
		return true
	default:
		return false
	}
}

// admit adds a caller, unless the job is unshared or giving up.
func (c *callers) admit(ctx context.Context) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.givingUp || c.isUnshared() {
		return false
	}
	c.all = append(c.all, caller{ctx, time.Now()})
	for _, watcher := range c.onJoin {
		select {
		case watcher <- struct{}{}:
		default:
		}
	}
	c.onJoin = nil
	return true
}
