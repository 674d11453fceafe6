package failover

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
)

// Search is a plan, and how its candidates have failed so far. It is safe for concurrent use, so a
// caller that gives up can read the failures while [Do] goes on for others.
type Search struct {
	client *Client
	plan   Plan

	mu sync.Mutex
	// failures has each candidate's latest.
	failures map[Candidate]Failure
}

// Failure is one candidate's failure. A candidate that is silent counts as one that has timed out.
type Failure struct {
	Candidate Candidate
	Err       *failure.Error
}

// NewSearch returns a search that has not begun.
func (c *Client) NewSearch(plan Plan) *Search {
	return &Search{client: c, plan: plan, failures: map[Candidate]Failure{}}
}

// Failures returns the failures so far, in the rules' order.
func (s *Search) Failures() []Failure {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.failures), func(a, b Failure) int { return cmp.Compare(a.Candidate.Rank, b.Candidate.Rank) })
}

// FailureOf returns a candidate's latest failure, or nil.
func (s *Search) FailureOf(c Candidate) *failure.Error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failures[c].Err
}

// fail records a failure, and logs what was done about it.
func (s *Search) fail(ctx context.Context, choice string, c Candidate, err *failure.Error) {
	s.Log(ctx, choice, c, err)
	s.record(c, err)
}

func (s *Search) record(c Candidate, err *failure.Error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures[c] = Failure{c, err}
}

// Verdict sums up the failures as the error for an image. ctxErr is set if the caller gave up.
func (s *Search) Verdict(imageRef string, ctxErr error) *metadata.Error {
	e := &metadata.Error{Ref: imageRef}
	var deciding []*failure.Error
	for _, f := range s.Failures() {
		e.Attempts = append(e.Attempts, metadata.Attempt{Location: f.Candidate.Locate(s.plan.Target), Err: f.Err})
		if s.decides(f) {
			deciding = append(deciding, f.Err)
		}
	}
	e.RetryAfter, e.Err = failure.Verdict(deciding)
	e.Err = cmp.Or(ctxErr, e.Err)
	return e
}

// Outcome returns what a search that has ended means to the callers who share it, or another like it.
func (s *Search) Outcome(succeeded bool) async.Outcome {
	switch {
	case succeeded:
		return async.AnswersAll
	case metadata.Retryable(s.Verdict("", nil)) && !s.plan.HasStale:
		return async.WorthRepeating
	// A place that failed for now may yet answer another search, even if it does not count in the verdict.
	case slices.ContainsFunc(s.Failures(), func(f Failure) bool { return metadata.Retryable(f.Err) }):
		return async.Failed
	}
	return async.AnswersAll
}

// BlobVerdict is [Search.Verdict] for a blob that the caller asked for, and names it.
func (s *Search) BlobVerdict(imageRef string, ctxErr error) *metadata.Error {
	e := s.Verdict(imageRef, ctxErr)
	e.Detail = "blob " + string(s.plan.Target.Digest)
	return e
}

// decides reports whether a failure counts in the verdict. That of a source that gave no answer does
// not, if there were mirrors: in an air gap it would mask every real cause.
func (s *Search) decides(f Failure) bool {
	gaveAnswer := f.Err.Contact == failure.Answered || f.Err.PastRegistry || s.plan.SourceReached
	atMirror := func(f Failure) bool { return f.Candidate.Mirror }
	return atMirror(f) || gaveAnswer || errors.Is(f.Err, metadata.ErrInvalidPullSecret) || !slices.ContainsFunc(s.Failures(), atMirror)
}

// Log says at debug level what was done about a candidate, and why. cause may be nil.
func (s *Search) Log(ctx context.Context, choice string, c Candidate, cause *failure.Error) {
	if !s.client.Logger.Enabled(ctx, slog.LevelDebug) {
		return
	}
	attrs := []slog.Attr{slog.String("location", c.Locate(s.plan.Target).String())}
	if cause != nil {
		attrs = append(attrs, slog.String("cause", cause.Text))
	}
	s.client.Logger.LogAttrs(ctx, slog.LevelDebug, choice, attrs...)
}
