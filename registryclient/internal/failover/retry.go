package failover

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/batch"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
	"github.com/releasemeta/releasemeta/registryclient/internal/health"
	"github.com/releasemeta/releasemeta/registryclient/internal/remote"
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
	// planned has the entrants that are to be asked again.
	planned []*entrant
	// seed gives all candidates the same jitter, so that they come due in their order.
	seed uint64
}

// retryState is one candidate's retries so far.
type retryState struct {
	group retryGroup
	due   time.Time
	// waited is the sum of the waits before its retries.
	waited time.Duration
	// letsNextStart says that the places after it no longer wait for it.
	letsNextStart bool
	// requests has the tries of each page of a list, and each step of logging in. A plain client counts them apart too.
	requests map[remote.Step]requestTries
}

type requestTries struct {
	// extra counts the retries that were added, at the ordinary pace, since a long wait could not be afforded.
	failed, extra int
	// rateLimitedSince is zero unless the place has been found to have a rate limit.
	firstStarted, rateLimitedSince time.Time
}

// retryGroup is the requests whose retries lengthen each other's backoff. Layers are apart, since a call may read many.
type retryGroup struct {
	registry address.Endpoint
	ofLayers bool
}

// plan plans another try after an attempt's failure, if it gets one.
func (s *retrySchedule) plan(ctx context.Context, e *entrant, cause *failure.Error, anotherIsSilent bool) {
	step := e.progress.Step()
	t := e.requests[step]
	t.failed, t.firstStarted = t.failed+1, cmp.Or(t.firstStarted, e.started)
	if !s.shouldRetry(ctx, Failure{e.candidate, cause}, t, anotherIsSilent) {
		return
	}
	jitter := (1 + rand.New(rand.NewPCG(s.seed, uint64(e.waited))).Float64()) / 2 //nolint:gosec // Any number will do for a seed.
	wait := max(time.Duration(float64(s.backoff(ctx, e, cause, &t))*jitter), cause.RetryAfter)
	e.requests[step] = t
	e.turn, e.due, e.waited = health.Retry, time.Now().Add(wait), e.waited+wait
	// The next place would have to start a list again, so it waits for a few quick retries of a page.
	resumesSoon := e.progress.HasPages() && cause.Transient && e.waited < min(s.search.client.Health.HedgeDelay, async.ShortestMaxPause(ctx))
	e.letsNextStart = e.letsNextStart || !resumesSoon
	s.planned = append(s.planned, e)
}

// backoff returns the wait before a request's next try, without jitter.
func (s *retrySchedule) backoff(ctx context.Context, e *entrant, cause *failure.Error, t *requestTries) time.Duration {
	ordinary, longer := min(firstBackoff<<min(t.failed-1, 8), maxBackoff), s.rateLimitBackoff(ctx, e, cause, t)
	switch {
	case longer <= ordinary:
		return ordinary
	case longer <= s.search.client.Health.PauseBudget.Left(ctx) && !e.progress.HasPages(), // A list cannot afford it for each page.
		t.extra == s.search.client.Tries-1: // A plain client would have failed by now.
		return longer
	case !s.search.plan.HasStale || e.progress.HasPages(): // Hurrying must not use up the tries, unless that only brings a stale answer sooner.
		t.extra++
	}
	return ordinary
}

func (s *retrySchedule) shouldRetry(ctx context.Context, f Failure, t requestTries, anotherIsSilent bool) bool {
	// A place that is out of tries gets one more after a silent one has timed out, since it may be back by then.
	lookupWouldRetry := (t.failed-t.extra < s.search.client.Tries || anotherIsSilent) && s.isWorthRetrying(f)
	switch {
	case s.search.plan.NoRetry, s.search.client.Tries == 1:
		return false
	case batch.From(ctx) == nil, f.Err.RetryAfter > batch.Patience, !metadata.Retryable(f.Err):
		return lookupWouldRetry
	}
	askedToWait := f.Err.RetryAfter > 0 || errors.Is(f.Err, metadata.ErrRateLimited)
	return batch.From(ctx).ShouldRetry(batch.Try{Registry: f.Candidate.Host, Started: t.firstStarted, AskedToWait: askedToWait, LookupWouldRetry: lookupWouldRetry})
}

func (s *retrySchedule) isWorthRetrying(f Failure) bool {
	isShortLived := f.Err.Transient && !f.Err.Cached && f.Err.RetryAfter <= health.ShortRetryAfter
	// If mirrors have failed too, and the source has supplied no part of the image, a source that cannot be
	// reached is probably beyond an air gap, and gets no retry. One that dropped the connection was reached.
	return isShortLived && (s.search.decides(f) || f.Err.Contact == failure.Dropped)
}

// rateLimitBackoff returns the wait that a rate limit calls for, or none if the failure shows no rate limit.
func (s *retrySchedule) rateLimitBackoff(ctx context.Context, e *entrant, cause *failure.Error, t *requestTries) time.Duration {
	// A place that was serving others when it began to refuse has a rate limit, and is not down.
	wasServing := time.Since(s.search.client.Health.LastSuccess(e.candidate.Endpoint, s.search.plan.Target.Kind)) < twoQuotaPeriods
	if !failure.MayBeRateLimit(cause.Status) || !wasServing && t.rateLimitedSince.IsZero() {
		return 0
	}
	t.rateLimitedSince = cmp.Or(t.rateLimitedSince, time.Now())
	// Retries would crowd each other out, so each lets the earlier ones go first.
	backoff := firstBackoff + backoffPerWaitingRetry*time.Duration(s.search.client.awaitingRetry.Count(e.group))
	if t.failed > 1 {
		backoff = max(backoff, twoQuotaPeriods)
	}
	// The limit is on all the waits together. Under a lasting overload, a second long one would only add requests.
	limit := health.ShortRetryAfter
	if batch.From(ctx) != nil {
		limit = twoQuotaPeriods // A check does not run out of tries, so a longer wait would only slow it.
	}
	return min(backoff, min(limit, async.MaxPause(ctx))-time.Since(t.rateLimitedSince))
}

// sleep waits until a retry is due, or ctx ends.
func (s *retrySchedule) sleep(ctx context.Context, next *entrant) {
	for _, e := range s.planned {
		defer s.search.client.awaitingRetry.Track(e.group)()
	}
	defer s.search.client.Health.PauseBudget.Track(ctx)()
	defer batch.From(ctx).Wait(next.candidate.Registry, s.search.FailureOf(next.candidate))()
	_ = async.Sleep(ctx, time.Until(next.due)) // The race sees that ctx has ended.
}
