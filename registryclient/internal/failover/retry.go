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
	"github.com/releasemeta/releasemeta/internal/oci"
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
	due time.Time
	// waited is the sum of the waits before its retries.
	waited time.Duration
	// lostTurn says that the places after it no longer wait for it.
	lostTurn bool
	// tries are counted for each request, as a plain client's are: a page of a list, or a step of logging in.
	tries map[remote.Step]tries
}

type tries struct {
	// early are those that were added, at the ordinary pace, since a long wait could not be afforded.
	all, early int
	// rateLimitedSince is zero unless the place has been found to have a rate limit.
	firstStarted, rateLimitedSince time.Time
}

// crowd is those who take turns at retrying. Layers are apart: a call may read many, and cannot wait behind look-ups for each.
type crowd struct {
	registry address.Endpoint
	ofLayers bool
}

func (s *retrySchedule) crowdAt(c Candidate) crowd {
	return crowd{c.Endpoint, s.search.plan.Target.Kind == oci.LayerKind}
}

// plan plans another try after an attempt's failure, if it gets one.
func (s *retrySchedule) plan(ctx context.Context, e *entrant, cause *failure.Error) {
	f, step := Failure{e.candidate, cause}, e.progress.Step()
	t := e.tries[step]
	t.all, t.firstStarted = t.all+1, cmp.Or(t.firstStarted, e.started)
	if !s.shouldRetry(ctx, f, t) {
		return
	}
	jitter := (1 + rand.New(rand.NewPCG(s.seed, uint64(e.waited))).Float64()) / 2 //nolint:gosec // Any number will do for a seed.
	wait := max(time.Duration(float64(s.backoff(ctx, f, &t, e.progress.HasPages()))*jitter), cause.RetryAfter)
	e.tries[step] = t
	e.turn, e.due, e.waited = health.Retry, time.Now().Add(wait), e.waited+wait
	// A list would start again at the next place, so it gets a head start for its retries.
	e.lostTurn = e.lostTurn || !e.progress.HasPages() || e.status.Silent || e.waited >= s.search.client.headStart(ctx)
	s.planned = append(s.planned, e)
}

// headStart is how long one place is left to answer alone: the hedge delay, if the callers can afford that.
func (c *Client) headStart(ctx context.Context) time.Duration {
	return min(c.Health.HedgeDelay, c.Health.Pauses.Left(ctx))
}

// backoff returns the wait before a request's next try, without jitter.
func (s *retrySchedule) backoff(ctx context.Context, f Failure, t *tries, isLaterPage bool) time.Duration {
	ordinary := min(firstBackoff<<min(t.all-1, 8), maxBackoff)
	longer := s.rateLimitBackoff(ctx, f, t)
	// A list cannot afford a long wait for page after page.
	isAffordable := longer <= s.search.client.Health.Pauses.Left(ctx) && !isLaterPage
	if longer <= ordinary || isAffordable || t.early == s.search.client.Tries-1 {
		return max(ordinary, longer)
	}
	// Hurrying must not use up the tries, unless that only brings a short deadline its stale answer sooner.
	if !s.search.plan.HasStale || isLaterPage {
		t.early++
	}
	return ordinary
}

func (s *retrySchedule) shouldRetry(ctx context.Context, f Failure, t tries) bool {
	lookupWouldRetry := t.all-t.early < s.search.client.Tries && s.isWorthRetrying(f)
	switch {
	case s.search.plan.NoRetry, s.search.client.Tries == 1:
		return false
	case batch.From(ctx) == nil, f.Err.RetryAfter > batch.Patience, !metadata.Retryable(f.Err):
		return lookupWouldRetry
	}
	answered := f.Err.RetryAfter > 0 || errors.Is(f.Err, metadata.ErrRateLimited)
	return batch.From(ctx).ShouldRetry(batch.Try{Registry: f.Candidate.Host, Started: t.firstStarted, IsRetry: t.all > 1, Answered: answered, LookupWouldRetry: lookupWouldRetry})
}

func (s *retrySchedule) isWorthRetrying(f Failure) bool {
	isShortLived := f.Err.Transient && !f.Err.Cached && f.Err.RetryAfter <= health.ShortRetryAfter
	// If mirrors have failed too, and the source has supplied no part of the image, a source that cannot be
	// reached is probably beyond an air gap, and gets no retry. One that dropped the connection was reached.
	return isShortLived && (s.search.decides(f) || f.Err.Contact == failure.Dropped)
}

// rateLimitBackoff returns the wait that a rate limit calls for, or none if the failure shows no rate limit.
func (s *retrySchedule) rateLimitBackoff(ctx context.Context, f Failure, t *tries) time.Duration {
	// A place that was serving others when it began to refuse has a rate limit, and is not down.
	wasServing := time.Since(s.search.client.Health.LastSuccess(f.Candidate.Endpoint, s.search.plan.Target.Kind)) < twoQuotaPeriods
	if !failure.MayBeRateLimit(f.Err.Status) || !wasServing && t.rateLimitedSince.IsZero() {
		return 0
	}
	t.rateLimitedSince = cmp.Or(t.rateLimitedSince, time.Now())
	// Retries would crowd each other out, so each lets the earlier ones go first.
	backoff := firstBackoff + backoffPerWaitingRetry*time.Duration(s.search.client.awaitingRetry.Count(s.crowdAt(f.Candidate)))
	if t.all > 1 {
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
		defer s.search.client.awaitingRetry.Track(s.crowdAt(e.candidate))()
	}
	defer s.search.client.Health.Pauses.Track(ctx)()
	defer batch.From(ctx).Wait(next.candidate.Registry, s.search.FailureOf(next.candidate))()
	_ = async.Sleep(ctx, time.Until(next.due)) // The race sees that ctx has ended.
}
