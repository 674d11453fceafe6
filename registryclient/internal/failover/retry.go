package failover

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/batch"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
	"github.com/releasemeta/releasemeta/registryclient/internal/health"
)

const (
	firstBackoff    = 200 * time.Millisecond
	maxBackoff      = 3200 * time.Millisecond
	earlyTryBackoff = 400 * time.Millisecond
	// Rate limits are usually counted over a second. A wait of two outlasts that, even when jitter halves it.
	twoQuotaPeriods = 2 * time.Second
)

// retrySchedule decides which candidates [Do] asks again, and when.
type retrySchedule struct {
	search *Search
	// job is nil for a look-up.
	job *batch.Job
	// pending has the candidates that may be asked again.
	pending map[Candidate]*retry
	// joined is signalled when another caller begins to share the search.
	joined chan struct{}
}

type retry struct {
	// The next try is at "at", or at earlyAt if a caller cannot wait so long. None is made before retryAfterEnds.
	at, earlyAt, retryAfterEnds, lastAsked time.Time
	// Early tries are counted apart, and anew when a caller joins. Otherwise one short deadline would use up everyone's tries.
	tries, earlyTries int
	// usedUp means that the candidate has no tries left. Until the search ends, it is still asked for callers who join.
	usedUp bool
	// rateLimitedSince is when the place was found to have a rate limit, or zero.
	rateLimitedSince time.Time
}

// record plans the next try of candidates that have all just failed, in a race that began at started.
func (s *retrySchedule) record(ctx context.Context, candidates []Candidate, started time.Time) {
	jitter, now := (1+rand.Float64())/2, time.Now() // One jitter for all candidates, so that they come due in their order.
	afterJittered := func(d time.Duration) time.Time { return now.Add(time.Duration(float64(d) * jitter)) }
	for _, f := range s.search.Failures() {
		if !slices.Contains(candidates, f.Candidate) {
			continue
		}
		if s.pending[f.Candidate] == nil || f.Err.AfterProgress {
			s.pending[f.Candidate] = &retry{}
		}
		r := s.pending[f.Candidate]
		// Only a try that was due is rescheduled, or tries made for new callers could put the others' off for ever.
		// Callers who have a stale answer are better off once the tries are used up, so for them every try counts.
		if !started.Before(r.at) || s.search.plan.HasStale {
			r.tries++
			backoff := min(firstBackoff<<min(r.tries-1, 8), maxBackoff)
			r.earlyAt, r.at = afterJittered(backoff), afterJittered(max(backoff, s.rateLimitBackoff(ctx, f, r)))
		} else if !started.Before(r.earlyAt) {
			r.earlyTries++
			r.earlyAt = afterJittered(earlyTryBackoff)
		}
		r.lastAsked, r.retryAfterEnds = started, now.Add(f.Err.RetryAfter)
		if r.usedUp = !s.shouldRetry(f, r.tries, started); r.usedUp && !s.isWorthRetrying(f) {
			delete(s.pending, f.Candidate)
		}
	}
}

func (s *retrySchedule) shouldRetry(f Failure, tries int, started time.Time) bool {
	lookupWouldRetry := tries < s.search.client.Tries && s.isWorthRetrying(f)
	switch {
	case s.search.plan.NoRetry, s.search.client.Tries == 1:
		return false
	case s.job == nil, f.Err.RetryAfter > batch.Patience, !metadata.Retryable(f.Err):
		return lookupWouldRetry
	}
	askedToWait := f.Err.RetryAfter > 0 || errors.Is(f.Err, metadata.ErrRateLimited)
	return s.job.ShouldRetry(batch.Try{Registry: f.Candidate.Host, Started: started, AskedToWait: askedToWait, LookupWouldRetry: lookupWouldRetry})
}

func (s *retrySchedule) isWorthRetrying(f Failure) bool {
	isShortLived := f.Err.Transient && !f.Err.Cached && f.Err.RetryAfter <= health.ShortRetryAfter
	// If mirrors have failed too, and the source has supplied no part of the image, a source that cannot be
	// reached is probably beyond an air gap, and gets no retry. One that dropped the connection was reached.
	return isShortLived && (s.search.decides(f) || f.Err.Contact == failure.Dropped)
}

