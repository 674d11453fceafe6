package registryclient

import (
	"context"
	"log/slog"
	"time"

	"github.com/releasemeta/releasemeta/internal/wire"
	"github.com/releasemeta/releasemeta/metadata"
)

// Observer is told of a client's work, so that metrics and tracing need no dependency here. Either
// function may be nil. They are called concurrently, as the work ends, and must not block. No event
// holds a secret.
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
	// Operation is what was asked for: "manifest", "blob" or "token".
	Operation string
	// Method is the HTTP method, and Host the host[:port] that it went to.
	Method, Host string
	// Status is the HTTP status, or 0 if there was no answer.
	Status int
	// Duration is how long the headers took.
	Duration time.Duration
	// Reason is [metadata.Reason] of the failure, and empty for a status below 400. A registry's
	// first challenge shows as "Unauthorized", and a request that was overtaken as "Canceled".
	Reason string
}

// WithObserver reports each look-up and each request to observer.
func WithObserver(observer Observer) Option {
	return func(c *config) error {
		c.observer = observer
		return nil
	}
}

func (s *shared) observeRequest(ctx context.Context, x wire.Exchange) {
	event := RequestEvent{
		Operation: x.Subject, Method: x.Method, Host: x.Host, Status: x.Status, Duration: x.Duration, Reason: metadata.Reason(x.Err),
	}
	s.logger.LogAttrs(ctx, slog.LevelDebug, "request", slog.String("method", x.Method), slog.String("host", x.Host),
		slog.String("for", x.Subject), slog.Int("status", x.Status), slog.Duration("duration", x.Duration))
	if s.observer.Request != nil {
		s.observer.Request(ctx, event)
	}
}

// observeLookup reports a look-up that ended with found or err.
func (l *lookup) observeLookup(ctx context.Context, operation string, started time.Time, found *resolved, err error) {
	event := LookupEvent{Operation: operation, Cache: CacheHit, Duration: time.Since(started), Reason: metadata.Reason(err)}
	switch {
	case found.manifest.stale:
		event.Cache = CacheStale
	case l.asked || err != nil:
		event.Cache = CacheMiss
	}
	switch {
	case found.manifest.content != nil:
		event.Host = l.route.places[found.manifest.place].Host
	case l.route != nil:
		event.Host = l.route.host
	}
	l.observer.Lookup(ctx, event)
}

// logChoice says why a place was or was not asked for a target.
func (s *shared) logChoice(ctx context.Context, choice string, location metadata.Reference, cause error) {
	if !s.logger.Enabled(ctx, slog.LevelDebug) {
		return
	}
	attrs := []slog.Attr{slog.String("location", location.String())}
	if cause != nil {
		attrs = append(attrs, slog.String("cause", cause.Error()))
	}
	s.logger.LogAttrs(ctx, slog.LevelDebug, choice, attrs...)
}
