package registryclient

import (
	"context"
	"io"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/failure"
	"github.com/releasemeta/releasemeta/internal/flight"
	"github.com/releasemeta/releasemeta/internal/hostpolicy"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/wire"
	"github.com/releasemeta/releasemeta/metadata"
)

// blobs is one result's [metadata.Blobs]. Blobs are never cached, so the registry decides on
// every one.
type blobs struct {
	shared     *func() *shared
	credential *wire.Credential
	route      *route
	location   int

	mu sync.Mutex
	// corrupt has, for each blob, the failures of the places whose copy of it was bad.
	corrupt map[digest.Digest][]*failure.Error
}

type statKey struct {
	credential wire.CredentialID
	places     string
	place      int
	digest     digest.Digest
	size       int64
}

func (b *blobs) lookup(d *ocispec.Descriptor) (*lookup, error) {
	l := &lookup{shared: (*b.shared)(), credential: b.credential, route: b.route}
	if err := oci.CheckDescriptor(d); err != nil {
		return nil, l.errorf(metadata.ErrInvalidContent, "%v", err)
	}
	return l, nil
}

func (b *blobs) Stat(ctx context.Context, d ocispec.Descriptor) error {
	l, err := b.lookup(&d)
	if err != nil {
		return err
	}
	type outcome = hostpolicy.Outcome[struct{}]
	work := task(l, target{digest: d.Digest}, []int{b.location}, func(ctx context.Context, session *wire.Session, _ int) (struct{}, error) {
		return struct{}{}, session.StatBlob(ctx, d.Digest, d.Size)
	})
	key := statKey{b.credential.ID, b.route.placesKey, b.location, d.Digest, d.Size}
	result, ctxErr := hostpolicy.Retry(ctx, l.policy, func(previous outcome) (outcome, error) {
		return l.stats.Do(ctx, key, flight.Work[outcome]{Run: func(ctx context.Context, publish func(outcome)) outcome {
			return hostpolicy.Round(ctx, l.policy, work, previous, publish)
		}})
	})
	if !result.Succeeded {
		return b.errorFrom(d.Digest, result.Failures, ctxErr)
	}
	return nil
}

func (b *blobs) Open(ctx context.Context, d ocispec.Descriptor) (io.ReadCloser, error) {
	l, err := b.lookup(&d)
	if err != nil {
		return nil, err
	}
	r := &blobReader{blobs: b, lookup: l, descriptor: d, verifier: wire.NewVerifier(d.Digest, d.Size), ruledOut: b.knownCorrupt(d.Digest)}
	r.ctx, r.cancel = context.WithCancel(ctx)
	if err := r.open(b.route.order(b.location)); err != nil {
		r.cancel()
		return nil, err
	}
	r.firstPlace = r.place
	return r, nil
}

func (b *blobs) knownCorrupt(d digest.Digest) []*failure.Error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if known, ok := b.corrupt[d]; ok {
		return slices.Clone(known)
	}
	return make([]*failure.Error, len(b.route.places))
}

func (b *blobs) noteCorrupt(d digest.Digest, place int, f *failure.Error) {
	failures := b.knownCorrupt(d)
	failures[place] = f
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.corrupt == nil {
		b.corrupt = map[digest.Digest][]*failure.Error{}
	}
	b.corrupt[d] = failures
}

func (b *blobs) errorFrom(d digest.Digest, failures []*failure.Error, ctxErr error) error {
	e := b.route.errorFrom(target{digest: d}, failures, ctxErr)
	e.Detail = "blob " + string(d)
	return e
}
