package registryclient

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/failure"
	"github.com/releasemeta/releasemeta/internal/hostpolicy"
	"github.com/releasemeta/releasemeta/internal/wire"
	"github.com/releasemeta/releasemeta/metadata"
)

// blobReader streams one blob. When a body is cut or stalls, it goes on from another place.
type blobReader struct {
	blobs      *blobs
	lookup     *lookup
	descriptor ocispec.Descriptor
	ctx        context.Context
	cancel     context.CancelFunc

	mu       sync.Mutex
	verifier *wire.Verifier
	body     io.ReadCloser
	release  func()
	// place is where body comes from, and firstPlace where the first one did.
	place, firstPlace int
	fromElsewhere     bool
	// ruledOut has the failure of each place that is not to be asked again, and cuts counts each
	// place's bodies that ended early.
	ruledOut []*failure.Error
	cuts     map[int]int
	// err is what every further Read returns.
	err error
}

// open gets a body from the first of the places in order that has the blob.
func (r *blobReader) open(order []int) error {
	type outcome = hostpolicy.Outcome[io.ReadCloser]
	d := r.descriptor
	order = slices.DeleteFunc(order, func(place int) bool { return r.ruledOut[place] != nil })
	work := task(r.lookup, target{digest: d.Digest}, order, func(ctx context.Context, session *wire.Session, _ int) (io.ReadCloser, error) {
		return session.OpenBlob(ctx, d.Digest, d.Size)
	})
	work.Bulk = true
	work.Discard = func(body io.ReadCloser) { _ = body.Close() }
	result, ctxErr := hostpolicy.Retry(r.ctx, r.lookup.policy, func(previous outcome) (outcome, error) {
		return hostpolicy.Round(r.ctx, r.lookup.policy, work, previous, func(outcome) {}), r.ctx.Err()
	})
	if result.Succeeded {
		r.body, r.release, r.place = result.Value, result.Release, result.Place
		r.fromElsewhere = r.fromElsewhere || r.place != r.blobs.location
		return nil
	}
	for place, f := range result.Failures {
		r.ruledOut[place] = cmp.Or(r.ruledOut[place], f)
	}
	return r.blobs.errorFrom(d.Digest, r.ruledOut, ctxErr)
}

func (r *blobReader) Read(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.err == nil {
		n, err := r.verifier.Read(r.body, p)
		if errors.Is(err, io.EOF) {
			r.err = io.EOF
		} else if err != nil {
			r.err = r.recoverFrom(err)
		}
		if n > 0 || err == nil {
			return n, nil
		}
	}
	return 0, r.err
}

// recoverFrom returns nil if reading can go on from a new body.
func (r *blobReader) recoverFrom(err error) error {
	for ; err != nil; err = r.verifier.Skip(r.body) {
		r.closeBody()
		f := failure.Of(err)
		switch {
		case r.ctx.Err() != nil:
			return r.blobs.errorFrom(r.descriptor.Digest, r.ruledOut, r.ctx.Err())
		case errors.Is(f, metadata.ErrInvalidContent):
			// Bytes have been handed out, so only a new Open can put this right.
			r.blobs.noteCorrupt(r.descriptor.Digest, r.firstPlace, f)
			return r.blobs.errorFrom(r.descriptor.Digest, r.blobs.knownCorrupt(r.descriptor.Digest), nil)
		}
		if r.cuts == nil {
			r.cuts = map[int]int{}
		}
		if r.cuts[r.place]++; !f.Passing || r.cuts[r.place] >= r.lookup.policy.Settings().Tries {
			r.ruledOut[r.place] = f
		}
		r.lookup.logChoice(r.ctx, "failed", r.blobs.route.at(r.place, "", r.descriptor.Digest), f)
		if err := r.open(r.leastCutFirst()); err != nil {
			return err
		}
	}
	return nil
}

// leastCutFirst gives the other mirrors their turn before a place is asked again.
func (r *blobReader) leastCutFirst() []int {
	order := r.blobs.route.order(r.blobs.location)
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(r.cuts[a], r.cuts[b]) })
	return order
}

// FromElsewhere tells package release whether any of the blob came from another place than the
// manifest's Location.
func (r *blobReader) FromElsewhere() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.fromElsewhere
}

// Close may be called while a Read is waiting, and ends it.
func (r *blobReader) Close() error {
	r.cancel()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closeBody()
	if r.err == nil {
		r.err = r.blobs.errorFrom(r.descriptor.Digest, nil, context.Canceled)
	}
	return nil
}

func (r *blobReader) closeBody() {
	if r.body != nil {
		_ = r.body.Close() // Nothing was written, so nothing can be lost.
		r.release()
		r.body = nil
	}
}
