package async

import (
	"context"
	"errors"
	"time"
)

// errInAHurry says that a caller has too little time for a job's backoff.
var errInAHurry = errors.New("the shared job backs off for too long")

// BackOff waits until due, and returns false if ctx ends first. In a job, all callers wait until optionalFrom.
// Those who would lose over half of their time by waiting on until due then leave, and share a new job. Keep that
// optional wait under half of the [TimeLeft], or every caller will leave.
func BackOff(ctx context.Context, optionalFrom, due time.Time) bool {
	if !sleepUntil(ctx, optionalFrom) {
		return false
	}
	if c, inJob := ctx.Value(callersKey{}).(*callers); inJob {
		c.beginOptionalWait(due)
	}
	return sleepUntil(ctx, due)
}

func sleepUntil(ctx context.Context, end time.Time) bool {
	select {
	case <-After(time.Until(end)):
		return true
	case <-ctx.Done():
		return false
	}
}

func (c *callers) beginOptionalWait(end time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.nextWait)
	c.optionalWaitEnds, c.nextWait = end, make(chan struct{})
}

// optionalWaitLeft also returns a channel that is closed when the job begins another.
func (c *callers) optionalWaitLeft() (left time.Duration, next <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Until(c.optionalWaitEnds), c.nextWait
}
