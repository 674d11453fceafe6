package health

import (
	"context"
	"slices"
	"time"

	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
	"github.com/releasemeta/releasemeta/registryclient/internal/transport"
)

// Admit returns an error if the service that a hop goes to must not be asked now. Send calls it, so
// it is only needed before waiting for a request that another attempt sends.
func (a *Attempt) Admit(hop transport.Hop) error {
	_, err := a.admit(hop.Context(), a.monitor.serviceOf(hop))
	return err
}

// IsFailing reports whether the service that a hop goes to has left anything unanswered since its last answer.
func (a *Attempt) IsFailing(hop transport.Hop) bool {
	key := a.monitor.serviceOf(hop)
	a.monitor.mu.Lock()
	defer a.monitor.mu.Unlock()
	s := a.monitor.services.GetOrAdd(key)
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
	s := m.services.GetOrAdd(key)
	if slices.Contains(a.admitted, s) {
		return s, nil
	}
	a.awaitProbe(ctx, &s.circuit)
	s.countCanary()
	if cause := a.consult(&s.circuit, false); cause != nil {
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
		wait := min(limit-time.Since(arrived), a.monitor.HedgeDelay-time.Since(c.probe.started))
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

// consult applies a circuit to the attempt. It returns the circuit's cause if the attempt must stop.
func (a *Attempt) consult(c *circuit, onlyOthersHung bool) *failure.Error {
	if a.ended {
		return nil // What still sends is a shared request, such as for a token, that other attempts wait for.
	}
	settings, patience := a.monitor.Settings, a.patience()
	switch decide(situation{
		state:          c.state(patience, settings),
		turn:           a.turn,
		shortProbeDue:  c.isProbeDue(patience.probeWait, settings),
		fullProbeDue:   c.isProbeDue(patience.fullWait, settings),
		onlyOthersHung: onlyOthersHung,
	}) {
	case ask:
		return nil
	case askAsProbe:
		a.probes = append(a.probes, c.startProbe())
		a.expectSilence()
		return nil
	case askBriefly:
		a.brief = true
		return nil
	case postponeBehindMirrors:
		a.status.PostponedTo = AfterMirrors
	case postponeToLast:
		a.status.PostponedTo = LastResort
	case skip:
	}
	return c.cause.AsCached()
}
