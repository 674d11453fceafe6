package failover

import (
	"cmp"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
)

// BlobHistory is how places have behaved in reading one image's blobs, so that the next blob, or the
// next reading of the same one, does better. The zero value is ready.
type BlobHistory struct {
	mu     sync.Mutex
	places map[address.Place]placeHistory
	// corrupt has, for each blob, the candidates that sent all of it, and sent it wrong.
	corrupt map[digest.Digest][]Failure
}

type placeHistory struct {
	// breaks counts its bodies that broke off, and stalled says that one came too slowly.
	breaks  int
	stalled bool
}

func (h *BlobHistory) corruptCopies(d digest.Digest) []Failure {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.corrupt[d])
}

func (h *BlobHistory) noteCorrupt(d digest.Digest, c Candidate, cause *failure.Error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.corrupt == nil {
		h.corrupt = map[digest.Digest][]Failure{}
	}
	h.corrupt[d] = append(h.corrupt[d], Failure{c, cause})
}

func (h *BlobHistory) noteBreak(at address.Place, stalled bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.places == nil {
		h.places = map[address.Place]placeHistory{}
	}
	h.places[at] = placeHistory{breaks: h.places[at].breaks + 1, stalled: h.places[at].stalled || stalled}
}

func (h *BlobHistory) hasStalled(at address.Place) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.places[at].stalled
}

// sort puts the mirrors first, then the source, and then all that have stalled. Within each group,
// those whose bodies have broken off least come first. The manifest's location counts as a mirror.
func (h *BlobHistory) sort(candidates []Candidate, location Candidate) {
	h.mu.Lock()
	defer h.mu.Unlock()
	group := func(c Candidate) int {
		switch {
		case h.places[c.Place].stalled:
			return 2
		case !c.Mirror && c != location:
			return 1
		}
		return 0
	}
	slices.SortStableFunc(candidates, func(a, b Candidate) int {
		return cmp.Or(cmp.Compare(group(a), group(b)), cmp.Compare(h.places[a.Place].breaks, h.places[b.Place].breaks))
	})
}
