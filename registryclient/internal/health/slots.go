package health

import (
	"cmp"
	"container/list"
	"time"

	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/pullsecret"
)

// slots shares out one registry's cap on attempts in flight. A credential holds at most half of
// the slots that the others leave free, so one whose attempts hang leaves room for the rest. Its
// layers hold at most half of that, so a blob store that hangs leaves it room for look-ups.
type slots struct {
	held   int
	shares map[pullsecret.ID]*share
	// waiting has the shares that have a queue. They take turns.
	waiting list.List
	// lastHeard is the last sign of life that any attempt has had.
	lastHeard time.Time
}

// share is one credential's part of a registry's slots.
type share struct {
	key tenantKey
	// layers and others have its slots of those kinds.
	layers, others lane
	inWaiting      *list.Element
	// overdue has its slots that were queued for too long. Each widens its throttle by one, until it is released.
	overdue map[*slot]bool
}

type lane struct {
	held  int
	queue list.List
}

// slot is one attempt's claim, which is queued at first.
type slot struct {
	host  *slots
	share *share
	lane  *lane
	// inQueue is nil, and granted is closed, once the slot is held.
	inQueue *list.Element
	granted chan struct{}
}

func half(n int) int { return (n + 1) / 2 }

func (a *Attempt) acquireSlot() error {
	m, key := a.monitor, a.tenantKey()
	m.mu.Lock()
	host := cmp.Or(m.busy[key.endpoint], &slots{shares: map[pullsecret.ID]*share{}})
	m.busy[key.endpoint] = host
	s := host.enqueue(key, a.subject.Kind)
	a.slot = s
	m.handOutSlots(host)
	m.mu.Unlock()

	// A throttle only spares the registry some refusals, so it gives way early enough for a call of several requests.
	defer async.AfterFunc(async.MaxPause(a.ctx)/2, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if a.slot == s && s.inQueue != nil {
			// An overdue slot at the front keeps its place, or a queue that stays full would serve the oldest last.
			if !s.share.overdue[s.lane.queue.Front().Value.(*slot)] {
				s.lane.queue.MoveToFront(s.inQueue)
			}
			s.share.overdue[s] = true
			m.handOutSlots(host)
		}
	}).Discard()
	select {
	case <-s.granted:
	case <-a.ctx.Done():
	}
	return a.ctx.Err()
}

// Release frees the attempt's slot. It comes after End, so that the next attempt sees what this one
// has shown. A layer's slot is free once its headers have come, so open readers starve nobody.
func (a *Attempt) Release() {
	m := a.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	s := a.slot
	a.slot = nil
	delete(s.share.overdue, s)
	if s.inQueue != nil {
		s.lane.queue.Remove(s.inQueue)
	} else {
		s.lane.held--
		s.host.held--
	}
	s.host.tidy(s.share)
	m.handOutSlots(s.host)
	if len(s.host.shares) == 0 {
		delete(m.busy, a.subject.Place.Endpoint)
	}
}

func (h *slots) enqueue(key tenantKey, kind oci.Kind) *slot {
	own := cmp.Or(h.shares[key.credential], &share{key: key, overdue: map[*slot]bool{}})
	h.shares[key.credential] = own
	s := &slot{host: h, share: own, lane: &own.others, granted: make(chan struct{})}
	if kind == oci.LayerKind {
		s.lane = &own.layers
	}
	s.inQueue = s.lane.queue.PushBack(s)
	if own.inWaiting == nil {
		own.inWaiting = h.waiting.PushBack(own)
	}
	return s
}

// handOutSlots hands out the free slots, one to each waiting share in turn.
func (m *Monitor) handOutSlots(h *slots) {
	for turn := h.waiting.Front(); turn != nil && h.held < m.MaxPerHost; {
		own := turn.Value.(*share)
		leftFree := m.MaxPerHost - (h.held - own.held())
		next := own.next(min(half(leftFree), m.window(own.key)+len(own.overdue)))
		if next == nil {
			turn = turn.Next()
			continue
		}
		next.lane.queue.Remove(next.inQueue)
		next.inQueue = nil
		next.lane.held++
		h.held++
		close(next.granted)
		h.waiting.MoveToBack(turn)
		h.tidy(own)
		turn = h.waiting.Front()
	}
}

// tidy takes a share out of the turns when it has no queue, and forgets it when it is empty.
func (h *slots) tidy(s *share) {
	if s.layers.queue.Len()+s.others.queue.Len() > 0 {
		return
	}
	if s.inWaiting != nil {
		h.waiting.Remove(s.inWaiting)
		s.inWaiting = nil
	}
	if s.held() == 0 {
		delete(h.shares, s.key.credential)
	}
}

func (s *share) held() int { return s.layers.held + s.others.held }

// next returns the queued slot that the share may have, if it may hold limit in all.
func (s *share) next(limit int) *slot {
	switch {
	case s.held() >= limit:
		return nil
	case s.layers.queue.Len() > 0 && s.layers.held < half(limit):
		return s.layers.queue.Front().Value.(*slot)
	case s.others.queue.Len() > 0:
		return s.others.queue.Front().Value.(*slot)
	}
	return nil
}
