package cache

import (
	"context"
	"fmt"
	"weak"

	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/pullsecret"
	"github.com/releasemeta/releasemeta/internal/resolve"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient/internal/failover"
)

// Store is a cache as it is seen under one set of mirror rules.
type Store struct {
	cache    *Cache
	rules    *mirror.Set
	rulesKey weak.Pointer[mirror.Set]
}

var _ resolve.Store = (*Store)(nil)

// Store returns the store that follows rules, which may be nil.
func (c *Cache) Store(rules *mirror.Set) *Store { return &Store{c, rules, weak.Make(rules)} }

// view is the cache as one call sees it: for one credential and one image.
type view struct {
	cache      *Cache
	credential *pullsecret.Credential
	route      *route
	// fresh says that no grant from before the call may be used.
	fresh bool
}

func (s *Store) view(ctx context.Context, query resolve.Query) (view, *metadata.Error) {
	route, invalid := s.route(ctx, query.ImageRef, query.Options)
	if invalid != nil {
		return view{}, invalid
	}
	credential, err := s.cache.credential(query.PullSecret)
	switch {
	case err != nil:
		return view{}, &metadata.Error{Ref: query.ImageRef, Err: metadata.ErrInvalidPullSecret, Detail: err.Error()}
	case ctx.Err() != nil:
		return view{}, &metadata.Error{Ref: query.ImageRef, Err: ctx.Err()}
	}
	return view{s.cache, credential, route, query.Options.Fresh}, nil
}

// viewWithPlaces is view for a call that needs at least one candidate.
func (s *Store) viewWithPlaces(ctx context.Context, query resolve.Query) (view, *metadata.Error) {
	v, err := s.view(ctx, query)
	if err != nil || len(v.route.candidates) > 0 {
		return v, err
	}
	detail := fmt.Sprintf("the rule for %s leaves no place to look", v.route.rule)
	return v, &metadata.Error{Ref: v.route.imageRef, Err: metadata.ErrNotFound, Detail: detail, DigestOnlyRule: v.route.digestOnlyRule}
}

// Resolve implements [resolve.Store].
func (s *Store) Resolve(ctx context.Context, query resolve.Query) (resolve.Document, *metadata.Error) {
	v, err := s.viewWithPlaces(ctx, query)
	if err != nil {
		return nil, err
	}
	target := failover.Target{Kind: oci.ManifestKind, Digest: v.route.ref.Digest}
	if target.Digest == "" {
		target.Tag = v.route.ref.Tag
	}
	if query.Options.CacheAbsence {
		if verdict := v.recallAbsence(target); verdict != nil {
			return nil, verdict
		}
	}
	root, err := v.get(ctx, target, nil)
	if err == nil {
		return root, nil
	}
	err.DigestOnlyRule = v.route.digestOnlyRule
	if query.Options.CacheAbsence {
		v.recordAbsence(target, err)
	}
	return nil, err
}

// Tags implements [resolve.Store].
func (s *Store) Tags(ctx context.Context, query resolve.Query) (resolve.TagList, *metadata.Error) {
	v, err := s.viewWithPlaces(ctx, query)
	if err != nil {
		return resolve.TagList{}, err
	}
	list, err := v.get(ctx, failover.Target{Kind: oci.TagListKind}, nil)
	if err != nil {
		err.DigestOnlyRule = v.route.digestOnlyRule
		return resolve.TagList{}, err
	}
	return resolve.TagList{Tags: list.Content().Tags, Origin: list.Origin()}, nil
}

// Unmoved implements [resolve.Store].
func (s *Store) Unmoved(ctx context.Context, query resolve.Query) (metadata.Reference, bool) {
	v, err := s.view(ctx, query)
	if err != nil || !v.route.isUnmoved() {
		return metadata.Reference{}, false
	}
	ref := v.route.ref
	ref.Registry = v.route.candidates[0].Registry
	return ref, true
}
