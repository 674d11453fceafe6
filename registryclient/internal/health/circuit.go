package health

import (
	"cmp"
	"slices"
	"time"

	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
)

// circuit is a circuit breaker: the evidence since the last answer. The zero value is closed.
type circuit struct {
	// since is when the first unanswered request was sent.
	since time.Time
	// silences are the waits that ended without an answer. Each is shorter, and later, than the one
	// before it.
	silences []silence
	// cause is what an open circuit fails with.
	cause *failure.Error
	probe *probe
}

type silence struct {
	length time.Duration
	ended  time.Time
}

// probe is the one attempt that is finding out whether a circuit can close.
type probe struct {
	circuit *circuit
	started time.Time
	// over is closed when the circuit has closed or the attempt has ended.
	over chan struct{}
}

// state is a circuit's state for one caller.
type state int

const (
	// closed means that nobody has waited in vain for as long as this caller would before it hedges.
	closed state = iota
	// suspect means that somebody has.
	suspect
	// open means that somebody has waited in vain for as long as this caller would at all, and that the place has
	// been silent for a whole response timeout.
	open
)

// patience is how long one caller would wait for a place.
type patience struct {
	// hedgeWait is its wait while it has another mirror to ask.
	hedgeWait time.Duration
	// fullWait is its wait while it has none.
	fullWait time.Duration
	// probeWait is the longest that it can wait for a probe and still try another place.
	probeWait time.Duration
}

func (s Settings) patience(timeLeft time.Duration) patience {
	// Callers with the same deadline arrive with slightly different times left.
	about := timeLeft - timeLeft/10
	return patience{
		hedgeWait: min(about, s.HedgeDelay, s.ResponseTimeout),
		fullWait:  min(about, s.ResponseTimeout),
		probeWait: min(about/2, s.HedgeDelay, s.ResponseTimeout),
	}
}

func (c *circuit) state(p patience, s Settings) state {
	outwaitedHedge := !c.lastSilence(p.hedgeWait).IsZero()
	outwaitedAll := !c.lastSilence(p.fullWait).IsZero()
	longSilent := time.Since(c.since) >= s.ResponseTimeout
	switch {
	case !outwaitedHedge:
		return closed
	case outwaitedAll && longSilent:
		return open
	}
	return suspect
}

// lastSilence returns when a wait of at least that length last ended unanswered, or the zero time.
func (c *circuit) lastSilence(atLeast time.Duration) time.Time {
	for _, s := range slices.Backward(c.silences) {
		if s.length >= atLeast {
			return s.ended
		}
	}
	return time.Time{}
}

// isProbeDue reports whether to send a probe that waits for some time: none is running, and the cooldown has passed
// since anyone waited that long in vain. A shorter wait, by a caller with less time, does not restart the cooldown.
func (c *circuit) isProbeDue(wait time.Duration, s Settings) bool {
	return c.probe == nil && time.Since(c.lastSilence(wait)) >= s.Cooldown
}

// recordSilence records a wait of some length that has just ended, for a request sent at some time.
func (c *circuit) recordSilence(sent time.Time, length time.Duration) {
	if len(c.silences) == 0 || sent.Before(c.since) {
		c.since = sent
	}
	// Merging those of about the same length keeps the list short.
	longest := length
	for last := len(c.silences) - 1; last >= 0 && c.silences[last].length-c.silences[last].length/20 <= length; last-- {
		longest, c.silences = max(longest, c.silences[last].length), c.silences[:last]
	}
	c.silences = append(c.silences, silence{longest, time.Now()})
	c.cause = cmp.Or(c.cause, failure.ErrNoAnswer)
}

// trip opens the circuit for all callers at once.
func (c *circuit) trip(cause *failure.Error, s Settings) {
	c.recordSilence(time.Now().Add(-s.ResponseTimeout), s.ResponseTimeout)
	c.cause = cause
}

func (c *circuit) close() {
	if c.probe != nil {
		c.probe.end()
	}
	*c = circuit{}
}

func (c *circuit) startProbe() *probe {
	c.probe = &probe{circuit: c, started: time.Now(), over: make(chan struct{})}
	return c.probe
}

func (p *probe) end() {
	if p.circuit.probe == p {
		p.circuit.probe = nil
		close(p.over)
	}
}
