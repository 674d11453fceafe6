package cache

import (
	"cmp"
	"context"
	"time"

	"github.com/releasemeta/releasemeta/internal/batch"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/registryclient/internal/failover"
	"github.com/releasemeta/releasemeta/registryclient/internal/remote"
)

// answer is what a place said that a target is, to a request that began at some time.
type answer struct {
	content *oci.Content
	asked   time.Time
}

// runSearch runs a search, and erases what its failures show to be out of date.
func (f *fetch) runSearch(ctx context.Context, search *failover.Search) (answer, failover.Candidate, bool) {
	got, from, ok := failover.Do(ctx, search, f.readAt)
	f.revokeRefused(search.Failures())
	f.forgetMissing(f.target, search.Failures())
	return got, from, ok
}

// readAt gets the target from one place: with a HEAD if that confirms content that the place has
// supplied before, and otherwise with a GET. A check always reads a manifest, which may have been corrupted since.
func (f *fetch) readAt(ctx context.Context, repository *remote.Repository) (got answer, err error) {
	t := f.target
	held := f.content(repository.Place(), cmp.Or(t.Digest, f.lastDigest), t.Kind)
	got = answer{held, time.Now()}
	switch {
	case t.Kind == oci.TagListKind:
		got.content, got.asked, err = repository.Tags(ctx)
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
