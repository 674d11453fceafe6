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
	slots    chan struct{}

	mu       sync.Mutex
	standing standing
	// cause is why it is dead, and probeAt when it is next due a probe.
	cause   *failure.Error
	probeAt time.Time
	probe   *probe
	// answers counts them, to tell a host that fails from a request that does.
	answers uint64
	// forsaken is how long callers have waited for it in vain since its last answer, up to forsakenUntil.
	forsaken      time.Duration
	forsakenUntil time.Time
}

// probe is the one attempt that finds out whether a host is well again. It is a caller's own, so
// nothing runs in the background.
type probe struct {
	started time.Time
	done    chan struct{}
}

// visit is one attempt's dealings with a host's health.
type visit struct {
	host          *host
	started       time.Time
	answersBefore uint64
	probe         *probe // Set if this visit is the probe.
}

// arrive returns the host's standing for a caller who is about to ask it. If the host is due a
// probe, that caller finds it well, and must end the visit.
func (h *host) arrive() (*visit, standing) {
	h.mu.Lock()
	defer h.mu.Unlock()
	v := &visit{host: h, started: time.Now(), answersBefore: h.answers}
	switch {
	case h.standing == well:
		return v, well
	case h.probe != nil:
		return v, doubtful
	case !v.started.Before(h.probeAt):
		h.probe = &probe{started: v.started, done: make(chan struct{})}
		v.probe = h.probe
		return v, well
	}
	return v, h.standing
}

// deadOf returns why the host is dead, or nil.
func (h *host) deadOf() *failure.Error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.cause
}

// awaitProbe gives the probe of a dead host a moment, so that a burst of callers after an outage
// is not turned away while the first of them finds the host well.
func (h *host) awaitProbe(ctx context.Context) {
	h.mu.Lock()
	p, isDead := h.probe, h.standing == dead
	h.mu.Unlock()
	if p == nil || !isDead {
		return
	}
	patience := time.NewTimer(time.Until(p.started.Add(h.settings.OvertakeAfter)))
	defer patience.Stop()
	select {
	case <-p.done:
	case <-patience.C:
	case <-ctx.Done():
	}
}

// silent records that the host has said nothing for OvertakeAfter.
func (v *visit) silent() {
	v.update(func(h *host) {
		if h.answers == v.answersBefore && h.standing != dead {
			h.passOver(doubtful, nil)
		}
	})
}

// finish ends a visit with its failure, or nil. A dropped connection is common enough that it
// counts against the host only on the last try.
func (v *visit) finish(f *failure.Error, lastTry bool) {
	v.end(func(h *host) {
		switch {
		case f == nil || f.Contact == failure.Answered:
			h.answers++
			h.standing, h.cause, h.forsaken = well, nil, 0
		case f.Contact == failure.NotAsked, f.Contact == failure.Dropped && !lastTry:
		case h.answers == v.answersBefore:
			h.passOver(dead, f)
		}
	})
}

// overtaken ends a visit that another place's answer has made needless.
func (v *visit) overtaken(wasSilent bool) {
	v.end(func(h *host) {
		if wasSilent && v.probe != nil && h.standing != well {
			h.passOver(h.standing, h.cause)
		}
	})
}

// abandoned ends a visit whose callers have given up. Their waits add up: otherwise, where every
// deadline is shorter than the timeout, a host that hangs would never be found dead.
func (v *visit) abandoned(wasSilent bool) {
	v.end(func(h *host) {
		if !wasSilent || h.answers != v.answersBefore {
			return
		}
		now := time.Now()
		if now.Sub(h.forsakenUntil) > h.settings.Timeout+h.settings.PassOverFor && h.standing != dead {
			h.forsaken = 0 // That was another occasion.
		}
		h.forsaken += min(now.Sub(v.started), now.Sub(h.forsakenUntil))
		h.forsakenUntil = now
		if h.forsaken >= h.settings.Timeout || h.standing == dead {
			h.passOver(dead, failure.ErrNoAnswer)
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
		if v.probe != nil {
			h.probe = nil
			close(v.probe.done)
		}
	})
}
