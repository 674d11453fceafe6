package metadata

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/printable"
)

// The classes of failure. Test for them with [errors.Is].
var (
	// ErrInvalidReference means that the image reference does not parse.
	ErrInvalidReference = errclass.New("InvalidReference", "invalid image reference")
	// ErrInvalidPullSecret means that the pull secret does not parse, or that its entry for a
	// place that was to be asked is broken.
	ErrInvalidPullSecret = errclass.New("InvalidPullSecret", "invalid pull secret")
	// ErrNotFound means that every place said that it lacks the image, or that the rules leave
	// no place to ask.
	ErrNotFound = errclass.New("NotFound", "not found")
	// ErrUnauthorized means that access was refused. Some registries say so of a repository
	// that does not exist.
	ErrUnauthorized = errclass.New("Unauthorized", "unauthorized")
	// ErrTLS means that a host's certificate is not trusted, or that the handshake failed.
	ErrTLS = errclass.New("TLS", "TLS failure")
	// ErrRateLimited means that a registry wants fewer requests. See [Error.RetryAfter].
	ErrRateLimited = errclass.New("RateLimited", "rate limited")
	// ErrUnavailable means that a place that may have the image is down, silent or failing.
	ErrUnavailable = errclass.New("Unavailable", "registry unavailable")
	// ErrNoMatchingPlatform means that the image exists, but not for the platform.
	ErrNoMatchingPlatform = errclass.New("NoMatchingPlatform", "no matching platform")
	// ErrInvalidContent means that a registry's answer is corrupt, unsupported or past a limit.
	// It also covers a refused redirect, and any 4xx status without a class of its own.
	ErrInvalidContent = errclass.New("InvalidContent", "invalid content")
)

// ErrHostRefused means that the client refused to contact a host, because of its host filter or a link-local
// address. It is not a class of its own: such an error is also [ErrInvalidContent], and has that class's [Reason].
var ErrHostRefused = errors.New("the host is refused")

// Error is what every provider method returns. Its text names each place and its cause, holds no
// secret, and is the same from one try to the next, so it can be written into a status.
type Error struct {
	// Ref is the reference that was asked for.
	Ref string
	// Err is one of this package's classes, or the context's error.
	Err error
	// Detail says what is wrong, where Attempts do not.
	Detail string
	// Attempts are the places that failed, in the order of the mirror rules.
	Attempts []Attempt
	// RetryAfter is how long a registry asked the client to wait, in a 429 or 503 response, or 0.
	RetryAfter time.Duration
	// DigestOnlyRule is set when a look-up by tag failed and a digest would have reached more mirrors. It is the
	// source of that mirror rule, which the error's text mentions in a hint. To word the hint yourself, clear the
	// field in a copy of the error and print the copy.
	DigestOnlyRule string
}

// Attempt is a failure at one place: a mirror or the source registry.
type Attempt struct {
	// Location is what was asked for, and where.
	Location Reference
	// Err wraps one of this package's classes.
	Err error
}

func (e *Error) Error() string {
	var text strings.Builder
	if e.Ref != "" {
		text.WriteString(printable.Short(address.Redact(e.Ref)) + ": ")
	}
	fmt.Fprint(&text, e.Err)
	if e.Detail != "" {
		text.WriteString(": " + printable.Text(e.Detail))
	}
	separator := ": "
	for _, attempt := range e.Attempts {
		fmt.Fprintf(&text, "%s%s: %v", separator, attempt.Location.Name(), attempt.Err)
		separator = "; "
	}
	if e.DigestOnlyRule != "" {
		fmt.Fprintf(&text, " (the rule for %s has mirrors for digests only: add a tag rule, name a digest, or use the rules' WithTags)",
			e.DigestOnlyRule)
	}
	return text.String()
}

// Unwrap returns Err, and none of the attempts' errors, so that an Error is of one class only.
func (e *Error) Unwrap() error { return e.Err }

// Is reports whether target is [ErrHostRefused] and one of the attempts that gave e its class was a refused host.
func (e *Error) Is(target error) bool {
	isRefused := func(attempt Attempt) bool { return errors.Is(attempt.Err, ErrHostRefused) }
	return target == ErrHostRefused && errors.Is(e.Err, ErrInvalidContent) && slices.ContainsFunc(e.Attempts, isRefused)
}

// Retryable reports whether the same call may succeed later with nothing changed: after
// [ErrUnavailable], [ErrRateLimited] or a missed deadline.
func Retryable(err error) bool {
	return errors.Is(err, ErrUnavailable) || errors.Is(err, ErrRateLimited) || errors.Is(err, context.DeadlineExceeded)
}

// Reason names err's class in CamelCase, for a condition's reason or a metric label: the name of
// the class without "Err" (such as "NotFound"), "DeadlineExceeded", "Canceled" or "Unknown".
// It is empty for nil.
func Reason(err error) string {
	class, isClassed := errors.AsType[*errclass.Class](err)
	switch {
	case err == nil:
		return ""
	case isClassed:
		return class.Reason()
	case errors.Is(err, context.DeadlineExceeded):
		return "DeadlineExceeded"
	case errors.Is(err, context.Canceled):
		return "Canceled"
	}
	return "Unknown"
}
