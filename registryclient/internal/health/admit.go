package health

import (
	"context"
	"slices"
	"time"

	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
	"github.com/releasemeta/releasemeta/registryclient/internal/transport"
)

// Turn is how far a caller has got through its other places, and so how much this one matters to it.
type Turn int

const (
	// Early means that there are other mirrors, so a suspect circuit can wait until after them.
	Early Turn = iota + 1
	// Normal means that the other mirrors have had their turn.
	Normal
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
	if cause := a.pass(&s.circuit, false); cause != nil {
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
	arrived, limit := time.Now(), a.patience().asProbe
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
		case <-time.After(wait):
		case <-ctx.Done():
		}
		a.monitor.mu.Lock()
	}
}

// pass returns nil if a circuit lets the attempt through. unproven says that the evidence against
// the circuit may not apply to what this attempt asks for, which is then worth a brief try.
func (a *Attempt) pass(c *circuit, unproven bool) *failure.Error {
	settings, patience := a.monitor.settings, a.patience()
	state := c.state(patience, settings)
	if state == closed || a.turn == Retry || a.ended {
		return nil
	}
	// Probes that another place soon answers never find a slow recovery, so a caller with nowhere
	// else to go gets a probe of its own.
	needsLongProbe := state == open && c.hasCooledDown(patience.inAll, settings)
	switch canProbe := c.probe == nil; {
	case canProbe && (c.hasCooledDown(patience.asProbe, settings) || needsLongProbe && a.turn == LastResort):
		a.probes = append(a.probes, c.startProbe())
		a.expectSilence()
		return nil
	case state == suspect && a.turn == Early:
		a.postponedTo = Normal
	case state == suspect:
		return nil
	case unproven && a.turn == LastResort:
		a.brief = true
		return nil
	case unproven, needsLongProbe && canProbe:
		a.postponedTo = LastResort
	}
	return c.cause.Repeated()
}

// PostponedTo returns the later turn at which a circuit that has stopped the attempt would let
// another through, or 0.
func (a *Attempt) PostponedTo() Turn {
	a.monitor.mu.Lock()
	defer a.monitor.mu.Unlock()
	return a.postponedTo
}
