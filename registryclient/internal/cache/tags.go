package cache

import (
	"context"
	"errors"
	"time"

	"github.com/releasemeta/releasemeta/internal/resolve"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failover"
	"github.com/releasemeta/releasemeta/registryclient/internal/health"
	"github.com/releasemeta/releasemeta/registryclient/internal/remote"
)

// tagList is a repository's tags as one credential was given them. Unlike content it is not shared,
// since no digest could show that another credential would get the same.
type tagList struct {
	grant
	tags []string
}

// tagListTarget stands for a tag list in keys and plans. It has no name.
var tagListTarget = failover.Target{Kind: health.TagList}

// Tags implements [resolve.Store].
func (s *Store) Tags(ctx context.Context, query resolve.Query) (resolve.TagList, *metadata.Error) {
	v, err := s.viewWithPlaces(ctx, query)
	if err != nil {
		return resolve.TagList{}, err
	}
	if list, ok := v.recallTags(v.cache.TTL); ok {
		return v.publicTags(list, resolve.Origin{}), nil
	}

	client := v.cache.Failover
	last, hasStale := v.recallTags(v.cache.StaleFor)
	key := fetchKey{grantKey: v.grantKey(tagListTarget), hasStale: hasStale}
	if v.fresh {
		v.cache.listings.WaitOrDetach(ctx, key, client.Health.Settings().HedgeDelay)
	}
	plan := failover.Plan{Credential: v.credential, Target: tagListTarget, Candidates: v.route.candidates, HasStale: hasStale, NoRetry: hasStale && last.inOutage}
	shared, ctxErr := v.cache.listings.Do(ctx, key, &listing{view: v, search: client.NewSearch(plan)})
	if ctxErr == nil && shared.result != nil {
		return v.publicTags(*shared.result, resolve.Origin{Fetched: true}), nil
	}

	// A stale list is served only if the place that gave it is down.
	if list, ok := v.recallTags(v.cache.StaleFor); ok && !errors.Is(ctxErr, context.Canceled) {
		if cause := shared.search.FailureOf(v.route.candidates[list.rank]); cause != nil && metadata.Retryable(cause) {
			v.cache.tagLists.Update(key.grantKey, func(list *tagList) { list.inOutage = true })
			return v.publicTags(list, resolve.Origin{Stale: true}), nil
		}
	}
	err = shared.search.Verdict(v.route.imageRef, ctxErr)
	err.DigestOnlyRule = v.route.digestOnlyRule
	return resolve.TagList{}, err
}

// recallTags returns the last list, unless it is older than maxAge or a refusal has invalidated it.
func (v *view) recallTags(maxAge time.Duration) (tagList, bool) {
	list, ok := v.cache.tagLists.Get(v.grantKey(tagListTarget))
	return list, ok && !v.fresh && time.Since(list.asked) < maxAge && v.holds(list.grant)
}

func (v *view) publicTags(list tagList, origin resolve.Origin) resolve.TagList {
	origin.Named, origin.Location = v.route.ref, v.route.candidates[list.rank].Locate(tagListTarget)
	return resolve.TagList{Tags: list.tags, Origin: origin}
}

// listing gets a tag list from the registries, on behalf of all with one credential who want it.
type listing struct {
	view
	search *failover.Search
	// result is nil if it has failed.
	result *tagList
}

// Run implements [flight.Job].
func (l *listing) Run(ctx context.Context) {
	asked, key, inAHurry := time.Now(), l.grantKey(tagListTarget), l.inAHurry(ctx)
	tags, from, ok := failover.Do(ctx, l.search, new(remote.TagListing).Read)
	failures := l.search.Failures()
	l.revokeRefused(failures)
	for _, f := range failures {
		if errors.Is(f.Err, metadata.ErrNotFound) {
			l.cache.tagLists.RemoveIf(key, func(list tagList) bool { return list.rank == f.Candidate.Rank })
		}
	}
	if !ok {
		return
	}
	l.result = &tagList{l.newGrant(from, asked), tags}
	if inAHurry && from.Rank > 0 {
		return // A caller with more time might have waited for an earlier place.
	}
	const stringBytes = 24
	size := 0
	for _, tag := range tags {
		size += stringBytes + len(tag)
	}
	l.cache.tagLists.PutUnless(l.credential.ID, key, *l.result, size, func(present tagList) bool { return present.asked.After(asked) })
}
