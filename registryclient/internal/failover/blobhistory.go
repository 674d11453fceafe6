package failover

import (
	"cmp"
	"slices"
	"sync"

	"github.com/releasemeta/releasemeta/internal/address"
)

// BlobHistory is how places have behaved in reading one image's blobs, so that the next blob, or the
// next reading of the same one, does better. The zero value is ready.
type BlobHistory struct {
	mu     sync.Mutex
	places map[address.Place]placeHistory
}

type placeHistory struct {
	// breaks counts its bodies that broke off, and stalled says that one came too slowly.
	breaks  int
	stalled bool
	// corrupt has the blobs of which it sent all, and sent them wrong.
	corrupt []Target
}

func (h *BlobHistory) of(at address.Place) placeHistory {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.places[at]
}

// add adds some events to a place's history.
func (h *BlobHistory) add(at address.Place, more placeHistory) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.places == nil {
		h.places = map[address.Place]placeHistory{}
	}
	past := h.places[at]
	h.places[at] = placeHistory{past.breaks + more.breaks, past.stalled || more.stalled, append(past.corrupt, more.corrupt...)}
}

// sort puts the mirrors first, then the source, and then all that have stalled. Within each group,
// those whose bodies have broken off least come first. The manifest's location counts as a mirror.
func (h *BlobHistory) sort(candidates []Candidate, location Candidate) {
	group := func(c Candidate) int {
		switch {
		case h.of(c.Place).stalled:
			return 2
		case !c.Mirror && c != location:
			return 1
		}
		return 0
	}
	slices.SortStableFunc(candidates, func(a, b Candidate) int {
		return cmp.Or(cmp.Compare(group(a), group(b)), cmp.Compare(h.of(a.Place).breaks, h.of(b.Place).breaks))
	})
}
