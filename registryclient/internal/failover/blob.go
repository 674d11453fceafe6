package failover

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/releasemeta/releasemeta/internal/batch"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
	"github.com/releasemeta/releasemeta/registryclient/internal/remote"
)

// minLayerRate is the bytes a second below which a layer is stalled, and worth getting elsewhere.
const minLayerRate = 1 << 10

// BlobReader streams one blob, and verifies it. When a body is cut or stalls, it goes on from where
// it was, at the same place or another.
type BlobReader struct {
	// search has the whole plan, and the failures of all the times that the blob has been opened.
	search   *Search
	history  *BlobHistory
	imageRef string
	size     int64
	ctx      context.Context
	cancel   context.CancelFunc

	mu       sync.Mutex
	verifier *oci.Verifier
	body     body
	// suppliers are the candidates that have brought bytes.
	suppliers []Candidate
	// fruitless counts each candidate's bodies that brought nothing.
	fruitless map[Candidate]int
	ruledOut  map[Candidate]bool
	// err is what every further Read returns.
	err error
}

// body is one response, which starts at an offset into the blob.
type body struct {
	io.ReadCloser
	from    Candidate
	offset  int64
	minRate int
	cancel  context.CancelFunc
}

// NewBlobReader returns a reader of the plan's target, a blob of some size that belongs to imageRef.
// The plan's first candidate is the manifest's location. The caller must call [BlobReader.Open], and
// must call Close even if that fails.
func (c *Client) NewBlobReader(ctx context.Context, imageRef string, plan Plan, size int64, history *BlobHistory) *BlobReader {
	r := &BlobReader{
		search: c.NewSearch(plan), history: history, imageRef: imageRef, size: size,
		verifier: oci.NewVerifier(plan.Target.Digest, size), fruitless: map[Candidate]int{}, ruledOut: map[Candidate]bool{},
	}
	r.ctx, r.cancel = context.WithCancel(ctx)
	for _, candidate := range plan.Candidates {
		if slices.Contains(history.of(candidate.Place).corrupt, plan.Target) {
			r.ruleOutAsCorrupt(candidate)
		}
	}
	return r
}

// Open gets a body for the rest of the blob, from the best of the places that are left.
func (r *BlobReader) Open() error {
	plan, offset := r.search.plan, r.verifier.Offset()
	plan.Candidates = slices.DeleteFunc(slices.Clone(plan.Candidates), func(c Candidate) bool { return r.ruledOut[c] })
	r.history.sort(plan.Candidates, r.search.plan.Candidates[0])

	ctx, cancel := context.WithCancel(r.ctx)
	search := r.search.client.NewSearch(plan)
	opened, served, ok := Do(ctx, search, func(ctx context.Context, repository *remote.Repository) (body, error) {
		minRate := minLayerRate
		if r.history.of(repository.Place()).stalled {
			minRate = 0 // It is asked last, and by then slow is better than nothing.
		}
		rest, err := repository.OpenBlob(ctx, plan.Target.Digest, r.size, offset, minRate)
		return body{ReadCloser: rest, offset: offset, minRate: minRate, cancel: cancel}, err
	})
	for _, f := range search.Failures() {
		r.search.record(f.Candidate, f.Err)
		// A place that has said no is not asked each time that another's body is cut.
		r.ruledOut[f.Candidate] = f.Candidate != served && !metadata.Retryable(f.Err)
	}
	if !ok {
		cancel()
		return r.search.BlobVerdict(r.imageRef, r.ctx.Err())
	}
	r.body, r.body.from = opened, served
	return nil
}

func (r *BlobReader) Read(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.err == nil {
		n, err := r.verifier.Read(r.body, p)
		if n > 0 {
			batch.From(r.ctx).Progress(r.body.from.Host)
		}
		if r.verifier.Offset() > r.body.offset && !slices.Contains(r.suppliers, r.body.from) {
			r.suppliers = append(r.suppliers, r.body.from)
		}
		if errors.Is(err, io.EOF) {
			r.err = io.EOF
		} else if err != nil {
			r.err = r.resumeAfter(err)
		}
		if n > 0 || err == nil {
			return n, nil
		}
	}
	return 0, r.err
}

// resumeAfter returns nil if reading can go on from a new body.
func (r *BlobReader) resumeAfter(err error) error {
	ended, cause := r.body, failure.ErrCutShort
	r.closeBody()
	switch {
	case r.ctx.Err() != nil:
		return r.search.BlobVerdict(r.imageRef, r.ctx.Err())
	case errors.Is(err, oci.ErrMismatch):
		return r.blame(ended.from)
	case errors.Is(err, failure.ErrStalled):
		cause = failure.ErrStalled
	}
	r.search.fail(r.ctx, "failed", ended.from, cause)

	stalled, fruitless := cause == failure.ErrStalled, r.verifier.Offset() == ended.offset
	r.history.add(ended.from.Place, placeHistory{breaks: 1, stalled: stalled})
	// Only a body that brought no new bytes uses up a try. A place that has stalled before, and now
	// times out with nothing, gets no more.
	if fruitless {
		r.fruitless[ended.from]++
		r.ruledOut[ended.from] = stalled && ended.minRate == 0 || r.fruitless[ended.from] >= r.search.client.Tries
	}
	return r.Open()
}

// blame returns the error for a blob that is wrong. Its bytes have been handed out, so only a new
// reader can put that right.
func (r *BlobReader) blame(last Candidate) error {
	d := r.search.plan.Target.Digest
	if len(r.suppliers) <= 1 {
		r.history.add(last.Place, placeHistory{corrupt: []Target{r.search.plan.Target}})
		r.ruleOutAsCorrupt(last)
		// Another place's failure must not hide the corruption: on ErrInvalidContent, package layers opens
		// the blob again, as [metadata.Blobs] allows, and this place is then left out.
		e := r.search.BlobVerdict(r.imageRef, nil)
		e.Err, e.RetryAfter = metadata.ErrInvalidContent, 0
		return e
	}
	var names []string
	for _, c := range r.suppliers {
		names = append(names, c.Locate(Target{}).String())
	}
	detail := "blob " + string(d) + ", put together from " + strings.Join(names, " and ") + ", does not match its digest"
	return &metadata.Error{Ref: r.imageRef, Err: metadata.ErrInvalidContent, Detail: detail}
}

func (r *BlobReader) ruleOutAsCorrupt(c Candidate) {
	r.search.record(c, failure.Mismatch("blob", r.search.plan.Target.Digest))
	r.ruledOut[c] = true
}

// Failures returns each candidate's latest failure.
func (r *BlobReader) Failures() []Failure { return r.search.Failures() }

// OnlyFrom reports whether all the bytes so far, and the body that is open, are from one candidate.
func (r *BlobReader) OnlyFrom(c Candidate) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return (r.body.ReadCloser == nil || r.body.from == c) && !slices.ContainsFunc(r.suppliers, func(other Candidate) bool { return other != c })
}

// Close may be called while a Read is waiting, and ends it.
func (r *BlobReader) Close() error {
	r.cancel()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closeBody()
	if r.err == nil {
		r.err = r.search.BlobVerdict(r.imageRef, context.Canceled)
	}
	return nil
}

func (r *BlobReader) closeBody() {
	if r.body.ReadCloser != nil {
		_ = r.body.Close() // Nothing was written, so nothing can be lost.
		r.body.cancel()
		r.body = body{}
	}
}