// rateLimitBackoff returns the wait that a rate limit calls for, or none if the failure shows no rate limit.
func (s *retrySchedule) rateLimitBackoff(ctx context.Context, f Failure, r *retry) time.Duration {
	// A place that was serving others when it began to refuse has a rate limit, and is not down.
	wasServing := time.Since(s.search.client.Health.LastSuccess(f.Candidate.Endpoint, s.search.plan.Target.Kind)) < twoQuotaPeriods
	if !failure.MayBeRateLimit(f.Err.Status) || !wasServing && r.rateLimitedSince.IsZero() {
		return 0
	}
	r.rateLimitedSince = cmp.Or(r.rateLimitedSince, time.Now())
	// It doubles for each request that is waiting already, since retries would crowd each other out.
	backoff := firstBackoff << min(s.search.client.awaitingRetry.Count(f.Candidate.Endpoint), 8)
	if r.tries > 1 {
		backoff = max(backoff, twoQuotaPeriods)
	}
	// The limit is on all the waits together. Under a lasting overload, a second long one would only add requests.
	limit := health.ShortRetryAfter
	if s.job != nil {
		limit = twoQuotaPeriods // A check does not run out of tries, so a longer wait would only slow it.
	}
	return min(backoff, min(limit, maxBackoffFor(async.TimeLeft(ctx)))-time.Since(r.rateLimitedSince))
}

// maxBackoffFor leaves a caller most of its time for the work that follows.
func maxBackoffFor(timeLeft time.Duration) time.Duration { return timeLeft / 3 }

// wait sleeps until a candidate is due, and returns all that are. It returns none if there is no try
// left, if ctx ends, or at once if the callers' deadline would come first.
func (s *retrySchedule) wait(ctx context.Context) []Candidate {
	for c := range s.pending {
		defer s.search.client.awaitingRetry.Track(c.Endpoint)()
	}
	for ctx.Err() == nil && slices.ContainsFunc(s.search.plan.Candidates, s.hasTriesLeft) {
		due, wait := s.next(ctx)
		switch {
		case wait <= 0:
			return due
		case async.GiveUpIfTooLong(ctx, wait):
			return nil
		}
		endWait := s.job.Wait(due[0].Registry, s.search.FailureOf(due[0]))
		select {
		case <-async.After(wait):
		case <-ctx.Done():
		case <-s.joined:
			for _, r := range s.pending {
				r.earlyTries = 0
			}
		}
		endWait()
	}
	return nil
}

func (s *retrySchedule) hasTriesLeft(c Candidate) bool {
	return s.pending[c] != nil && !s.pending[c].usedUp
}

// next returns the candidates that are to be asked first, and how soon.
func (s *retrySchedule) next(ctx context.Context) (due []Candidate, wait time.Duration) {
	waiters, now := async.Waiters(ctx, s.joined), time.Now()
	waitFor := func(c Candidate) time.Duration {
		r, wait := s.pending[c], async.Forever
		if !r.usedUp {
			wait = r.at.Sub(now)
		}
		for _, w := range waiters {
			if !r.usedUp && r.earlyTries < s.search.client.Tries && r.at.Sub(now) > maxBackoffFor(w.Deadline.Sub(now)) {
				wait = min(wait, r.earlyAt.Sub(now))
			}
			// A caller that has had no try here gets one in time, unless it can fall back on a stale answer.
			if w.Arrived.After(r.lastAsked) && !s.search.plan.HasStale {
				wait = min(wait, r.at.Sub(now), w.Arrived.Add(maxBackoffFor(w.Deadline.Sub(w.Arrived))).Sub(now))
			}
		}
		return max(wait, r.retryAfterEnds.Sub(now))
	}
	due = slices.DeleteFunc(slices.Clone(s.search.plan.Candidates), func(c Candidate) bool { return s.pending[c] == nil })
	wait = waitFor(slices.MinFunc(due, func(a, b Candidate) int { return cmp.Compare(waitFor(a), waitFor(b)) }))
	return slices.DeleteFunc(due, func(c Candidate) bool { return waitFor(c) > max(wait, 0) }), wait
}
