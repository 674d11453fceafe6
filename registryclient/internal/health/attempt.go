package health

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/batch"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/pullsecret"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
)

// Subject is who asks which place for what.
type Subject struct {
	Credential pullsecret.ID
	Place      address.Place
	Kind       oci.Kind
	// Name is the tag or the digest.
	Name string
}

// Attempt is the asking of one place for one thing, which may take several requests: a challenge,
// a token, redirects. It is the [transport.Sender] for all of them.
type Attempt struct {
	monitor *Monitor
	subject Subject
	turn    Turn
	// ctx ends when the caller has no more use for the attempt.
	ctx context.Context
	// onSilence is signalled, without blocking, when the attempt is found silent.
	onSilence chan<- struct{}

	// The monitor's lock guards the rest.
	slot     *slot
	begun    time.Time
	admitted []*service
	probes   []*probe
	// blamed is the repository circuit that its silence has counted against.
	blamed *circuit
	// tripped has the services that this attempt could not connect to.
	tripped []*service
	// brief says that its requests get only a short timeout: see [Settings.canaryDelay].
	brief bool
	// lastSent is the service of its latest request, and canaryAtOnce says that a canary went with it.
	lastSent     checkpoint
	canaryAtOnce bool
	ended        bool

	status     Status
	hedgeDelay time.Duration
	hedgeTimer *async.Timer
	lastHeard  time.Time
	// pauses counts the waits under way that are the client's own, and so are no silence.
	pauses int
}

// NewAttempt returns an attempt whose silence counts from now. The caller must call
// [Attempt.Begin], and then [Attempt.End] and [Attempt.Release] whatever Begin returns.
func (m *Monitor) NewAttempt(ctx context.Context, subject Subject, turn Turn, onSilence chan<- struct{}) *Attempt {
	a := &Attempt{monitor: m, subject: subject, turn: turn, ctx: ctx, onSilence: onSilence, hedgeDelay: m.HedgeDelay, lastHeard: time.Now()}
	m.mu.Lock()
	defer m.mu.Unlock()
	a.hedgeTimer = async.AfterFunc(a.hedgeDelay, a.checkSilence)
	return a
}

// Place returns the place that the attempt asks.
func (a *Attempt) Place() address.Place { return a.subject.Place }

// Begin waits for a slot at the registry. It returns an error if the repository's circuit, for this
// credential, stops the attempt.
func (a *Attempt) Begin() error {
	if err := a.acquireSlot(); err != nil {
		return failure.Of(err)
	}
	m := a.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	a.lastHeard, a.begun = a.silentSince(), time.Now()
	if r, ok := m.repositories.Get(a.repositoryKey()); ok {
		a.awaitProbe(a.ctx, &r.circuit)
		if cause := a.consult(&r.circuit, r.onlyOthersHung(a.subject.Name)); cause != nil {
			return cause
		}
	}
	a.consultBackend()
	return nil
}

// End records how the attempt ended. Only the first call counts. If the attempt's context has ended,
// the attempt was abandoned, and err does not matter.
func (a *Attempt) End(err error) {
	m := a.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	if a.ended {
		return
	}
	a.ended = true
	a.hedgeTimer.Discard()
	switch f, _ := errors.AsType[*failure.Error](err); {
	case errors.Is(context.Cause(a.ctx), async.ErrSuperseded): // Another request was quicker, perhaps here, so its silence proves nothing.
	case a.ctx.Err() != nil:
		a.blame(a.unansweredSince(), a.timeLeft() <= 0)
	case err == nil:
		a.recordAnswer()
		a.backend().hang = hang{}
		a.speedUp()
	case f == nil || f.Cached:
	case f.Contact == failure.TimedOut:
		a.blame(time.Now().Add(-m.ResponseTimeout), true)
	case f.Contact == failure.Answered:
		a.recordAnswer()
		// A 503 is how nginx limits rates. Only a check, which waits for its turn, can afford to assume that.
		if errors.Is(f, metadata.ErrRateLimited) || f.Status == http.StatusServiceUnavailable && batch.From(a.ctx) != nil {
			a.slowDown(f.RetryAfter)
		}
	}
	for _, p := range a.probes {
		p.end()
	}
}

// recordAnswer closes the circuits that an answer from the place, even a refusal, proves wrong.
func (a *Attempt) recordAnswer() {
	if r, ok := a.monitor.repositories.Get(a.repositoryKey()); ok {
		r.close()
		a.monitor.repositories.Remove(a.repositoryKey())
	}
	// The attempt got through another way, such as plain HTTP, so the circuits that it opened on the
	// way must not stop the next one.
	for _, s := range a.tripped {
		s.close()
	}
}

func (a *Attempt) timeLeft() time.Duration { return async.TimeLeft(a.ctx) }

func (a *Attempt) patience() patience {
	p := a.monitor.patience(a.timeLeft())
	// At a registry that has lately been slow, a wait of about that length shows a queue, and opens no circuit.
	p.fullWait = min(max(p.fullWait, 2*a.slowest()), a.monitor.ResponseTimeout)
	return p
}
