package registryclient

import (
	"context"
	"log/slog"
	"time"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/resolve"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/transport"
)

// Observer is told of a client's work, so that metrics and tracing need no dependency here. Either
// function may be nil. They are called concurrently, as the work ends, and must not block. No event
// holds a secret. A panic in one reaches the caller that it was called for.
type Observer struct {
	// Lookup is called once for each call of a provider method.
	Lookup func(context.Context, LookupEvent)
	// Request is called once for each HTTP request. When callers share one, the context has the
	// values of the first.
	Request func(context.Context, RequestEvent)
}

// LookupEvent is one call of a provider method.
type LookupEvent struct {
	// Operation is the method's name, such as "GetDigest".
	Operation string
	// Host is the registry that served the answer or, after a failure, the one that was named.
	// It is empty if the reference does not parse. Tenants choose it: mind that in a metric's label.
	Host string
	// Cache says whether a registry had to be asked.
	Cache CacheOutcome
	// Duration is how long the call took.
	Duration time.Duration
	// Reason is [metadata.Reason] of the call's error, and empty on success.
	Reason string
}

// CacheOutcome says where a look-up's answer came from.
type CacheOutcome string

const (
	// CacheHit means that no registry was asked.
	CacheHit CacheOutcome = "hit"
	// CacheMiss means that a registry was asked, or that the look-up failed.
	CacheMiss CacheOutcome = "miss"
	// CacheStale means that an old answer was served, because the registry is down.
	CacheStale CacheOutcome = "stale"
)

// RequestEvent is one HTTP request, up to the headers of its answer.
type RequestEvent struct {
	// Operation is what was asked for: "manifest", "blob", "tags" or "token". A "ping" asks /v2/ for a
	// challenge that a refusal lacked, and a "canary" checks whether a silent host is alive. Requests through
	// [Client.Transport] are "other".
	Operation string
	// Method is the HTTP method, and Host the host[:port] that it went to.
	Method, Host string
	// Status is the HTTP status, or 0 if there was no answer.
	Status int
	// Duration is how long the headers took.
	Duration time.Duration
	// Reason is [metadata.Reason] of the failure, and empty for a status below 400. A registry's
	// first challenge shows as "Unauthorized", and the loser of a hedge as "Canceled".
	Reason string
}

// WithObserver reports each look-up and each request to observer.
func WithObserver(observer Observer) Option {
	return func(c *config) error {
		c.observer = observer
		return nil
	}
}

// requests returns the callback that reports each request to the logger and the observer.
func (o Observer) requests(logger *slog.Logger) func(context.Context, transport.Exchange) {
	return func(ctx context.Context, x transport.Exchange) {
		logger.LogAttrs(ctx, slog.LevelDebug, "request", slog.String("method", x.Method), slog.String("host", x.Host),
			slog.String("for", string(x.Purpose)), slog.Int("status", x.Status), slog.Duration("duration", x.Duration))
		if o.Request != nil {
			o.Request(ctx, RequestEvent{
				Operation: string(x.Purpose), Method: x.Method, Host: x.Host, Status: x.Status, Duration: x.Duration, Reason: metadata.Reason(x.Err),
			})
		}
	}
}

// lookups returns the callback that reports each look-up to the observer, or nil if it has no Lookup function.
func (o Observer) lookups() func(context.Context, resolve.Lookup) {
	if o.Lookup == nil {
		return nil
	}
	return func(ctx context.Context, l resolve.Lookup) {
		outcome, served := CacheHit, l.Origin.Location
		switch {
		case l.Err != nil:
			outcome = CacheMiss
			if named, err := metadata.ParseReference(l.ImageRef); err == nil {
				served = named
			}
		case l.Origin.Stale:
			outcome = CacheStale
		case l.Origin.Fetched:
			outcome = CacheMiss
		}
		o.Lookup(ctx, LookupEvent{
			Operation: l.Method, Host: address.CanonicalHost(served.Registry), Cache: outcome, Duration: l.Duration, Reason: metadata.Reason(l.Err),
		})
	}
}
