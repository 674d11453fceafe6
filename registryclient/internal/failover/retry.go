package failover

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/batch"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
	"github.com/releasemeta/releasemeta/registryclient/internal/health"
)

const (
	firstBackoff           = 200 * time.Millisecond
	maxBackoff             = 3200 * time.Millisecond
	backoffPerWaitingRetry = 800 * time.Millisecond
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
	// crowd counts the requests that await a retry at each registry.
	crowd *async.Gauge[address.Endpoint]
}

type retry struct {
	at           time.Time
	firstFailure *failure.Error
	// earlyTries are those among the tries that were added, at the ordinary pace, since a long wait could not be afforded.
	tries, earlyTries int
	// rateLimitedSince is when the place was found to have a rate limit, or zero.
	rateLimitedSince time.Time
}

// record plans the next try of the entrants that have just failed, in a race that began at started.
func (s *retrySchedule) record(ctx context.Context, entrants []entrant, started time.Time) {
	jitter, now := (1+rand.Float64())/2, time.Now() // One jitter for all candidates, so that they come due in their order.
	for _, f := range s.search.Failures() {
		if !slices.ContainsFunc(entrants, func(e entrant) bool { return e.candidate == f.Candidate }) {
			continue
		}
		r := s.pending[f.Candidate]
		// Each page of a list, and each step of logging in, has tries of its own.
		if r == nil || f.Err.AfterProgress || f.Err.LoginStep > r.firstFailure.LoginStep {
			r = &retry{firstFailure: f.Err}
			s.pending[f.Candidate] = r
		}
		r.tries++
		if !s.shouldRetry(f, r.tries-r.earlyTries, started) {
			delete(s.pending, f.Candidate)
			continue
		}
		backoff := time.Duration(float64(s.backoff(ctx, f, r)) * jitter)
		r.at = now.Add(max(backoff, f.Err.RetryAfter))
	}
}

// backoff returns the wait before a candidate's next try, without jitter.
func (s *retrySchedule) backoff(ctx context.Context, f Failure, r *retry) time.Duration {
	ordinary := min(firstBackoff<<min(r.tries-1, 8), maxBackoff)
	longer := s.rateLimitBackoff(ctx, f, r)
	// A list cannot afford a long wait for page after page.
	isAffordable := longer <= async.ShortestMaxPause(ctx) && !r.firstFailure.AfterProgress
	if longer <= ordinary || isAffordable || r.earlyTries == s.search.client.Tries-1 {
		return max(ordinary, longer)
	}
	// Hurrying must not use up the tries, unless that only brings a short deadline its stale answer sooner.
	if !s.search.plan.HasStale || r.firstFailure.AfterProgress {
		r.earlyTries++
	}
	return ordinary
}

func (s *retrySchedule) shouldRetry(f Failure, tries int, started time.Time) bool {
	lookupWouldRetry := tries < s.search.client.Tries && s.isWorthRetrying(f)
	switch {
	case s.search.plan.NoRetry, s.search.client.Tries == 1:
		return false
	case s.job == nil, f.Err.RetryAfter > batch.Patience, !metadata.Retryable(f.Err):
		return lookupWouldRetry
	}
	answered := f.Err.AfterProgress || f.Err.RetryAfter > 0 || errors.Is(f.Err, metadata.ErrRateLimited)
	return s.job.ShouldRetry(batch.Try{Registry: f.Candidate.Host, Started: started, Answered: answered, LookupWouldRetry: lookupWouldRetry})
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
	// Retries would crowd each other out, so each lets the earlier ones go first.
	backoff := firstBackoff + backoffPerWaitingRetry*time.Duration(s.crowd.Count(f.Candidate.Endpoint))
	if r.tries > 1 {
		backoff = max(backoff, twoQuotaPeriods)
	}
	// The limit is on all the waits together. Under a lasting overload, a second long one would only add requests.
	limit := health.ShortRetryAfter
	if s.job != nil {
		limit = twoQuotaPeriods // A check does not run out of tries, so a longer wait would only slow it.
	}
	return min(backoff, min(limit, async.MaxPause(ctx))-time.Since(r.rateLimitedSince))
}

// wait sleeps until a candidate is due, and returns all that are. It returns none if there is no try
// left, if ctx ends, or at once if the callers' deadline would come first.
func (s *retrySchedule) wait(ctx context.Context) []Candidate {
	waiting := slices.DeleteFunc(slices.Clone(s.search.plan.Candidates), func(c Candidate) bool { return s.pending[c] == nil })
	if len(waiting) == 0 {
		return nil
	}
	next := slices.MinFunc(waiting, func(a, b Candidate) int { return s.pending[a].at.Compare(s.pending[b].at) })
	wait := time.Until(s.pending[next].at)
	if ctx.Err() != nil || async.GiveUpIfTooLong(ctx, wait) {
		return nil
	}
	for _, c := range waiting {
		defer s.crowd.Track(c.Endpoint)()
	}
	defer s.job.Wait(next.Registry, s.search.FailureOf(next))()
	wasCutShort := async.Sleep(ctx, wait) != nil
	return slices.DeleteFunc(waiting, func(c Candidate) bool { return wasCutShort || time.Until(s.pending[c].at) > 0 })
}
