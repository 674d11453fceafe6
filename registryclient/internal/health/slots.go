package health

import (
	"container/list"
	"time"

	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/batch"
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
	// overdue counts its slots that are overdue. They take no room under its throttle.
	overdue int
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
	// isOverdue says that it has been queued for so long that a throttle no longer applies to it.
	isOverdue bool
}

func half(n int) int { return (n + 1) / 2 }

func (a *Attempt) acquireSlot() error {
	m := a.monitor
	m.mu.Lock()
	a.slot = m.enqueue(a.tenantKey(), a.subject.Kind)
	m.handOutSlots(a.slot.host)
	isQueued, isThrottled := a.slot.inQueue != nil, m.window(a.tenantKey()) < half(m.MaxPerHost)
	m.mu.Unlock()
	// A throttle only spares the registry some refusals, so it gives way while there is still time for a backoff.
	if isQueued && isThrottled && batch.From(a.ctx) == nil { // A check slows down for as long as it is asked to.
		defer m.PauseBudget.Track(a.ctx)()
		defer async.AfterFunc(m.PauseBudget.Left(a.ctx)/2, a.markOverdue).Discard()
	} else if isQueued { // A throttle may begin while it is queued.
		defer async.AfterFunc(async.ShortestMaxPause(a.ctx)/2, a.markOverdue).Discard()
	}
	select {
	case <-a.slot.granted:
	case <-a.ctx.Done():
	}
	return a.ctx.Err()
}

// markOverdue moves the attempt's slot, if it is still queued, ahead of all that are not overdue.
func (a *Attempt) markOverdue() {
	a.monitor.mu.Lock()
	defer a.monitor.mu.Unlock()
	s := a.slot
	if s == nil || s.inQueue == nil {
		return
	}
	for ahead := s.inQueue.Prev(); ahead != nil && !ahead.Value.(*slot).isOverdue; ahead = s.inQueue.Prev() {
		s.lane.queue.MoveBefore(s.inQueue, ahead)
	}
	s.isOverdue = true
	s.share.overdue++
	a.monitor.handOutSlots(s.host)
}

// Release frees the attempt's slot. It comes after End, so that the next attempt sees what this one
// has shown. A layer's slot is free once its headers have come, so open readers starve nobody.
func (a *Attempt) Release() {
	m := a.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	s := a.slot
	a.slot = nil
	if s.isOverdue {
		s.share.overdue--
	}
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

func (m *Monitor) enqueue(key tenantKey, kind oci.Kind) *slot {
	if m.busy[key.endpoint] == nil {
		m.busy[key.endpoint] = &slots{shares: map[pullsecret.ID]*share{}}
	}
	h := m.busy[key.endpoint]
	if h.shares[key.credential] == nil {
		h.shares[key.credential] = &share{key: key}
	}
	own := h.shares[key.credential]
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
		next := own.next(half(leftFree), m.window(own.key))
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

// next returns the queued slot that the share may have, given its fair share of the slots and its throttle's window.
func (s *share) next(fair, window int) *slot {
	for _, l := range []*lane{&s.layers, &s.others} {
		if l.queue.Len() == 0 {
			continue
		}
		first, limit := l.queue.Front().Value.(*slot), min(fair, window+s.overdue)
		if first.isOverdue {
			limit = fair
		}
		if s.held() < limit && (l != &s.layers || l.held < half(limit)) {
			return first
		}
	}
	return nil
}
