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
	circuit
	// witnesses are the credentials that have timed out since anyone was served.
	witnesses []pullsecret.ID
	// nextFullWait is when a caller next waits the whole timeout, to find a slow recovery.
	nextFullWait time.Time
	// nextFullWaitOfHung is nextFullWait for credentials that have already hung in the repository that they
	// ask. If they shared that one, they could take every full wait from tenants who would be answered.
	nextFullWaitOfHung time.Time

	responses
}

// responses is how a backend has lately answered.
type responses struct {
	// slowest is the longest that a response has taken, since the last long spell with none over the hedge delay.
	slowest  time.Duration
	lastSlow time.Time
	quota    quota
}

func (r *responses) recordLatency(took time.Duration, s Settings) {
	if took >= s.HedgeDelay {
		r.slowest, r.lastSlow = max(r.slowest, took), time.Now()
	} else if time.Since(r.lastSlow) > s.Cooldown {
		r.slowest = 0
	}
}

func (a *Attempt) backend() *backend {
	return getOrAdd(a.monitor.backends, backendKey{a.subject.Place.Endpoint, backendOf(a.subject.Kind)})
}

// slowest returns the slowest recent response of the attempt's backend, or of the manifests, which are read first.
func (a *Attempt) slowest() time.Duration {
	return max(a.backend().slowest, getOrAdd(a.monitor.backends, backendKey{a.subject.Place.Endpoint, oci.ManifestKind}).slowest)
}

// consultBackend marks the attempt as not worth a long wait, if its backend hangs for everyone.
func (a *Attempt) consultBackend() {
	b, settings := a.backend(), a.monitor.settings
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

func (a *Attempt) recordServed() {
	b := a.backend()
	*b = backend{responses: b.responses}
	a.speedUp()
}
