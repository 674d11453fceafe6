package cache

import (
	"bytes"
	"context"
	"io"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/batch"
	"github.com/releasemeta/releasemeta/internal/layers"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/pullsecret"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failover"
	"github.com/releasemeta/releasemeta/registryclient/internal/remote"
)

// blobs is one result's [metadata.Blobs]. Blobs are never cached, so the registry decides on every
// one, but a refusal of one still revokes the credential's grants.
type blobs struct {
	cache      func() *Cache
	credential *pullsecret.Credential
	route      *route
	// location served the manifest.
	location      failover.Candidate
	sourceReached bool
	// config is the digest of the manifest's config, if it has one.
	config  digest.Digest
	history failover.BlobHistory
}

func (b *blobs) view() view { return view{cache: b.cache(), credential: b.credential, route: b.route} }

func (b *blobs) plan(kind oci.Kind, d *ocispec.Descriptor, candidates []failover.Candidate) (failover.Plan, error) {
	if err := oci.CheckDescriptor(d); err != nil {
		return failover.Plan{}, &metadata.Error{Ref: b.route.imageRef, Err: metadata.ErrInvalidContent, Detail: err.Error()}
	}
	target := failover.Target{Kind: kind, Digest: d.Digest}
	return failover.Plan{Credential: b.credential, Target: target, Candidates: candidates, SourceReached: b.sourceReached}, nil
}

func (b *blobs) Stat(ctx context.Context, d ocispec.Descriptor) error {
	plan, err := b.plan(oci.BlobKind, &d, []failover.Candidate{b.location})
	if err != nil {
		return err
	}
	v := b.view()
	key := statKey{b.credential.ID, b.location, plan.Target, d.Size, d.Digest == b.config, batch.From(ctx)}
	shared, ctxErr := v.cache.stats.Do(ctx, key, func() *stat { return &stat{view: v, statKey: key, search: v.cache.Failover.NewSearch(plan)} })
	if ctxErr == nil && shared.found {
		return nil
	}
	return shared.search.BlobVerdict(b.route.imageRef, ctxErr)
}

type statKey struct {
	tenant   pullsecret.ID
	location failover.Candidate
	target   failover.Target
	size     int64
	isConfig bool
	job      *batch.Job
}

// stat asks whether a place has a blob, on behalf of all with one credential who want to know.
type stat struct {
	view
	statKey
	search *failover.Search
	found  bool
}

// Run implements [async.Job].
func (s *stat) Run(ctx context.Context) {
	_, _, s.found = failover.Do(ctx, s.search, func(ctx context.Context, repository *remote.Repository) (struct{}, error) {
		if s.isConfig {
			return struct{}{}, repository.StatConfig(ctx, s.target.Digest, s.size)
		}
		return struct{}{}, repository.StatBlob(ctx, s.target.Digest, s.size)
	})
	s.revokeRefused(s.search.Failures())
}

func (s *stat) outcome() async.Outcome { return s.search.Outcome(s.found) }

func (b *blobs) Open(ctx context.Context, d ocispec.Descriptor) (io.ReadCloser, error) {
	if d.Digest == b.config && d.Size <= oci.MaxConfigSize {
		return b.openConfig(ctx, &d)
	}
	plan, err := b.plan(oci.LayerKind, &d, b.route.startingWith(b.location))
	if err != nil {
		return nil, err
	}
	r := &blobReader{b.cache().Failover.NewBlobReader(ctx, b.route.imageRef, plan, d.Size, &b.history), b}
	if err := r.Open(); err != nil {
		_ = r.Close()
		return nil, err
	}
	r.revokeRefused()
	return r, nil
}

// openConfig reads all of the config before it returns, since its listed size may be wrong.
func (b *blobs) openConfig(ctx context.Context, d *ocispec.Descriptor) (io.ReadCloser, error) {
	plan, err := b.plan(oci.BlobKind, d, b.route.startingWith(b.location))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	search := b.cache().Failover.NewSearch(plan)
	raw, _, ok := failover.Do(ctx, search, func(ctx context.Context, repository *remote.Repository) ([]byte, error) {
		return repository.RawConfig(ctx, d.Digest)
	})
	b.view().revokeRefused(search.Failures())
	if !ok {
		return nil, search.BlobVerdict(b.route.imageRef, ctx.Err())
	}
	return io.NopCloser(bytes.NewReader(raw)), nil
}

type blobReader struct {
	*failover.BlobReader
	blobs *blobs
}

var _ layers.Provenance = (*blobReader)(nil)

func (r *blobReader) AllFromLocation() bool { return r.OnlyFrom(r.blobs.location) }

func (r *blobReader) Close() error {
	defer r.revokeRefused()
	return r.BlobReader.Close()
}

func (r *blobReader) revokeRefused() { r.blobs.view().revokeRefused(r.Failures()) }
