package hostpolicy

import (
	"context"
	"sync"
	"time"

	"github.com/releasemeta/releasemeta/internal/failure"
)

// standing is whether a host should be asked now.
type standing int

const (
	// well hosts are asked in their turn.
	well standing = iota
	// doubtful hosts have been silent lately. They are asked after the other mirrors, and waited for.
	doubtful
	// dead hosts are not asked.
	dead
)

// host is one endpoint's health. Any answer, even a refusal, makes it well, so that one tenant's
// trouble is never another's.
type host struct {
	settings *Settings
	// slots caps its requests, and bulkSlots the share of them that layers may take.
	slots, bulkSlots chan struct{}

	mu       sync.Mutex
	standing standing
	// cause is why it is dead, and probeAt when it is next due a probe.
	cause   *failure.Error
	probeAt time.Time
	// probe is closed when the one attempt that finds out whether it is well again has ended. That
	// attempt is a caller's own, so nothing runs in the background.
	probe chan struct{}
	// answers counts them, to tell a host that fails from a request that does.
	answers   uint64
	lastHeard time.Time
	// waitedInVain adds up the waits of callers who gave up since its last answer, until lastGivenUp.
	waitedInVain time.Duration
	lastGivenUp  time.Time
}

func newHost(settings *Settings) *host {
	return &host{settings: settings, slots: make(chan struct{}, settings.MaxPerHost), bulkSlots: make(chan struct{}, (settings.MaxPerHost+1)/2)}
}

// visit is one attempt's dealings with a host's health. The host's lock guards it.
type visit struct {
	host          *host
	started       time.Time
	answersBefore uint64
	isProbe       bool
	// lastHeard is its own last sign of life, once it is no longer queued.
	lastHeard time.Time
	queued    bool
}

// arrive returns the host's standing for a caller who is about to ask it. If the host is due a
// probe, that caller finds it well, and must end the visit.
func (h *host) arrive() (*visit, standing) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	v := &visit{host: h, started: now, answersBefore: h.answers, lastHeard: now, queued: true}
	switch {
	case h.standing == well:
		return v, well
	case h.probe != nil:
		return v, doubtful
	case !now.Before(h.probeAt):
		h.probe, v.isProbe = make(chan struct{}), true
		return v, well
	}
	return v, h.standing
}

// deadOf returns why the host is passed over, or nil.
func (h *host) deadOf() *failure.Error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.probe == nil && !time.Now().Before(h.probeAt) {
		return nil
	}
	return h.cause
}

// awaitProbe waits for the probe of a dead host, so that a burst of callers after an outage is not
// turned away while the first of them finds the host well. A host that hung gets only a moment.
func (h *host) awaitProbe(ctx context.Context) {
	h.mu.Lock()
	probe, cause := h.probe, h.cause
	h.mu.Unlock()
	if probe == nil || cause == nil {
		return
	}
	var patience <-chan time.Time
	if cause.Contact == failure.Silent {
		patience = time.After(h.settings.OvertakeAfter)
	}
	select {
	case <-probe:
	case <-patience:
	case <-ctx.Done():
	}
}

// heard records a sign of life.
func (v *visit) heard() {
	v.update(func(h *host) {
		v.lastHeard = time.Now()
		h.lastHeard = v.lastHeard
	})
}

// dequeued records that the visit's request can be sent.
func (v *visit) dequeued() {
	v.update(func(*host) { v.lastHeard, v.queued = v.silentSince(), false })
}

// silentFor returns how long the host has said nothing. A queue is the client's doing, so while
// the visit is in one, what the host says to others counts.
func (v *visit) silentFor() (silence time.Duration) {
	v.update(func(*host) { silence = time.Since(v.silentSince()) })
	return silence
}

func (v *visit) silentSince() time.Time {
	if v.queued && v.host.lastHeard.After(v.lastHeard) {
		return v.host.lastHeard
	}
	return v.lastHeard
}

// silent records that the host has said nothing for OvertakeAfter.
func (v *visit) silent() {
	v.update(func(h *host) {
		if h.answers == v.answersBefore && h.standing != dead {
			h.passOver(doubtful, nil)
		}
	})
}

// finish ends a visit with its failure, or nil. A dropped connection does not count against the
// host, since a request of one tenant's making can cause it.
func (v *visit) finish(f *failure.Error) {
	v.end(func(h *host) {
		switch {
		case f == nil || f.Contact == failure.Answered:
			h.answers++
			h.standing, h.cause, h.waitedInVain = well, nil, 0
		case (f.Contact == failure.Unreachable || f.Contact == failure.Silent) && h.answers == v.answersBefore:
			h.passOver(dead, f)
		}
	})
}

// overtaken ends a visit that another place's answer has made needless.
func (v *visit) overtaken(wasSilent bool) {
	v.end(func(h *host) {
		if wasSilent && v.isProbe && h.standing != well {
			h.passOver(h.standing, h.cause)
		}
	})
}

// abandoned ends a visit whose callers have given up. Their waits add up: otherwise, where every
// deadline is shorter than the policy's limits, a host that hangs would never be found out.
func (v *visit) abandoned(wasSilent bool) {
	v.end(func(h *host) {
		if h.answers != v.answersBefore {
			return
		}
		now := time.Now()
		sinceLast := now.Sub(h.lastGivenUp)
		if sinceLast > h.settings.Timeout+h.settings.PassOverFor {
			h.waitedInVain = 0 // That was another occasion.
		}
		h.waitedInVain, h.lastGivenUp = h.waitedInVain+min(now.Sub(v.silentSince()), sinceLast), now
		switch {
		case wasSilent && (h.waitedInVain >= h.settings.Timeout || h.standing == dead):
			h.passOver(dead, failure.ErrNoAnswer)
		case h.waitedInVain >= h.settings.OvertakeAfter:
			h.passOver(max(h.standing, doubtful), h.cause)
		}
	})
}

func (h *host) passOver(s standing, cause *failure.Error) {
	h.standing, h.cause, h.probeAt = s, cause, time.Now().Add(h.settings.PassOverFor)
}

func (v *visit) update(change func(*host)) {
	v.host.mu.Lock()
	defer v.host.mu.Unlock()
	change(v.host)
}

func (v *visit) end(change func(*host)) {
	v.update(func(h *host) {
		change(h)
		if v.isProbe {
			close(h.probe)
			h.probe = nil
		}
	})
}
