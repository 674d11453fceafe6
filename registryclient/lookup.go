package registryclient

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/releasemeta/releasemeta/internal/failure"
	"github.com/releasemeta/releasemeta/internal/hostpolicy"
	"github.com/releasemeta/releasemeta/internal/wire"
	"github.com/releasemeta/releasemeta/metadata"
)

// lookup is one call of a provider method.
type lookup struct {
	*shared
	credential *wire.Credential
	route      *route
	options    metadata.Options
	// asked says that the cache was not enough.
	asked bool
}

// need is how much of an image a method needs.
type need int

const (
	// needPlace is needManifest, unless there is only the named place to find.
	needPlace need = iota
	// needManifest is the named manifest, or an explicit platform's.
	needManifest
	// needConfig is one platform's manifest and config.
	needConfig
)

// run is the path that every provider method takes.
func (l *lookup) run(ctx context.Context, c *Client, operation string, what need, imageRef string, pullSecret []byte, opts []metadata.Option) (found resolved, err error) {
	l.shared, l.options = c.shared, metadata.NewOptions(opts...)
	if l.observer.Lookup != nil {
		started := time.Now()
		defer func() { l.observeLookup(ctx, operation, started, &found, err) }()
	}

	if l.route, err = l.shared.route(ctx, c.rules.Load(), imageRef, l.options.Direct); err != nil {
		return resolved{}, err
	}
	if l.credential, err = l.cache.credential(pullSecret); err != nil {
		return resolved{}, l.errorf(metadata.ErrInvalidPullSecret, "%v", err)
	}
	switch {
	case ctx.Err() != nil:
		return resolved{}, &metadata.Error{Ref: imageRef, Err: ctx.Err()}
	case len(l.route.places) == 0:
		nowhere := l.errorf(metadata.ErrNotFound, "the rule for %s leaves no place to look", l.route.rule)
		return resolved{}, l.withHint(nowhere)
	case what == needPlace && l.route.staysPut():
		return resolved{}, nil
	}
	return l.resolve(ctx, what)
}

func (l *lookup) errorf(class error, format string, args ...any) *metadata.Error {
	return &metadata.Error{Ref: l.route.imageRef, Err: class, Detail: fmt.Sprintf(format, args...)}
}

// withHint points out a digest-only rule to a caller whose tag could not be resolved.
func (l *lookup) withHint(e *metadata.Error) *metadata.Error {
	e.DigestOnlyRule = l.route.digestOnlyRule
	return e
}

// errorFrom sums up the places' failures to supply a target. ctxErr is set if the caller gave up.
func (r *route) errorFrom(t target, failures []*failure.Error, ctxErr error) *metadata.Error {
	e := &metadata.Error{Ref: r.imageRef, Err: ctxErr}
	if ctxErr == nil {
		e.RetryAfter, e.Err = failure.Verdict(hostpolicy.Deciding(r.places, failures))
	}
	for place, f := range failures {
		if f != nil {
			e.Attempts = append(e.Attempts, metadata.Attempt{Location: r.at(place, t.tag, t.digest), Err: f})
		}
	}
	return e
}

// task is the policy's view of getting a target from the route's places.
func task[T any](l *lookup, t target, order []int, ask func(context.Context, *wire.Session, int) (T, error)) *hostpolicy.Task[T] {
	s, credential, r := l.shared, l.credential, l.route
	return &hostpolicy.Task[T]{
		Credential: credential.ID,
		Places:     r.places,
		Order:      order,
		Ask: func(ctx context.Context, place int, heard func()) (T, error) {
			value, err := ask(ctx, s.wire.Session(credential, r.places[place].Place, heard), place)
			if errors.Is(err, metadata.ErrUnauthorized) {
				s.cache.endTerm(credential.ID, r.places[place].Place)
			}
			return value, err
		},
		Note: func(ctx context.Context, choice string, place int, cause error) {
			s.logChoice(ctx, choice, r.at(place, t.tag, t.digest), cause)
		},
	}
}
