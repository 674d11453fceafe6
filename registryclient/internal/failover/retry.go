package failover

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/batch"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
	"github.com/releasemeta/releasemeta/registryclient/internal/health"
)

const (
	firstBackoff = 200 * time.Millisecond
	maxBackoff   = 3200 * time.Millisecond
)

// retrySchedule decides which candidates [Do] asks again, and when.
type retrySchedule struct {
	search *Search
	// job is nil for a look-up.
	job     *batch.Job
	byPlace map[Candidate]retryState
}

type retryState struct {
	tries int
	// due is when it is next asked, or zero for never.
	due time.Time
}

// record plans the next try of candidates that have all just failed, in a race that began at started.
func (s *retrySchedule) record(ctx context.Context, candidates []Candidate, started time.Time) {
	jitter, now := rand.Float64(), time.Now() // One jitter for all candidates, so that they come due in their order.
	for _, c := range candidates {
		state, f := retryState{tries: s.byPlace[c].tries + 1}, s.search.FailureOf(c)
		if f != nil && f.AfterProgress {
			state.tries = 1
		}
		if f != nil && s.shouldRetry(Failure{c, f}, state.tries, started) {
			state.due = now.Add(max(f.RetryAfter, time.Duration(float64(s.backoff(ctx, c, f, state.tries))*(1+jitter)/2)))
		}
		s.byPlace[c] = state
	}
}

func (s *retrySchedule) shouldRetry(f Failure, tries int, started time.Time) bool {
	limit := s.search.client.Tries
	lookupWouldRetry := tries < limit && s.isWorthRetrying(f)
	switch {
	case s.search.plan.NoRetry, limit == 1:
		return false
	case s.job == nil, f.Err.RetryAfter > batch.Patience, !metadata.Retryable(f.Err):
		return lookupWouldRetry
	}
	askedToWait := f.Err.RetryAfter > 0 || errors.Is(f.Err, metadata.ErrRateLimited)
	return s.job.ShouldRetry(batch.Try{Registry: f.Candidate.Host, Started: started, AskedToWait: askedToWait, LookupWouldRetry: lookupWouldRetry})
}

func (s *retrySchedule) isWorthRetrying(f Failure) bool {
	if !f.Err.Transient || f.Err.Cached || f.Err.RetryAfter > health.ShortRetryAfter {
		return false
	}
	// If mirrors have failed too, and the source has supplied no part of the image, a source that cannot be
	// reached is probably beyond an air gap, and gets no retry. One that dropped the connection was reached.
	return s.search.decides(f) || f.Err.Contact == failure.Dropped
}

func (s *retrySchedule) backoff(ctx context.Context, c Candidate, f *failure.Error, tries int) time.Duration {
	backoff := min(firstBackoff<<min(tries-1, 8), maxBackoff)
	isServing, waiting := s.search.client.Health.Congestion(c.Endpoint, s.search.plan.Target.Kind)
	if !isServing || !failure.MayBeRateLimit(f.Status) {
		return backoff
	}
	// The quota is used up. Retries would crowd each other out, so the wait doubles for each that is waiting already.
	forQuota := min(firstBackoff<<min(waiting, 8), health.ShortRetryAfter)
	if tries > 1 {
		forQuota = max(forQuota, 2*health.QuotaPeriod) // Even with jitter, the next try falls in a new period.
	}
	if s.job != nil {
		forQuota = min(forQuota, 2*health.QuotaPeriod) // A check has tries enough.
	}
	return max(backoff, min(forQuota, async.LeastTimeLeft(ctx)/3))
}

// wait sleeps until a candidate is due, and returns all that are. It returns none if there is no try
// left, if ctx ends, or at once if the callers' deadline would come first.
func (s *retrySchedule) wait(ctx context.Context) (due []Candidate) {
	var next time.Time
	for _, state := range s.byPlace {
		if !state.due.IsZero() && (next.IsZero() || state.due.Before(next)) {
			next = state.due
		}
	}
	if next.IsZero() || time.Until(next) >= async.TimeLeft(ctx) {
		return nil
	}
	for _, c := range s.search.plan.Candidates {
		if s.byPlace[c].due.Equal(next) {
			due = append(due, c)
			defer s.search.client.Health.CountWaiting(c.Endpoint, s.search.plan.Target.Kind)()
		}
	}
	defer s.job.Wait(due[0].Registry, s.search.FailureOf(due[0]))()
	if async.Sleep(ctx, time.Until(next)) != nil {
		return nil
	}
	return due
}
