package failover

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/releasemeta/releasemeta/internal/flight"
	"github.com/releasemeta/releasemeta/internal/timer"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
)

const (
	firstBackoff = 200 * time.Millisecond
	maxBackoff   = 3200 * time.Millisecond
	// maxRetryAfter is the longest Retry-After that is waited out.
	maxRetryAfter = 5 * time.Second
	// rateLimitPeriod is what rate limits are usually counted over.
	rateLimitPeriod = time.Second
)

// retrySchedule decides which candidates [Do] asks again, and when.
type retrySchedule struct {
	search  *Search
	started time.Time
	byPlace map[Candidate]*retryState
}

type retryState struct {
	// tries counts those that have been used up, and lastTry is when the latest began.
	tries   int
	lastTry time.Time
	// due is when it is next asked, or zero for never.
	due time.Time
}

func newRetrySchedule(search *Search) retrySchedule {
	return retrySchedule{search: search, started: time.Now()}
}

// record plans the next try of candidates that have all just failed, in a race that began at started.
func (s *retrySchedule) record(candidates []Candidate, started time.Time) {
	if s.byPlace == nil {
		s.byPlace = map[Candidate]*retryState{}
	}
	jitter, now := rand.Float64(), time.Now() // One jitter for all candidates, so that they come due in their order.
	for _, c := range candidates {
		if s.byPlace[c] == nil {
			s.byPlace[c] = &retryState{lastTry: started}
		}
		state, f := s.byPlace[c], s.search.FailureOf(c)
		state.due = time.Time{}
		if f == nil || !s.worthRetrying(c, f) {
			continue
		}
		if !s.isFree(c, f, state.lastTry) {
			state.tries++
		}
		state.lastTry = started
		if state.tries < s.search.client.Tries {
			state.due = now.Add(s.delay(c, f, state.tries, jitter))
		}
	}
}

func (s *retrySchedule) worthRetrying(c Candidate, f *failure.Error) bool {
	switch {
	case s.search.plan.NoRetry, s.search.client.Tries == 1, !f.Transient, f.RetryAfter > maxRetryAfter:
		return false
	case f.Remembered:
		return f.RetryAfter > 0 // A short backoff is waited out, but an open circuit is not.
	}
	// If mirrors have failed too, and the source has supplied no part of the image, a source that cannot be
	// reached is probably beyond an air gap, and gets no retry. One that dropped the connection was reached.
	return s.search.decides(Failure{c, f}) || f.Contact == failure.Dropped
}

// isFree reports whether a try was not used up: it sent nothing, or met a rate limit that is letting
// the credential's other requests through. Free tries end after two response timeouts.
func (s *retrySchedule) isFree(c Candidate, f *failure.Error, lastTry time.Time) bool {
	monitor := s.search.client.Health
	if time.Since(s.started) >= 2*monitor.Settings().ResponseTimeout {
		return false
	}
	return f.Remembered || errors.Is(f, metadata.ErrRateLimited) && monitor.ServedSince(s.search.plan.Credential.ID, c.Endpoint, lastTry)
}

func (s *retrySchedule) delay(c Candidate, f *failure.Error, tries int, jitter float64) time.Duration {
	backoff := min(firstBackoff<<min(max(tries-1, 0), 8), maxBackoff)
	// A registry that was serving a moment ago and now answers 429 has used up its quota, and quicker
	// tries would all fall in the same period.
	if errors.Is(f, metadata.ErrRateLimited) && f.RetryAfter == 0 && time.Since(s.search.client.Health.LastServed(c.Endpoint)) < 2*rateLimitPeriod {
		backoff = max(backoff, rateLimitPeriod) * 3 / 2
	}
	return max(f.RetryAfter, time.Duration(float64(backoff)*(1+jitter)/2))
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
	if deadline, ok := flight.Deadline(ctx); next.IsZero() || ok && !next.Before(deadline) {
		return nil
	}
	select {
	case <-timer.After(time.Until(next)):
	case <-ctx.Done():
		return nil
	}
	for _, c := range s.search.plan.Candidates {
		if at := s.byPlace[c].due; !at.IsZero() && !at.After(next) {
			due = append(due, c)
		}
	}
	return due
}
