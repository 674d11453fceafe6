// Package failure is the one place that classifies what went wrong at a registry. It writes its
// own texts, because those of net/http hold signed URLs, ephemeral ports and foreign bytes.
package failure

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/releasemeta/releasemeta/metadata"
)

// Contact is how far a request got, which is what tells a sick host from an unlucky request.
type Contact int

const (
	// Answered means that the host said something.
	Answered Contact = iota
	// NotAsked means that the client itself stopped the request.
	NotAsked
	// Unreachable means that no connection could be made.
	Unreachable
	// Dropped means that the connection ended before an answer.
	Dropped
	// Silent means that a time limit ended the wait for a connection or an answer.
	Silent
)

// Error is one place's failure. It is immutable, so callers can share it.
type Error struct {
	// Class is one of package metadata's sentinels.
	Class   error
	Text    string
	Contact Contact
	// Passing says that another try soon may succeed.
	Passing bool
	// LoginHangs says that the token service timed out, perhaps for this login alone.
	LoginHangs bool
	// Status is the HTTP status, if that was the failure.
	Status     int
	RetryAfter time.Duration
	// Cause is for errors.As alone: its text is never shown.
	Cause error
}

// ErrNoAnswer is a host that kept a connection open and said nothing.
var ErrNoAnswer = &Error{Class: metadata.ErrUnavailable, Text: "timed out waiting for an answer", Contact: Silent}

func (e *Error) Error() string { return e.Text }

// Unwrap returns the failure's class.
func (e *Error) Unwrap() error { return e.Class }

// As finds the cause, such as an x509 error, without letting it change the class.
func (e *Error) As(target any) bool { return e.Cause != nil && errors.As(e.Cause, target) }

// At returns the failure as that of a host beyond the registry, such as its token service.
func (e *Error) At(party string) *Error {
	moved := *e
	moved.Text = party + ": " + e.Text
	return &moved
}

// Invalid returns a failure of class ErrInvalidContent.
func Invalid(format string, args ...any) *Error {
	return &Error{Class: metadata.ErrInvalidContent, Text: fmt.Sprintf(format, args...)}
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
		e.Class, e.Passing, e.RetryAfter = metadata.ErrRateLimited, true, retryAfter(resp.Header.Get("Retry-After"))
	case status == http.StatusRequestTimeout, status >= http.StatusInternalServerError:
		e.Class, e.Passing = metadata.ErrUnavailable, true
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
