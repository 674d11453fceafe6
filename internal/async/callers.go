package async

import (
	"context"
	"math"
	"sync"
	"time"
)

// callers is what a job and those who wait for it know of each other. The job finds it in the context that Run is given.
type callers struct {
	// ignoreJoinersDeadlines is the job's [Group.IgnoreJoinersDeadlines].
	ignoreJoinersDeadlines bool
	// released is closed when those who joined the job need wait no longer: it has ended, or is unshared.
	released chan struct{}

	mu sync.Mutex
	// all has the starter first.
	all []caller
	// progressed is when the job began, or last called [RecordProgress].
	progressed time.Time
	// releaseErr is [ErrUnshared] once the job has called [Unshare].
	releaseErr error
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

// MaxPause returns how long the work under ctx can afford to wait with nothing happening. That is a third of its
// [TimeLeft], which leaves most of it for what follows.
func MaxPause(ctx context.Context) time.Duration { return TimeLeft(ctx) / 3 }

// ShortestMaxPause is the shortest [MaxPause] among the callers of the job under ctx. It leaves out those who have joined
// since the job's last progress, since they can turn to another job and lose nothing.
func ShortestMaxPause(ctx context.Context) time.Duration {
	pause := Forever
	for _, waiter := range waiters(ctx, cameBeforeLastProgress) {
		pause = min(pause, MaxPause(waiter))
	}
	return pause
}

func everyCaller(*callers, caller) bool { return true }

func cameBeforeLastProgress(job *callers, c caller) bool { return !c.arrived.After(job.progressed) }

// waiters returns ctx and, in a job, the contexts of its callers who meet a condition, and of theirs.
func waiters(ctx context.Context, counts func(*callers, caller) bool) []context.Context {
	found := []context.Context{ctx}
	c, inJob := ctx.Value(callersKey{}).(*callers)
	if _, hasDeadline := ctx.Deadline(); hasDeadline || !inJob {
		return found
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	counted := c.all
	if c.ignoreJoinersDeadlines {
		counted = counted[:1]
	}
	for _, caller := range counted {
		if caller.ctx.Err() == nil && counts(c, caller) {
			found = append(found, waiters(caller.ctx, counts)...)
		}
	}
	return found
}

// TimeToSpare returns how long the work under ctx can afford to wait for another's, only to save a request.
// That is a twentieth of its time, so that a call that would have succeeded without the wait nearly always still does.
func TimeToSpare(ctx context.Context) time.Duration { return TimeLeft(ctx) / 20 }

// RecordProgress says that the job under ctx has done a part of its work, such as a page of a list, so that its callers
// go on waiting. That is progress too for the jobs that wait for it.
func RecordProgress(ctx context.Context) {
	c, inJob := ctx.Value(callersKey{}).(*callers)
	if !inJob {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.progressed) < time.Millisecond {
		return // A fast download reports too often to tell a thousand callers each time.
	}
	c.progressed = time.Now()
	for _, caller := range c.all {
		if caller.ctx.Err() == nil {
			RecordProgress(caller.ctx)
		}
	}
}

func (c *callers) lastProgress() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.progressed
}

func (c *callers) stalledFor() time.Duration { return time.Since(c.lastProgress()) }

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

// Unshare stops sharing the job that runs under ctx: only the caller that started it keeps waiting. Those who
// joined it get [ErrUnshared], and the next caller starts a new job.
func Unshare(ctx context.Context) { ctx.Value(callersKey{}).(*callers).release(ErrUnshared) }

// release ends the wait of those who joined the job. Only the first call counts.
func (c *callers) release(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	select {
	case <-c.released:
	default:
		c.releaseErr = err
		close(c.released)
	}
}

// admit adds a caller, unless the job is unshared or giving up.
func (c *callers) admit(joiner caller) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.givingUp || c.releaseErr != nil {
		return false
	}
	c.all = append(c.all, joiner)
	return true
}
