package health

import (
	"net/http"
	"time"

	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
)

const (
	// ShortRetryAfter is the longest Retry-After that a look-up waits out. It holds up only the request that got
	// it: if all waited, the registry's quota would go unused, and then they would all come at once.
	ShortRetryAfter = 5 * time.Second
	// maxBackoff caps a Retry-After, in case a server sends a Unix time in place of seconds.
	maxBackoff = time.Hour
)

// backoff is a longer Retry-After that a host has given to one credential.
type backoff struct {
	cause *failure.Error
	given time.Time
}

func (m *Monitor) recordBackoff(key tenantKey, resp *http.Response) {
	if f := failure.FromResponse(resp); f.RetryAfter > ShortRetryAfter {
		const causeBytes = 160
		next := backoff{f, time.Now()}
		m.backoffs.PutUnless(key.credential, key, next, len(key.endpoint.Host)+causeBytes, func(present backoff) bool { return present.left() > next.left() })
	}
}

func (b backoff) left() time.Duration {
	return min(b.cause.RetryAfter, maxBackoff) - time.Since(b.given)
}

// backoffCause repeats a backoff that still holds, with what is left of the Retry-After that the
// host sent. Otherwise it returns nil.
func (m *Monitor) backoffCause(key tenantKey) *failure.Error {
	b, ok := m.backoffs.Get(key)
	if !ok || b.left() <= 0 {
		return nil
	}
	cause := b.cause.AsCached()
	cause.RetryAfter -= time.Since(b.given)
	return cause
}

// throttle limits the concurrency of a credential that a registry has answered with 429, as TCP
// limits its window: it halves on a 429, and grows by one for each window's worth of successes.
type throttle struct {
	window float64
	halved time.Time
	// growsFrom is when the window may grow again. It waits for twice the last Retry-After, since
	// growing too far costs another Retry-After.
	growsFrom time.Time
}

func (a *Attempt) tenantKey() tenantKey { return tenantKey{a.subject.Credential, a.Place().Endpoint} }

// window returns how many attempts a credential may have in flight, as far as 429s decide that.
func (m *Monitor) window(key tenantKey) int {
	t, ok := m.throttles.Get(key)
	if !ok || time.Since(t.halved) > m.Cooldown+m.ResponseTimeout {
		return half(m.MaxPerHost)
	}
	return min(int(t.window), half(m.MaxPerHost))
}

func (a *Attempt) slowDown(retryAfter time.Duration) {
	const throttleBytes = 64
	m, key := a.monitor, a.tenantKey()
	window := m.window(key)
	t := m.throttles.GetOrPut(key.credential, key, &throttle{}, len(key.endpoint.Host)+throttleBytes)
	// The attempts that were in flight together are one sign of overload, and not one each.
	if !a.begun.Before(t.halved) {
		t.window, t.halved, t.growsFrom = float64(half(window)), time.Now(), time.Now().Add(2*min(retryAfter, maxBackoff))
	}
}

func (a *Attempt) speedUp() {
	if t, ok := a.monitor.throttles.Get(a.tenantKey()); ok && !time.Now().Before(t.growsFrom) {
		t.window += 1 / t.window
	}
}
