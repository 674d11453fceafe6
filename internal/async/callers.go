package async

import (
	"context"
	"math"
	"sync"
	"time"
)

// callers is what a job can learn of those who wait for it, through the context that Run is given.
type callers struct {
	// unshared is closed when the job is its starter's alone.
	unshared chan struct{}

	mu sync.Mutex
	// contexts are kept, and not their deadlines, since a caller may be a job whose own callers change.
	contexts []context.Context
	// optionalWaitEnds is when the job's latest [BackOff] is over. nextWait is closed when another optional wait begins.
	optionalWaitEnds time.Time
	nextWait         chan struct{}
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
	for _, caller := range c.contexts {
		left = max(left, TimeLeft(caller))
	}
	return left
}

// TimeToSpare returns how long the work under ctx can afford to wait for another's, only to save a request.
// That is a twentieth of its time, so that a call that would have succeeded without the wait nearly always still does.
func TimeToSpare(ctx context.Context) time.Duration { return TimeLeft(ctx) / 20 }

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

func (c *callers) add(ctx context.Context) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.contexts = append(c.contexts, ctx)
}
