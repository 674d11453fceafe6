// Package batch lets a check tell the registry client that its calls are one batch job. A look-up fails fast,
// since its caller will come back. A job does not come back, so it is patient, and it asks for things as a
// node does. The job travels in the context, which reaches the client through any provider that wraps it.
package batch

import (
	"context"
	"sync"
	"time"
)

// Patience is how long a job keeps asking a registry at which it makes no progress.
const Patience = time.Minute

// Job is what one batch job has learnt about registries, by their hosts. It is safe for concurrent use.
type Job struct {
	mu    sync.Mutex
	hosts map[string]*host

	waits waits
}

type host struct {
	// answered says that the registry is known to be there.
	answered bool
	// failingFor is how long requests have been failing since the last progress, up to countedUntil. It leaves out the
	// time in which no request was waiting for it, as when another mirror was serving.
	failingFor   time.Duration
	countedUntil time.Time
	// triesUsedUp says that a call has used up its tries here.
	triesUsedUp bool

	fallbacks Fallback
	ranges    rangeSupport
	sample    *Sample
	losses    map[Blob]Losses
}

type jobKey struct{}

// Start returns a context whose calls belong to a new job. onWait, which may be nil, is told of a failure that
// the job is waiting to pass, and is given nil when nothing waits any more. The caller must call [Job.End].
func Start(ctx context.Context, onWait func(registry string, cause error)) (context.Context, *Job) {
	job := &Job{hosts: map[string]*host{}, waits: waits{report: onWait}}
	return context.WithValue(ctx, jobKey{}, job), job
}

// From returns the job that a call belongs to, or nil.
func From(ctx context.Context) *Job {
	job, _ := ctx.Value(jobKey{}).(*Job)
	return job
}

func (j *Job) host(name string) *host {
	if j.hosts[name] == nil {
		j.hosts[name] = &host{losses: map[Blob]Losses{}}
	}
	return j.hosts[name]
}

// Answered records that a registry is there, though it has settled nothing yet. The job may be nil.
func (j *Job) Answered(registry string) {
	if j == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.host(registry).answered = true
}

// Progress records that a registry has settled a question, even if with "no", or sent more of a blob or a list.
// The job may be nil.
func (j *Job) Progress(registry string) {
	if j == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	h := j.host(registry)
	h.answered, h.failingFor, h.countedUntil = true, 0, time.Now()
}

// Try is a try that has ended in a failure that may pass.
type Try struct {
	Registry string
	// Started is when the request was first tried.
	Started time.Time
	// AskedToWait says that the registry answered with a request to come back later.
	AskedToWait bool
	// LookupWouldRetry says that a call outside a job would try again.
	LookupWouldRetry bool
}

// ShouldRetry reports whether to ask again. A registry that has answered the job is asked until the job's patience
// with it ends. One that never has gets the tries of a look-up, and then one try for each further call.
func (j *Job) ShouldRetry(failed Try) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	h := j.host(failed.Registry)
	h.answered = h.answered || failed.AskedToWait
	if !h.answered {
		h.triesUsedUp = h.triesUsedUp || !failed.LookupWouldRetry
		return !h.triesUsedUp
	}
	h.failingFor += min(time.Since(failed.Started), time.Since(h.countedUntil))
	h.countedUntil = time.Now()
	return h.failingFor < Patience
}
