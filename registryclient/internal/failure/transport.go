package failure

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"syscall"

	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/metadata"
)

// plainWords is text that cannot hold an address, a port, a URL or quoted bytes.
var plainWords = regexp.MustCompile(`^[A-Za-z][A-Za-z ,:'-]{0,79}$`)

func fromTransport(err error) *Error {
	e := &Error{Class: metadata.ErrUnavailable, Underlying: err}
	dns, isDNS := errors.AsType[*net.DNSError](err)
	op, isOp := errors.AsType[*net.OpError](err)
	netErr, isNet := errors.AsType[net.Error](err)
	isDial := isOp && (op.Op == "dial" || op.Op == "proxyconnect")
	isTimeout := isNet && netErr.Timeout()
	switch e.Cause = tlsCause(err); {
	case errors.Is(e.Cause, errclass.ErrHandshakeRefused):
		e.Class, e.Text = metadata.ErrTLS, e.Cause.Error()+": "+rootCause(err, "tls: alert")
	case e.Cause != nil:
		e.Class, e.Text = metadata.ErrTLS, e.Cause.Error()
	// net/http does not export the type of its handshake timeout.
	case isTimeout && (isDial || isDNS || strings.Contains(err.Error(), "TLS handshake timeout")):
		e.Contact, e.Text = Unreachable, "timed out while connecting"
	case isTimeout:
		e.Contact, e.Text = TimedOut, ErrNoAnswer.Text // A limit of the caller's own transport.
	case isDNS && dns.IsNotFound:
		e.Contact, e.Transient, e.Text = Unreachable, true, "no such host in DNS"
	case isDNS:
		e.Contact, e.Transient, e.Text = Unreachable, true, "the DNS look-up failed"
	case isDial, errors.Is(err, syscall.ECONNREFUSED):
		e.Contact, e.Transient, e.Text = Unreachable, true, rootCause(err, "cannot connect")
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		// Which of these a dropped connection shows as is a matter of timing.
		e.Contact, e.Transient, e.Text = Dropped, true, "the connection was dropped"
	default:
		e.Contact, e.Transient, e.Text = Dropped, true, rootCause(err, "the connection was dropped")
	}
	if isOp && op.Op == "proxyconnect" {
		e.Text = "proxy: " + e.Text
	}
	return e
}

// tlsCause returns nil unless err is a failure of trust or of the handshake.
func tlsCause(err error) error {
	invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](err)
	op, isOp := errors.AsType[*net.OpError](err)
	switch {
	case is[x509.UnknownAuthorityError](err), is[x509.SystemRootsError](err):
		return errclass.ErrUnknownAuthority
	case is[x509.HostnameError](err):
		return errclass.ErrWrongHostName
	case isInvalid && invalid.Reason == x509.Expired:
		return errclass.ErrExpired
	case isInvalid, is[*tls.CertificateVerificationError](err):
		return errclass.ErrBadCertificate
	case is[tls.RecordHeaderError](err), errors.Is(err, http.ErrSchemeMismatch):
		return errclass.ErrNoTLS
	case isOp && op.Op == "remote error", is[tls.AlertError](err):
		return errclass.ErrHandshakeRefused
	}
	return nil
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// rootCause returns the innermost error's text, such as "connection refused", if it is safe to show.
func rootCause(err error, otherwise string) string {
	for inner := err; inner != nil; inner = errors.Unwrap(inner) {
		err = inner
	}
	if text := err.Error(); plainWords.MatchString(text) {
		return text
	}
	return otherwise
}
