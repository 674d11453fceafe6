// Package failure classifies what went wrong at a registry, from a status or a transport's error. It
// writes its own texts, because those of net/http hold signed URLs, ephemeral ports and foreign bytes.
package failure

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
)

// Contact is how far a request got.
type Contact int

const (
	// Answered means that the host sent a response, or a certificate.
	Answered Contact = iota
	// NotAsked means that the client itself stopped the request.
	NotAsked
	// Unreachable means that connecting, the proxy or the handshake failed or timed out.
	Unreachable
	// Dropped means that the connection ended before a response.
	Dropped
	// TimedOut means that the response timeout ended the wait for a response, or for more of it.
	TimedOut
)

// Error is one place's failure. It is immutable, so callers can share it.
type Error struct {
	// Class is one of package metadata's classes.
	Class error
	// Cause is one of package errclass's, [metadata.ErrHostRefused], or nil.
	Cause   error
	Text    string
	Contact Contact
	// PastRegistry says that the registry had responded, and what failed came after that: the
	// response's body, the token service or the target of a redirect.
	PastRegistry bool
	// Transient says that another try soon may succeed.
	Transient bool
	// Cached says that no request was sent, and that this repeats an earlier request's failure.
	Cached bool
	// Status is the HTTP status, if that was the failure.
	Status     int
	RetryAfter time.Duration
	// Underlying is for errors.As alone: its text is never shown.
	Underlying error
}

var (
	// ErrNoAnswer is a host that kept a connection open and said nothing.
	ErrNoAnswer = &Error{Class: metadata.ErrUnavailable, Text: "timed out waiting for an answer", Contact: TimedOut}
	// ErrStalled is a body that stopped arriving, or arrived too slowly.
	ErrStalled = &Error{Class: metadata.ErrUnavailable, Text: "its answer stalled", Contact: TimedOut, PastRegistry: true}
	// ErrCutShort is a body that ended early.
	ErrCutShort = &Error{Class: metadata.ErrUnavailable, Text: "its answer was cut short", PastRegistry: true, Transient: true}
)

func (e *Error) Error() string { return e.Text }

// Unwrap returns the failure's class.
func (e *Error) Unwrap() error { return e.Class }

// Is reports whether target is the failure's cause.
func (e *Error) Is(target error) bool { return target == e.Cause }

// As finds the underlying error, such as one from x509, without letting it change the class.
func (e *Error) As(target any) bool { return e.Underlying != nil && errors.As(e.Underlying, target) }

// IsFinalAnswer reports whether the place has answered, and would say the same again.
func (e *Error) IsFinalAnswer() bool { return e.Contact == Answered && !e.Transient }

// MayBeRateLimit reports whether a status is one that rate limits answer with. nginx's is 503.
func MayBeRateLimit(status int) bool {
	return status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable
}

// At returns the failure as that of a party that the registry led to, such as its token service.
func (e *Error) At(party string) *Error {
	moved := *e
	moved.Text, moved.PastRegistry = party+": "+e.Text, true
	return &moved
}

// AtHost is [Error.At], and also names the host after a preposition if the failure is one of TLS,
// which is mended host by host. Other failures leave it out, since it may differ between tries.
func (e *Error) AtHost(party, preposition, host string) *Error {
	if errors.Is(e, metadata.ErrTLS) {
		party += preposition + printable.Short(address.CanonicalHost(host))
	}
	return e.At(party)
}

// Because returns a copy of the failure with a Cause.
func (e *Error) Because(why error) *Error {
	explained := *e
	explained.Cause = why
	return &explained
}

// WithoutStatus returns a copy of the failure that has no Status.
func (e *Error) WithoutStatus() *Error {
	plain := *e
	plain.Status = 0
	return &plain
}

// AsCached returns a copy of the failure that is marked as cached.
func (e *Error) AsCached() *Error {
	repeated := *e
	repeated.Cached = true
	return &repeated
}

// Blocked returns the failure of a request that the client will not send.
func Blocked(text string) *Error {
	return &Error{Class: metadata.ErrInvalidContent, Text: text, Contact: NotAsked}
}

// Invalid returns a failure of class ErrInvalidContent.
func Invalid(format string, args ...any) *Error {
	return &Error{Class: metadata.ErrInvalidContent, Text: fmt.Sprintf(format, args...)}
}

// Mismatch returns the failure of content that does not hash to its digest.
func Mismatch(what string, d digest.Digest) *Error {
	return Invalid("the %s that it sent does not match the digest %s", what, d).Because(errclass.ErrCorrupt)
}

// TooLarge returns the failure of a response that is past a limit on its size.
func TooLarge(what string, limit int64) *Error {
	return Invalid("the %s is larger than the limit of %s", what, printable.Limit(limit))
}

// Of returns the failure in err, or else classifies err as an error from a transport.
func Of(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	return fromTransport(err)
}

// FromResponse classifies an answer by its status alone. Bodies vary between registries, and a
// HEAD has none, so quoting one would change the text from one try to the next.
func FromResponse(resp *http.Response) *Error {
	status := resp.StatusCode
	e := &Error{Status: status, Text: strings.TrimSpace(strconv.Itoa(status) + " " + http.StatusText(status))}
	switch {
	case status == http.StatusNotFound:
		e.Class = metadata.ErrNotFound
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		e.Class = metadata.ErrUnauthorized
	case status == http.StatusTooManyRequests:
		e.Class, e.Transient, e.RetryAfter = metadata.ErrRateLimited, true, retryAfter(resp.Header.Get("Retry-After"))
	case status == http.StatusServiceUnavailable:
		e.Class, e.Transient, e.RetryAfter = metadata.ErrUnavailable, true, retryAfter(resp.Header.Get("Retry-After"))
	case status == http.StatusRequestTimeout, status >= http.StatusInternalServerError:
		e.Class, e.Transient = metadata.ErrUnavailable, true
	default:
		e.Class = metadata.ErrInvalidContent
	}
	return e
}

// retryAfter parses seconds or a date. Anything else is 0.
func retryAfter(header string) time.Duration {
	if date, err := http.ParseTime(header); err == nil {
		return max(time.Until(date), 0)
	}
	seconds, _ := strconv.ParseInt(strings.TrimSpace(header), 10, 64) // Out of range, it saturates.
	return time.Duration(min(max(seconds, 0), math.MaxInt64/int64(time.Second))) * time.Second
}

// Verdict returns the class that is most useful to act on, among several places' failures, and
// the shortest delay that a Retry-After asked for.
func Verdict(failures []*Error) (retryAfter time.Duration, class error) {
	for _, f := range failures {
		if f.RetryAfter > 0 && (retryAfter == 0 || f.RetryAfter < retryAfter) {
			retryAfter = f.RetryAfter
		}
	}
	for _, class := range []error{
		metadata.ErrRateLimited, metadata.ErrUnavailable, // So that the caller tries again.
		metadata.ErrTLS, metadata.ErrInvalidPullSecret, metadata.ErrUnauthorized, metadata.ErrInvalidContent,
	} {
		if slices.ContainsFunc(failures, func(f *Error) bool { return errors.Is(f, class) }) {
			return retryAfter, class
		}
	}
	return 0, metadata.ErrNotFound
}
