package cache

import (
	"context"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/resolve"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failover"
)

// document is a manifest, a config or a tag list, with the grant that entitles the caller to it.
type document struct {
	view
	// parent is the document that lists it, or nil.
	parent  *document
	content *oci.Content
	grant   grant
	stale   bool
	// fetched says that the grant is from a request in this call.
	fetched bool
	// movedFrom is the mirror that served it last time, if another place served it in this call.
	movedFrom *failover.Candidate
}

// get returns a target: from the cache if a grant allows that, and otherwise from a registry.
func (v view) get(ctx context.Context, target failover.Target, parent *document) (resolve.Document, *metadata.Error) {
	if cached := v.cached(target, parent); cached != nil {
		return cached, nil
	}
	return v.fetch(ctx, target, parent)
}

// cached returns a target that may be served without a request, or nil.
func (v *view) cached(target failover.Target, parent *document) *document {
	if v.fresh {
		return nil
	}
	last, content, _ := v.recall(target)
	if content != nil && time.Since(last.asked) < v.cache.TTL {
		return &document{view: *v, parent: parent, content: content, grant: last}
	}
	if parent == nil {
		return nil
	}
	return v.inherit(target, parent)
}

// inherit returns a target under its parent's grant, or nil. The right to read a manifest covers
// what it lists, in the same repository.
func (v *view) inherit(target failover.Target, parent *document) *document {
	place := parent.candidate().Place
	key := contentKey{place, target.Digest, target.Kind}
	content, _ := v.cache.contents.Get(key)
	if _, isMissing := v.cache.missing.Get(missingKey{v.credential.ID, key}); content == nil || isMissing {
		return nil
	}
	if sticky, ok := v.sticky(target, parent); ok && sticky.Place != place {
		return nil
	}
	v.cache.contents.Share(key, v.credential.ID)
	child := &document{view: *v, parent: parent, content: content, grant: parent.grant}
	child.grant.digest = content.Digest
	child.record(target)
	return child
}

// record stores the document's grant. A config from the same place as its manifest needs none:
// nobody can ask for it by name, and it can always inherit.
func (d *document) record(target failover.Target) {
	if target.Kind != oci.BlobKind || d.grant.rank != d.parent.grant.rank {
		d.view.record(target, d.grant)
	} else {
		d.cache.grants.Remove(d.grantKey(target))
	}
}

func (d *document) candidate() failover.Candidate { return d.route.candidates[d.grant.rank] }

// inChain reports whether the document, which may be nil, or one that led to it meets a condition.
func (d *document) inChain(condition func(*document) bool) bool {
	for ; d != nil; d = d.parent {
		if condition(d) {
			return true
		}
	}
	return false
}

func (d *document) sourceReached() bool {
	return d.inChain(func(d *document) bool { return !d.candidate().Mirror })
}

func (d *document) Content() *oci.Content { return d.content }

func (d *document) Origin() resolve.Origin {
	return resolve.Origin{
		Named:    d.route.ref,
		Location: d.candidate().Locate(failover.Target{}),
		Stale:    d.inChain(func(d *document) bool { return d.stale }),
		Fetched:  d.inChain(func(d *document) bool { return d.fetched }),
	}
}

func (d *document) Manifest(ctx context.Context, entry *ocispec.Descriptor) (resolve.Document, *metadata.Error) {
	return d.get(ctx, failover.Target{Kind: oci.ManifestKind, Digest: entry.Digest}, d)
}

func (d *document) Config(ctx context.Context, config *ocispec.Descriptor) (resolve.Document, *metadata.Error) {
	return d.get(ctx, failover.Target{Kind: oci.BlobKind, Digest: config.Digest}, d)
}

func (d *document) Blobs() metadata.Blobs {
	b := &blobs{cache: d.cache.self, credential: d.credential, route: d.route, location: d.candidate(), sourceReached: d.sourceReached()}
	if config := d.content.Manifest.Config; config != nil {
		b.config = config.Digest
	}
	return b
}
