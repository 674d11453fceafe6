package cache

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/batch"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/resolve"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failover"
	"github.com/releasemeta/releasemeta/registryclient/internal/remote"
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
	listing    remote.TagListing

	// result is nil if the fetch has failed.
	result *document
	// hurried says that its callers were in a hurry, and that more time might have changed the result.
	hurried bool
	// wasCached says that another fetch had just ended, so this one sent nothing.
	wasCached bool
}

// fetch gets a target from the registries, or failing that returns it stale.
func (v view) fetch(ctx context.Context, target failover.Target, parent *document) (resolve.Document, *metadata.Error) {
	key := fetchKey{grantKey: v.grantKey(target), hasStale: v.stale(target, parent) != nil, job: batch.From(ctx)}
	shared, ctxErr := v.join(ctx, key, parent)
	if ctxErr == nil && (shared.hurried && !v.inAHurry(ctx) || shared.wasCached && v.fresh) {
		key.again = true
		shared, ctxErr = v.join(ctx, key, parent)
	}
	if ctxErr == nil && shared.result != nil {
		own := *shared.result
		own.view, own.parent, own.fetched = v, parent, true
		return &own, nil
	}

	// A stale answer is served only if the place that gave it is down.
	if stale := v.stale(target, parent); stale != nil && !errors.Is(ctxErr, context.Canceled) {
		if cause := shared.search.FailureOf(stale.candidate()); cause != nil && metadata.Retryable(cause) {
			v.cache.grants.Update(key.grantKey, func(g *grant) { g.inOutage = true })
			shared.search.Log(ctx, "serving a stale answer", stale.candidate(), cause)
			return stale, nil
		}
	}
	return nil, shared.search.Verdict(v.route.imageRef, ctxErr)
}

// join waits for the fetch that is under way for key, and starts one if there is none.
func (v *view) join(ctx context.Context, key fetchKey, parent *document) (*fetch, error) {
	client, target := v.cache.Failover, key.target
	if v.fresh {
		// A fetch that is under way may have been answered before this call began.
		v.cache.fetches.WaitOrDetach(ctx, key, client.Health.Settings().HedgeDelay)
	}
	last, _, _ := v.recall(target)
	search := client.NewSearch(failover.Plan{
		Credential: v.credential, Target: target, Candidates: v.order(target, parent),
		SourceReached: parent.sourceReached(), HasStale: key.hasStale, NoRetry: key.hasStale && last.inOutage,
	})
	return v.cache.fetches.Do(ctx, key, &fetch{view: *v, target: target, parent: parent, lastDigest: last.digest, search: search})
}

// stale returns a target under a grant that is not too old for an outage, or nil.
func (v *view) stale(target failover.Target, parent *document) *document {
	last, content, _ := v.recall(target)
	if v.fresh || content == nil || time.Since(last.asked) >= v.cache.StaleFor {
		return nil
	}
	return &document{view: *v, parent: parent, content: content, grant: last, stale: true}
}

// order returns the candidates in the order to ask them for a target. A tag follows the rules' order,
// or a mirror that lags would serve an old digest for ever. A digest starts at the mirror that last
// served it, if one did.
func (v *view) order(target failover.Target, parent *document) []failover.Candidate {
	var preferred []failover.Candidate
	if sticky, ok := v.sticky(target, parent); ok && target.Digest != "" {
		preferred = append(preferred, sticky)
	}
	// The rest of an image is looked for beside its parent. If that is at the source the mirrors come
	// first again, unless the parent was fetched in this call, which shows that they have just failed.
	if parent != nil && (parent.candidate().Mirror || parent.Origin().Fetched) {
		preferred = append(preferred, parent.candidate())
	}
	return v.route.startingWith(preferred...)
}

// Run implements [async.Job].
func (f *fetch) Run(ctx context.Context) {
	inAHurry := f.inAHurry(ctx)
	f.result = f.cached(ctx, f.target, f.parent)
	if f.result != nil {
		f.wasCached, f.hurried = true, f.result.grant.hurried
		return
	}
	sticky, isSticky := f.sticky(f.target, f.parent)
	got, from, ok := f.runSearch(ctx, f.search)
	if !ok {
		f.hurried = inAHurry && slices.ContainsFunc(f.search.Failures(), func(other failover.Failure) bool { return other.Err.Cached })
		return
	}
	f.hurried = inAHurry && f.target.Digest == "" && from.Rank > 0
	// If the mirror that served the tag last time has the same digest, the location stays there.
	if isSticky && f.target.Tag != "" && sticky.Rank > from.Rank && got.content.Digest == f.lastDigest {
		if confirmed, ok := f.confirmAt(ctx, sticky); ok {
			got, from = confirmed, sticky
		}
	}
	f.result = &document{view: f.view, parent: f.parent, content: got.content, grant: f.keep(from, f.target.Kind, got.content, got.asked)}
	f.result.grant.hurried = f.hurried
	if isSticky && from != sticky {
		f.result.movedFrom = &sticky
	}
	f.result.record(f.target)
}

// answer is what a place said that a target is, to a request that began at some time.
type answer struct {
	content *oci.Content
	asked   time.Time
}

// runSearch runs a search, and erases what its failures show to be out of date.
func (f *fetch) runSearch(ctx context.Context, search *failover.Search) (answer, failover.Candidate, bool) {
	got, from, ok := failover.Do(ctx, search, f.readAt)
	failures := search.Failures()
	f.revokeRefused(failures)
	f.forgetMissing(f.target, failures)
	return got, from, ok
}

// confirmAt reports whether a mirror says, within the hedge delay, that the tag has not moved.
func (f *fetch) confirmAt(ctx context.Context, mirror failover.Candidate) (answer, bool) {
	client := f.cache.Failover
	// There is an answer already, and it must not come late.
	ctx, cancel := context.WithTimeout(ctx, min(client.Health.Settings().HedgeDelay, async.TimeLeft(ctx)/2))
	defer cancel()
	plan := failover.Plan{Credential: f.credential, Target: f.target, Candidates: []failover.Candidate{mirror}, NoRetry: true}
	got, _, ok := f.runSearch(ctx, client.NewSearch(plan))
	return got, ok && got.content.Digest == f.lastDigest
}

// readAt gets the target from one place: with a HEAD if that confirms content that the place has
// supplied before, and otherwise with a GET. A check always reads a manifest, which may have been corrupted since.
func (f *fetch) readAt(ctx context.Context, repository *remote.Repository) (got answer, err error) {
	t := f.target
	held := f.content(repository.Place(), cmp.Or(t.Digest, f.lastDigest), t.Kind)
	got = answer{held, time.Now()}
	switch {
	case t.Kind == oci.TagListKind:
		got.content, err = f.listing.Read(ctx, repository)
		return got, err
	case t.Kind == oci.BlobKind && held != nil:
		return got, repository.StatConfig(ctx, t.Digest, int64(len(held.Raw)))
	case t.Kind == oci.BlobKind:
		got.content, err = repository.Config(ctx, t.Digest)
		return got, err
	case held != nil && batch.From(ctx) == nil:
		if now, err := repository.Resolve(ctx, t.Name()); err != nil || now == held.Digest {
			return got, err
		}
	}
	got.content, err = repository.Manifest(ctx, t.Tag, t.Digest)
	return got, err
}
