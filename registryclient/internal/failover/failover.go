// Package failover gets one thing from any of several places. It asks them in order, hedges a
// silent one with the next, tries again after transient failures, resumes a blob that was cut, and
// sums up the failures in a verdict. Every request to a registry starts in [Do].
package failover

import (
	"context"
	"log/slog"
	"math/rand/v2"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/pullsecret"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/auth"
	"github.com/releasemeta/releasemeta/registryclient/internal/health"
	"github.com/releasemeta/releasemeta/registryclient/internal/remote"
)

// Client is what all searches share.
type Client struct {
	Health *health.Monitor
	Auth   *auth.Client
	// Tries is how often a place is asked after transient failures, the first time included.
	Tries  int
	Logger *slog.Logger

	awaitingRetry async.Gauge[retryGroup]
}

// Candidate is a place where the mirror rules say that an image may be.
type Candidate struct {
	address.Place
	// Registry is the host as the rules spell it.
	Registry string
	// Mirror is false for the source.
	Mirror bool
	// Rank is its position in the rules' order, from 0.
	Rank int
}

// Locate returns a target's name at the candidate.
func (c Candidate) Locate(t Target) metadata.Reference {
	return metadata.Reference{Registry: c.Registry, Repository: c.Repository, Tag: t.Tag, Digest: t.Digest}
}

// Target is one thing to get. It has a tag or a digest, never both, and a tag list has neither.
type Target struct {
	Kind   oci.Kind
	Tag    string
	Digest digest.Digest
}

// Name returns the tag or the digest.
func (t Target) Name() string { return t.Tag + string(t.Digest) }

// Plan is what to get, for whom, and where to look.
type Plan struct {
	Credential *pullsecret.Credential
	Target     Target
	// Candidates are in the order to ask them.
	Candidates []Candidate
	// SourceReached says that the source has supplied another part of the image, so it is not beyond
	// an air gap.
	SourceReached bool
	// HasStale says that the caller has a stale answer, so a place whose backend is down is not waited for.
	HasStale bool
	// NoRetry asks each candidate only once.
	NoRetry bool
}

// Operation is what to do at one place. It may run at several at once.
type Operation[T any] func(context.Context, *remote.Repository) (T, error)

// Do runs an operation at the search's candidates until it succeeds at one, and returns which. If
// it succeeds at none, or ctx ends, ok is false and the search has the failures.
//
// The winner's context stays alive, since the value may be a body: the caller must end ctx.
func Do[T any](ctx context.Context, search *Search, operation Operation[T]) (value T, served Candidate, ok bool) {
	r := &race[T]{
		search: search, operation: operation, queue: lineUp(search.plan.Candidates, search.plan.Target.Kind),
		retries: retrySchedule{search: search, seed: rand.Uint64()}, results: make(chan result[T]), silence: make(chan struct{}, 1),
	}
	defer r.abandonRest()
	for ctx.Err() == nil {
		retry, untilDue := r.nextRetry(ctx)
		switch {
		case r.mayStartNext():
			r.start(ctx, r.queue[0])
		case untilDue <= 0:
			r.start(ctx, retry)
		case !r.isWorthWaitingFor() && (retry == nil || async.GiveUpIfTooLong(ctx, untilDue)):
			return value, served, false
		case len(r.running) == 0:
			r.retries.sleep(ctx, retry)
		default:
			if res, won := r.await(ctx, untilDue); won {
				return res.value, res.candidate, true
			}
		}
	}
	return value, served, false
}
