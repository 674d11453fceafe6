package health

import (
	"context"
	"slices"
	"time"

	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
	"github.com/releasemeta/releasemeta/registryclient/internal/transport"
)

// Turn is how far a caller has got through its other places, and so how much this one matters to it.
type Turn int

const (
	// FirstChoice means that there are other mirrors, so a suspect circuit can wait until after them.
	FirstChoice Turn = iota + 1
	// AfterMirrors means that the other mirrors have had their turn.
	AfterMirrors
	// LastResort means that every other place has had its turn, the source too.
	LastResort
	// Retry follows the caller's own transient failure there. No circuit stops it, since that
	// failure may be what opened one.
	Retry
)

// Admit returns an error if the service that a hop goes to must not be asked now. Send calls it, so
// it is only needed before waiting for a request that another attempt sends.
func (a *Attempt) Admit(hop transport.Hop) error {
	_, err := a.admit(hop.Context(), a.monitor.serviceOf(hop))
	return err
}

// IsFailing reports whether the service that a hop goes to has been silent or unreachable since its
// last answer.
func (a *Attempt) IsFailing(hop transport.Hop) bool {
	key := a.monitor.serviceOf(hop)
	a.monitor.mu.Lock()
	defer a.monitor.mu.Unlock()
	s := getOrAdd(a.monitor.services, key)
	s.countCanary()
	return s.cause != nil
}

func (a *Attempt) admit(ctx context.Context, key serviceKey) (*service, error) {
	m := a.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	if cause := m.backoffCause(tenantKey{a.subject.Credential, key.Endpoint}); cause != nil {
		return nil, cause
	}
	s := getOrAdd(m.services, key)
	if slices.Contains(a.admitted, s) {
		return s, nil
	}
	a.awaitProbe(ctx, &s.circuit)
	s.countCanary()
	if cause := a.obey(&s.circuit, a.decide(&s.circuit, false)); cause != nil {
		return nil, cause
	}
	a.admitted = append(a.admitted, s)
	return s, nil
}

// awaitProbe gives another attempt's probe a hedge delay to close a circuit, so that the callers who
// arrive with it after an outage are not turned away. It releases the lock while it waits.
func (a *Attempt) awaitProbe(ctx context.Context, c *circuit) {
	if c.probe == nil || a.turn == Retry {
		return
	}
	arrived, limit := time.Now(), a.patience().probeWait
	a.pauses++
	defer a.resume()
	for c.probe != nil && ctx.Err() == nil {
		wait := min(limit-time.Since(arrived), a.monitor.settings.HedgeDelay-time.Since(c.probe.started))
		if wait <= 0 {
			return
		}
		over := c.probe.over
		a.monitor.mu.Unlock()
		select {
		case <-over:
		case <-async.After(wait):
		case <-ctx.Done():
		}
		a.monitor.mu.Lock()
	}
}

// decision is what a circuit says to an attempt.
type decision int

const (
	proceed decision = iota
	// proceedAsProbe makes it the circuit's probe.
	proceedAsProbe
	// proceedBriefly gives its requests only a short timeout.
	proceedBriefly
	// afterOtherMirrors and afterAllOthers stop it, but a later turn would get through.
	afterOtherMirrors
	afterAllOthers
	stop
)

// decide applies a circuit to the attempt. onlyOthersHung says that all the evidence is about another
// image than the one that it asks for.
func (a *Attempt) decide(c *circuit, onlyOthersHung bool) decision {
	settings, patience := a.monitor.settings, a.patience()
	state, noProbeYet := c.state(patience, settings), c.probe == nil
	switch {
	case state == closed || a.turn == Retry || a.ended:
		return proceed
	case noProbeYet && c.hasCooledDown(patience.probeWait, settings):
		return proceedAsProbe
	case state == suspect && a.turn == FirstChoice:
		return afterOtherMirrors
	case state == suspect:
		return proceed
	}
	// The circuit is open. A hedged probe is cancelled too soon to see a slow recovery, so a caller
	// with no other place left may send one that waits for the whole timeout.
	longProbeIsDue := noProbeYet && c.hasCooledDown(patience.fullWait, settings)
	switch {
	case !longProbeIsDue && !onlyOthersHung:
		return stop
	case a.turn != LastResort:
		return afterAllOthers
	case longProbeIsDue:
		return proceedAsProbe
	}
	return proceedBriefly
}

// obey carries out a circuit's decision. It returns the circuit's cause if the attempt must stop.
func (a *Attempt) obey(c *circuit, d decision) *failure.Error {
	switch d {
	case proceed:
	case proceedAsProbe:
		a.probes = append(a.probes, c.startProbe())
		a.expectSilence()
	case proceedBriefly:
		a.brief = true
	case afterOtherMirrors:
		a.postponedTo = AfterMirrors
		return c.cause.AsCached()
	case afterAllOthers:
		a.postponedTo = LastResort
		return c.cause.AsCached()
	case stop:
		return c.cause.AsCached()
	}
	return nil
}

// PostponedTo returns the later turn at which a circuit that has stopped the attempt would let
// another through, or 0.
func (a *Attempt) PostponedTo() Turn {
	a.monitor.mu.Lock()
	defer a.monitor.mu.Unlock()
	return a.postponedTo
}
