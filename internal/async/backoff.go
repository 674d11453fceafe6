package async

import (
	"cmp"
	"context"
	"errors"
	"time"
)

// errUnsuited says that a caller would do better with a new job than with the one that it joined.
var errUnsuited = errors.New("the shared job's retries do not suit this caller")

// retries is what a job tells its callers about its retries. They are sized for the caller with the most time, and
// counted from the job's start, so two kinds of caller leave for a new job: the hurried and the late.
type retries struct {
	firstBackoff time.Time
	// lingersUntil is the end of the latest wait that a caller with less time would not make.
	lingersUntil time.Time
	gaveUp       bool
}

// BackOff waits for a retry until due, and returns false if ctx ends first. In a job, every caller waits until
// soonest. Those who would lose over half of their time to the rest then share a new job. So that some caller
// stays, that rest must be under half of the [TimeLeft].
func BackOff(ctx context.Context, soonest, due time.Time) bool {
	announce(ctx, func(r *retries) { r.firstBackoff = cmp.Or(r.firstBackoff, time.Now()) })
	if !sleepUntil(ctx, soonest) {
		return false
	}
	announce(ctx, func(r *retries) { r.lingersUntil = due })
	return sleepUntil(ctx, due)
}

// GiveUp says that the job under ctx has no try left. When it ends, callers who joined it after its first [BackOff]
// share a new job.
func GiveUp(ctx context.Context) {
	announce(ctx, func(r *retries) { r.gaveUp = true })
}

func sleepUntil(ctx context.Context, end time.Time) bool {
	select {
	case <-After(time.Until(end)):
		return true
	case <-ctx.Done():
		return false
	}
}

// announce does nothing outside a job.
func announce(ctx context.Context, change func(*retries)) {
	if c, inJob := ctx.Value(callersKey{}).(*callers); inJob {
		c.mu.Lock()
		defer c.mu.Unlock()
		change(&c.retries)
		close(c.announced)
		c.announced = make(chan struct{})
	}
}

// latestRetries returns what the job has announced, and a channel that is closed when it announces more.
func (c *callers) latestRetries() (retries, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.retries, c.announced
}

// suit reports whether a caller that joined at some time does well to stay with the job.
func (r retries) suit(ctx context.Context, joined time.Time, hasEnded bool) bool {
	if hasEnded {
		return !r.gaveUp || r.firstBackoff.IsZero() || !joined.After(r.firstBackoff)
	}
	rest := time.Until(r.lingersUntil)
	return rest <= 0 || rest <= TimeLeft(ctx)/2
}

// passOn makes the retries those of a caller that is a job itself, since it waits for them.
func (r retries) passOn(ctx context.Context) {
	if !r.firstBackoff.IsZero() {
		announce(ctx, func(own *retries) { *own = retries{cmp.Or(own.firstBackoff, time.Now()), r.lingersUntil, r.gaveUp} })
	}
}
