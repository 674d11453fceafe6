package failover

import (
	"cmp"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
	"github.com/releasemeta/releasemeta/registryclient/internal/transport"
)

// BlobHistory is how places have behaved in reading one image's blobs, so that the next blob, or the
// next reading of the same one, does better. The zero value is ready.
type BlobHistory struct {
	mu     sync.Mutex
	places map[transport.Place]*placeHistory
	blobs  map[digest.Digest]*blobSuspicion
}

type placeHistory struct {
	// breaks counts its bodies that broke off, and stalled says that one came too slowly.
	breaks  int
	stalled bool
}

// blobSuspicion is what is known of a blob that has failed verification.
type blobSuspicion struct {
	// corrupt has the candidates that sent all of it, and sent it wrong.
	corrupt []Failure
	// readAlone says that it was wrong when put together from several places. To find out which of
	// them is at fault, it is now read from one place for as long as that brings new bytes.
	readAlone bool
}

func entryOf[K comparable, V any](table *map[K]*V, key K) *V {
	if *table == nil {
		*table = map[K]*V{}
	}
	if (*table)[key] == nil {
		(*table)[key] = new(V)
	}
	return (*table)[key]
}

func (h *BlobHistory) suspicion(d digest.Digest) blobSuspicion {
	h.mu.Lock()
	defer h.mu.Unlock()
	return *entryOf(&h.blobs, d)
}

func (h *BlobHistory) noteCorrupt(d digest.Digest, c Candidate, cause *failure.Error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	blob := entryOf(&h.blobs, d)
	blob.corrupt = append(slices.Clip(blob.corrupt), Failure{c, cause})
}

func (h *BlobHistory) noteMixedSources(d digest.Digest) {
	h.mu.Lock()
	defer h.mu.Unlock()
	entryOf(&h.blobs, d).readAlone = true
}

func (h *BlobHistory) noteBreak(at transport.Place, stalled bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	place := entryOf(&h.places, at)
	place.breaks, place.stalled = place.breaks+1, place.stalled || stalled
}

func (h *BlobHistory) hasStalled(at transport.Place) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return entryOf(&h.places, at).stalled
}

// sort puts the mirrors first, then the source, and then all that have stalled. Within each group,
// those whose bodies have broken off least come first. The manifest's location counts as a mirror.
func (h *BlobHistory) sort(candidates []Candidate, location Candidate) {
	h.mu.Lock()
	defer h.mu.Unlock()
	group := func(c Candidate) int {
		switch {
		case entryOf(&h.places, c.Place).stalled:
			return 2
		case !c.Mirror && c != location:
			return 1
		}
		return 0
	}
	slices.SortStableFunc(candidates, func(a, b Candidate) int {
		return cmp.Or(cmp.Compare(group(a), group(b)), cmp.Compare(entryOf(&h.places, a.Place).breaks, entryOf(&h.places, b.Place).breaks))
	})
}
