package disk

import (
	"context"
	"slices"

	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/resolve"
	"github.com/releasemeta/releasemeta/metadata"
)

// releaseRepositories names, for an error, the repositories that have tags like a release's.
func (s *store) releaseRepositories() string {
	var paths []string
	for _, r := range s.repositories {
		if tags, _ := r.tags(); slices.ContainsFunc(tags, payload.IsReleaseTag) {
			paths = append(paths, r.path)
		}
	}
	if len(paths) == 0 {
		return ""
	}
	slices.Sort(paths)
	return " (there are release tags in " + printable.Some(slices.Compact(paths)) + ")"
}

// Tags implements [resolve.Store]. It lists the tags that resolveTag finds under a name.
func (s *store) Tags(ctx context.Context, query resolve.Query) (resolve.TagList, *metadata.Error) {
	l, failed := s.newLookup(ctx, query)
	if failed != nil {
		return resolve.TagList{}, failed
	}
	path, tags, exists := l.ref.Repository, []string{}, false
	for _, r := range s.repositories {
		isWhole := r.path == path || r.path == anyRepository && s.mayBeCalled(r, path)
		if !isWhole && !r.mirrors(path) {
			continue
		}
		listed, err := r.tags()
		if err != nil {
			return resolve.TagList{}, l.fail(err)
		}
		exists = true
		for _, tag := range listed {
			if validTag.MatchString(tag) && (isWhole || r.standsFor(path, tag)) {
				tags = append(tags, tag)
			}
		}
	}
	if !exists {
		return resolve.TagList{}, l.fail(s.notFound("there is no such repository" + s.releaseRepositories()))
	}
	slices.Sort(tags)
	return resolve.TagList{Tags: slices.Compact(tags), Origin: l.Origin()}, nil
}
