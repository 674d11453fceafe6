package failover

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/batch"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
	"github.com/releasemeta/releasemeta/registryclient/internal/health"
)

const (
	firstBackoff = 200 * time.Millisecond
	maxBackoff   = 3200 * time.Millisecond
	// Rate limits are usually counted over a second. A wait of two outlasts that, even when jitter halves it.
	twoQuotaPeriods = 2 * time.Second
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
	// usuallyDue is what due would be with the usual backoff. It is set only while the place is rate-limiting.
	usuallyDue time.Time
}

// record plans the next try of candidates that have all just failed, in a race that began at started.
func (s *retrySchedule) record(ctx context.Context, candidates []Candidate, started time.Time) {
	jitter, now := (1+rand.Float64())/2, time.Now() // One jitter for all candidates, so that they come due in their order.
	for _, c := range candidates {
		state, f := retryState{tries: s.byPlace[c].tries + 1}, s.search.FailureOf(c)
		if f != nil && f.AfterProgress {
			state.tries = 1
		}
		if f != nil && s.shouldRetry(Failure{c, f}, state.tries, started) {
			after := func(d time.Duration) time.Time { return now.Add(max(f.RetryAfter, time.Duration(float64(d)*jitter))) }
			usual := min(firstBackoff<<min(state.tries-1, 8), maxBackoff)
			state.due = after(usual)
			lastServed, waiting := s.search.client.Health.Congestion(c.Endpoint, s.search.plan.Target.Kind)
			// A place that was serving others when it began to refuse has a rate limit, and is not down.
			wasServing := now.Sub(lastServed) < twoQuotaPeriods || !s.byPlace[c].usuallyDue.IsZero()
			if wasServing && failure.MayBeRateLimit(f.Status) {
				state.usuallyDue, state.due = state.due, after(max(usual, s.quotaBackoff(ctx, state.tries, waiting.Load())))
			}
		}
		s.byPlace[c] = state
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
	if !f.Err.Transient || f.Err.Cached || f.Err.RetryAfter > health.ShortRetryAfter {
		return false
	}
	// If mirrors have failed too, and the source has supplied no part of the image, a source that cannot be
	// reached is probably beyond an air gap, and gets no retry. One that dropped the connection was reached.
	return s.search.decides(f) || f.Err.Contact == failure.Dropped
}

// quotaBackoff doubles for each request that is waiting already, since retries would crowd each other out.
func (s *retrySchedule) quotaBackoff(ctx context.Context, tries int, waiting int32) time.Duration {
	backoff := min(firstBackoff<<min(waiting, 8), health.ShortRetryAfter)
	if tries > 1 {
		backoff = max(backoff, twoQuotaPeriods)
	}
	if s.job != nil {
		backoff = min(backoff, twoQuotaPeriods) // A check does not run out of tries, so a longer wait would only slow it.
	}
	return min(backoff, async.TimeLeft(ctx)/3)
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
	optionalFrom, kind := next, s.search.plan.Target.Kind
	hasProgressToLose := kind == oci.LayerKind || kind == oci.TagListKind // Callers that left would have to start again.
	for _, c := range s.search.plan.Candidates {
		if from := s.byPlace[c].usuallyDue; !from.IsZero() && from.Before(optionalFrom) && !hasProgressToLose {
			optionalFrom = from
		}
		if s.byPlace[c].due.Equal(next) {
			due = append(due, c)
			_, waiting := s.search.client.Health.Congestion(c.Endpoint, kind)
			waiting.Add(1)
			defer waiting.Add(-1)
		}
	}
	defer s.job.Wait(due[0].Registry, s.search.FailureOf(due[0]))()
	if !async.BackOff(ctx, optionalFrom, next) {
		return nil
	}
	return due
}
