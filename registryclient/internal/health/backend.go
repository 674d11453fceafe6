package health

import (
	"time"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/pullsecret"
)

// witnessesNeeded is how many credentials must time out before a backend is taken to hang for all.
const witnessesNeeded = 3

// backendKey is one registry's manifests, blobs or tag lists.
type backendKey struct {
	endpoint address.Endpoint
	kind     oci.Kind
}

// backend is what lies behind a registry's /v2/. It may be slow, or hang for everyone, while canaries are
// answered. A tenant could cause that on purpose, so it stops no request, and only changes how long they wait.
type backend struct {
	hang
	lastSuccess time.Time
	// slowest is the longest that a response has taken, since the last long spell with none over the hedge delay.
	slowest  time.Duration
	lastSlow time.Time
}

// hang is the evidence that a backend hangs, since it last served anyone.
type hang struct {
	circuit
	// witnesses are the credentials that have timed out.
	witnesses []pullsecret.ID
	// nextFullWait is when a caller next waits the whole timeout, to find a slow recovery.
	nextFullWait time.Time
	// nextFullWaitOfHung is nextFullWait for credentials that have already hung in the repository that they
	// ask. If they shared that one, they could take every full wait from tenants who would be answered.
	nextFullWaitOfHung time.Time
}

func (b *backend) recordLatency(took time.Duration, s Settings) {
	if took >= s.HedgeDelay {
		b.slowest, b.lastSlow = max(b.slowest, took), time.Now()
	} else if time.Since(b.lastSlow) > s.Cooldown {
		b.slowest = 0
	}
}

func (m *Monitor) backend(registry address.Endpoint, kind oci.Kind) *backend {
	return m.backends.GetOrAdd(backendKey{registry, backendOf(kind)})
}

func (a *Attempt) backend() *backend { return a.monitor.backend(a.Place().Endpoint, a.subject.Kind) }

// slowest returns the slowest recent response of the attempt's backend, or of the manifests, which are read first.
func (a *Attempt) slowest() time.Duration {
	return max(a.backend().slowest, a.monitor.backend(a.Place().Endpoint, oci.ManifestKind).slowest)
}

// consultBackend marks the attempt as not worth a long wait, if its backend hangs for everyone.
func (a *Attempt) consultBackend() {
	b, settings := a.backend(), a.monitor.Settings
	if len(b.witnesses) < witnessesNeeded || b.state(a.patience(), settings) != open {
		return
	}
	next := &b.nextFullWait
	if r, ok := a.monitor.repositories.Get(a.repositoryKey()); ok && !r.lastSilence(2*settings.HedgeDelay).IsZero() {
		next = &b.nextFullWaitOfHung
	}
	if time.Now().Before(*next) {
		a.status.BackendDown = true
		a.expectSilence()
		return
	}
	*next = time.Now().Add(settings.ResponseTimeout + settings.Cooldown)
}

// LastSuccess returns when a registry last served a kind of request.
func (m *Monitor) LastSuccess(registry address.Endpoint, kind oci.Kind) time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.backend(registry, kind).lastSuccess
}
