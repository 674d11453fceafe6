package health

import (
	"net/url"
	"time"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
	"github.com/releasemeta/releasemeta/registryclient/internal/transport"
)

// serviceKey is a registry, a token service or a blob store, on one scheme.
type serviceKey struct {
	address.Endpoint
	scheme string
	// realm is a token service's URL. It may share a host with its registry, and fail alone.
	realm string
}

func (m *Monitor) serviceOf(hop transport.Hop) serviceKey {
	return m.serviceAt(hop.Registry, hop.URL.Scheme, hop.URL.Host, hop.Realm)
}

func (m *Monitor) serviceAt(registry address.Endpoint, scheme, host, realm string) serviceKey {
	host = address.CanonicalHost(host)
	return serviceKey{address.Endpoint{Host: host, Insecure: m.transport.Insecure(registry, host)}, scheme, realm}
}

func (k serviceKey) canaryURL() *url.URL {
	if realm, err := url.Parse(k.realm); err == nil && k.realm != "" {
		return realm
	}
	return &url.URL{Scheme: k.scheme, Host: k.Host, Path: "/v2/"}
}

// service is the health of one service, for all tenants. Any HTTP response closes its circuit.
type service struct {
	circuit
	// answers counts its responses, so that a request can tell whether there has been one since it
	// was sent.
	answers uint64
	// newestAnswered is when the newest request that it has answered was sent.
	newestAnswered time.Time
	// abandoned says that its last request was given up on, unanswered.
	abandoned bool
	// canary is the one in flight, unless the service has answered since that was sent.
	canary *canary
	// canaries and copies are the budgets for the requests that no caller has asked for.
	canaries, copies ration
}

// ration allows one request in each response timeout, and saves up one more, since a hedge may cancel the first.
// The zero value is full.
type ration struct{ fullAt time.Time }

func (r *ration) take(s Settings) bool {
	debt := max(time.Until(r.fullAt), 0)
	if debt > s.ResponseTimeout {
		return false
	}
	r.fullAt = time.Now().Add(debt + s.ResponseTimeout)
	return true
}

// needsCanaryAtOnce reports whether a request should not wait for the hedge delay before it sends a canary.
func (s *service) needsCanaryAtOnce() bool { return s.abandoned || s.cause != nil }

func (s *service) recordAnswer(sent time.Time) {
	s.answers++
	if sent.After(s.newestAnswered) {
		s.newestAnswered = sent
	}
	s.abandoned, s.canary = false, nil
	s.close()
}

// countCanary records how long the canary in flight has been silent so far.
func (s *service) countCanary() {
	if c := s.canary; c != nil && time.Since(c.sent) > 0 {
		s.recordSilence(c.since, time.Since(c.sent))
	}
}

// checkpoint is a service at the moment when a request was sent.
type checkpoint struct {
	key     serviceKey
	service *service
	answers uint64
}

func (s *service) checkpoint(key serviceKey) checkpoint { return checkpoint{key, s, s.answers} }

// answeredSince reports whether the service has answered anyone since the checkpoint.
func (c checkpoint) answeredSince() bool { return c.service.answers != c.answers }

// record notes what the request's result says about the service, and reports whether that has
// opened its circuit. A failure to connect does only if it was slow: finding a quick one again costs nothing.
func (c checkpoint) record(err error, sent time.Time, settings Settings) (tripped bool) {
	if err == nil || failure.Of(err).Contact == failure.Answered { // A bad certificate is an answer too.
		c.service.recordAnswer(sent)
		return false
	}
	tripped = failure.Of(err).Contact == failure.Unreachable && !c.answeredSince() && time.Since(sent) >= settings.canaryDelay()
	if tripped {
		c.service.trip(failure.Of(err), settings)
	}
	return tripped
}
