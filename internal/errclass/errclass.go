// Package errclass sorts failures. A class is an error that callers compare with, in any package, and that
// metadata.Reason can name. A cause is finer than its class, so that the CLI and the check can say what to do about
// each: test for one with errors.Is on an attempt's error.
package errclass

import (
	"errors"
)

// Class is a class of failure.
type Class struct{ reason, text string }

// New returns a class that metadata.Reason calls reason.
func New(reason, text string) error { return &Class{reason, text} }

func (e *Class) Error() string { return e.text }

// Reason returns the class's CamelCase name.
func (e *Class) Reason() string { return e.reason }

// The classes that only images on disk have.
var (
	ErrSentEarlier = New("SentEarlier", "sent in an earlier archive")
	ErrUnreadable  = New("Unreadable", "unreadable")
)

// ErrRefusedByNodes is the class of an image that may be whole, and that a cluster's settings keep its nodes from pulling.
var ErrRefusedByNodes = New("RefusedByNodes", "nodes would not pull it")

// ErrDamagedDrive is a cause of metadata.ErrNotFound: the files show that they once had more than they do.
var ErrDamagedDrive = errors.New("the files are damaged")

// The causes of metadata.ErrTLS.
var (
	ErrUnknownAuthority = errors.New("its certificate is signed by an unknown authority")
	ErrWrongHostName    = errors.New("its certificate is not valid for this host name or address")
	ErrExpired          = errors.New("its certificate has expired or is not yet valid")
	ErrBadCertificate   = errors.New("its certificate is not valid")
	ErrNoTLS            = errors.New("it does not speak TLS, and is not declared insecure")
	ErrHandshakeRefused = errors.New("it ended the handshake")
	ErrBadCertsDir      = errors.New("a file in its certs.d directory is broken")
)

// ErrProxyRefused is a cause of metadata.ErrUnavailable.
var ErrProxyRefused = errors.New("the proxy refused the request")

// The ways for a place to serve something that is of no use.
var (
	ErrCorrupt        = errors.New("it does not match its digest")
	ErrUnreadManifest = errors.New("the manifest cannot be read")
)

// The causes of metadata.ErrUnauthorized, other than a registry's refusal of a login.
var (
	ErrNoLogin             = errors.New("there is no login for this repository")
	ErrUnreadableLogins    = errors.New("the user's logins cannot be read")
	ErrTokenServiceRefused = errors.New("the token service refused the login")
	ErrRedirectRefused     = errors.New("the target of a redirect refused the request")
)

// ErrNoReleaseKeys is the cause of any failure to take trusted keys out of a release.
var ErrNoReleaseKeys = errors.New("the release has no usable keys")

// WithCause gives an error a cause, and leaves its text as it is.
func WithCause(err, cause error) error { return caused{err, cause} }

type caused struct {
	error
	cause error
}

func (c caused) Unwrap() []error { return []error{c.error, c.cause} }
