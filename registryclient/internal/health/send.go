package health

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
	"github.com/releasemeta/releasemeta/registryclient/internal/transport"
)

// exchange is one request of an attempt, and the watch that is kept while it waits for headers.
type exchange struct {
	attempt    *Attempt
	backend    *backend
	hop        transport.Hop
	connection transport.Connection
	sent       time.Time
	// services are those to send a canary to if it is silent. The first is the one that it goes to.
	services []checkpoint
	// outcome is set once, by the request or by the watch, whichever is first.
	outcome       atomic.Pointer[outcome]
	cancelRequest context.CancelCauseFunc
	cancelWatch   context.CancelFunc
}

type outcome struct {
	resp     *http.Response
	err      error
	panicked *async.Panic
	byCopy   bool
}

// Send implements [transport.Sender]. It sends a request if its service's circuit allows, finds out
// what is to blame if it is silent, and records the result.
func (a *Attempt) Send(hop transport.Hop) (*http.Response, error) {
	key := a.monitor.serviceOf(hop)
	s, err := a.admit(hop.Context(), key)
	if err != nil {
		return nil, err
	}
	x, canaryDelay := a.newExchange(hop, key, s)
	result := x.run(canaryDelay)
	result.panicked.Raise()
	x.record(result)
	if result.err != nil {
		return nil, result.err
	}
	result.resp.Body = async.OnProgress(result.resp.Body, a.Heard)
	return result.resp, nil
}

func (a *Attempt) newExchange(hop transport.Hop, key serviceKey, s *service) (x *exchange, canaryDelay time.Duration) {
	m := a.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	x = &exchange{attempt: a, backend: a.backend(), hop: hop, sent: time.Now(), services: []checkpoint{s.checkpoint(key)}}
	if key.realm != "" {
		// With a cached challenge the token request goes first. The registry gets a canary too, or a
		// host that is down would cost one timeout for the token, and another for the registry.
		registryKey := m.serviceAt(hop.Registry, key.scheme, address.APIHost(hop.Registry.Host), "")
		x.services = append(x.services, m.services.GetOrAdd(registryKey).checkpoint(registryKey))
	}
	// The timeout is short for an attempt that a circuit let through only briefly, and for one that has
	// already waited a whole timeout, as when auth goes on without the token that it waited for.
	hasTimedOutOnce := !a.ended && time.Since(a.unansweredSince()) >= m.ResponseTimeout
	if a.brief || hasTimedOutOnce {
		x.hop.Timeout = m.canaryDelay()
	}
	a.lastSent, a.canaryAtOnce = x.services[0], s.needsCanaryAtOnce()
	if a.canaryAtOnce {
		return x, 0
	}
	return x, max(m.canaryDelay(), a.slowAnswerTime())
}

// canaryDelay is the hedge delay, unless that would leave a canary no time.
func (s Settings) canaryDelay() time.Duration { return min(s.HedgeDelay, s.ResponseTimeout/2) }

func (x *exchange) run(canaryDelay time.Duration) *outcome {
	// Only the loser is cancelled. The winner's body needs its context, which ends with the attempt's.
	var requestCtx, watchCtx context.Context
	requestCtx, x.cancelRequest = context.WithCancelCause(x.hop.Context())
	watchCtx, x.cancelWatch = context.WithCancel(x.hop.Context())
	defer async.AfterFunc(canaryDelay, func() {
		var result *outcome
		if panicked := async.Catch(func() { result = x.watch(watchCtx) }); panicked != nil {
			result = &outcome{panicked: panicked}
		}
		if result != nil && x.outcome.CompareAndSwap(nil, result) {
			x.cancelRequest(result.err)
		}
	}).Discard()

	hop := x.hop
	hop.Request, hop.Connection = hop.WithContext(requestCtx), &x.connection
	own := &outcome{}
	own.panicked = async.Catch(func() { own.resp, own.err = x.attempt.monitor.transport.Send(hop) })
	if x.outcome.CompareAndSwap(nil, own) {
		x.convictIfTimedOut(own.err) // This needs the canary, which cancelWatch ends.
		x.cancelWatch()
	} else if x.outcome.Load().byCopy {
		x.attempt.monitor.transport.DropPool(&x.connection)
	}
	return x.outcome.Load()
}

// watch runs once the request is silent. It returns an outcome if it has one for the request.
func (x *exchange) watch(ctx context.Context) *outcome {
	m := x.attempt.monitor
	var result *outcome
	async.For(len(x.services), len(x.services), func(i int) {
		c, err := m.canaries.Do(ctx, x.services[i], func() *canary {
			return &canary{monitor: m, checkpoint: x.services[i], since: x.sent, registry: x.hop.Registry, backend: x.backend}
		})
		switch {
		case i > 0 || err != nil:
		case c.timedOut:
			result = &outcome{err: failure.ErrNoAnswer}
		case x.connection.Reused() && x.mayCopy(ctx):
			// Only a response to the copy shows that the pooled connection has died: a request that hangs would hang on any.
			if resp, err := m.transport.SendCopy(ctx, x.hop); err == nil {
				result = &outcome{resp: resp, byCopy: true}
			}
		}
	})
	return result
}

// mayCopy takes a copy from the service's ration, unless a queue or a slow backend would explain the silence.
// Otherwise it waits in case another request's copy shows that the pooled connections are dead.
func (x *exchange) mayCopy(ctx context.Context) bool {
	m, s := x.attempt.monitor, x.services[0].service
	m.mu.Lock()
	overtaken, unusuallySlow := !s.newestAnswered.Before(x.sent), time.Since(x.sent) >= 2*x.attempt.slowest()
	allowed := overtaken && unusuallySlow && s.copies.take(m.Settings)
	m.mu.Unlock()
	return allowed || x.connection.AwaitDrop(ctx)
}

// convictIfTimedOut opens the circuit of each service whose canary has been silent beside a request
// that has timed out.
func (x *exchange) convictIfTimedOut(err error) {
	if err == nil || x.hop.Context().Err() != nil || failure.Of(err).Contact != failure.TimedOut {
		return
	}
	m := x.attempt.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, atSend := range x.services {
		if c := atSend.service.canary; c != nil && !atSend.answeredSince() && time.Since(c.sent) >= m.ResponseTimeout/2 {
			atSend.service.trip(failure.ErrNoAnswer, m.Settings)
		}
	}
}

func (x *exchange) record(result *outcome) {
	a, atSend := x.attempt, x.services[0]
	m := a.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	if result.err != nil && x.hop.Context().Err() != nil {
		// A reused connection may be dead even though the service answers others.
		mayBeDead := x.connection.Reused() && time.Since(x.sent) >= m.canaryDelay()
		atSend.service.abandoned = atSend.service.abandoned || !atSend.answeredSince() || mayBeDead
		return
	}
	if atSend.record(result.err, x.sent, m.Settings) {
		a.tripped = append(a.tripped, atSend.service)
	}
	if result.err == nil {
		a.heard()
		if !result.byCopy {
			x.backend.recordLatency(time.Since(x.sent), m.Settings)
		}
		if result.resp.StatusCode < http.StatusBadRequest {
			x.backend.lastSuccess = time.Now()
		} else {
			m.recordBackoff(tenantKey{a.subject.Credential, atSend.key.Endpoint}, result.resp)
		}
	}
}
