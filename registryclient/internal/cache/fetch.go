package cache

import (
	"context"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/batch"
	"github.com/releasemeta/releasemeta/internal/resolve"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failover"
)

type fetchKey struct {
	grantKey
	// hasStale keeps a caller with no stale answer out of a fetch that gives up early.
	hasStale bool
	// again is set by callers who joined another's fetch, and could not use its result.
	again bool
	// job keeps a check apart from look-ups, which have other patience and ask in other ways.
	job *batch.Job
}

// fetch gets one target from the registries, on behalf of all with one credential who want it.
type fetch struct {
	view
	target failover.Target
	parent *document
	// lastDigest is what the target was last time, if that is known.
	lastDigest digest.Digest
	search     *failover.Search
	timeGiven  time.Duration // What the caller who started it had left.

	// result is nil if the fetch has failed.
	result *document
}

// fetch gets a target from the registries, or failing that returns it stale.
func (v view) fetch(ctx context.Context, target failover.Target, parent *document) (resolve.Document, *metadata.Error) {
	key := fetchKey{grantKey: v.grantKey(target), hasStale: v.stale(target, parent) != nil, job: batch.From(ctx)}
	shared, ctxErr := v.join(ctx, key, parent)
	if ctxErr == nil && !v.canUse(ctx, shared) {
		key.again = true
		shared, ctxErr = v.join(ctx, key, parent)
	}
	if ctxErr == nil && shared.result != nil {
		own := *shared.result
		own.view, own.parent, own.fetched = v, parent, true
		return &own, nil
	}
	// A fetch that ran beside this one may have succeeded, and so replaced the stale answer.
	if beside := v.cached(target, parent); beside != nil {
		beside.fetched = true
		return beside, nil
	}
	if stale := v.serveStale(ctx, shared.search, ctxErr, target, parent); stale != nil {
		return stale, nil
	}
	return nil, shared.search.Verdict(v.route.imageRef, ctxErr)
}

// canUse reports whether a fetch that others may have started is good enough for this caller.
func (v *view) canUse(ctx context.Context, shared *fetch) bool {
	if shared.result == nil {
		// A circuit that has stopped callers with less time may let this one through. Within a tenth, deadlines count as equal.
		hasMoreTime := async.TimeLeft(ctx)/10*9 > shared.timeGiven
		return !hasMoreTime || !slices.ContainsFunc(shared.search.Failures(), func(f failover.Failure) bool { return f.Err.Cached })
	}
	return shared.result.fetched || !v.fresh
}

// join waits for the fetch that is under way for key, and starts one if there is none.
func (v *view) join(ctx context.Context, key fetchKey, parent *document) (*fetch, error) {
	client, target := v.cache.Failover, key.target
	if v.fresh {
		// A fetch that is under way may have been answered before this call began.
		v.cache.fetches.WaitOrDetach(ctx, key, client.Health.HedgeDelay)
	}
	last, _, _ := v.recall(target)
	plan := failover.Plan{
		Credential: v.credential, Target: target, Candidates: v.order(target, parent),
		SourceReached: parent.sourceReached(), HasStale: key.hasStale, NoRetry: key.hasStale && last.inOutage,
	}
	return v.cache.fetches.Do(ctx, key, func() *fetch {
		return &fetch{view: *v, target: target, parent: parent, lastDigest: last.digest, search: client.NewSearch(plan), timeGiven: async.TimeLeft(ctx)}
	})
}

// Run implements [async.Job].
func (f *fetch) Run(ctx context.Context) {
	if f.result = f.cached(f.target, f.parent); f.result != nil {
		return // Another fetch has just ended.
	}
	sticky, isSticky := f.sticky(f.target, f.parent)
	got, from, ok := f.runSearch(ctx, f.search)
	if !ok {
		return
	}
	// If the mirror that served the tag last time has the same digest, the location stays there.
	if isSticky && f.target.Tag != "" && sticky.Rank > from.Rank && got.content.Digest == f.lastDigest {
		if confirmed, ok := f.confirmAt(ctx, sticky); ok {
			got, from = confirmed, sticky
		} else if ctx.Err() != nil {
			return // Nobody waited for that mirror's answer, so the location must not move.
		}
	}
	f.result = &document{view: f.view, parent: f.parent, content: got.content, grant: f.keep(from, f.target.Kind, got.content, got.asked), fetched: true}
	if isSticky && from != sticky {
		f.result.movedFrom = &sticky
	}
	f.result.record(f.target)
}

func (f *fetch) outcome() async.Outcome { return f.search.Outcome(f.result != nil) }
