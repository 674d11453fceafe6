package main

import (
	"context"
	"crypto/x509"
	"errors"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/metadata"
)

// adviceFor says what to do about each of the causes that gave an error its class.
func adviceFor(err error) (advice []string) {
	causes := []error{err}
	if lookup, ok := errors.AsType[*metadata.Error](err); ok && !errors.Is(err, context.DeadlineExceeded) {
		causes = nil
		for _, attempt := range lookup.Attempts {
			if errors.Is(attempt.Err, lookup.Err) {
				causes = append(causes, attempt.Err)
			}
		}
	}
	for _, cause := range causes {
		if text := adviceForCause(cause); text != "" && !slices.Contains(advice, text) {
			advice = append(advice, text)
		}
	}
	return advice
}

func adviceForCause(cause error) string {
	switch {
	case errors.Is(cause, metadata.ErrTLS):
		return tlsAdvice(cause)
	case errors.Is(cause, metadata.ErrUnauthorized):
		return loginAdvice(cause.Error())
	case errors.Is(cause, context.DeadlineExceeded):
		return "allow more time with --timeout"
	}
	return ""
}

func tlsAdvice(cause error) string {
	invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](cause)
	switch text := cause.Error(); {
	case errors.As(cause, new(x509.UnknownAuthorityError)), errors.As(cause, new(x509.SystemRootsError)):
		return "trust its CA with --ca-file, or declare it insecure with --insecure-host"
	case errors.As(cause, new(x509.HostnameError)):
		return "use a name that the certificate has, or reissue it with this one as a subject alternative name"
	case isInvalid && invalid.Reason == x509.Expired:
		return "renew the certificate, or set this machine's clock"
	case strings.Contains(text, "does not speak TLS"):
		return "if it serves plain HTTP, name it in --insecure-host"
	case strings.Contains(text, "ended the handshake"):
		return "it may want a client certificate: put X.cert and X.key under its name in --certs-dir"
	case strings.Contains(text, "certificate is not valid"):
		return "reissue the certificate, for server use and with a current algorithm"
	}
	return "mend that file in --certs-dir"
}

func loginAdvice(text string) string {
	switch {
	case strings.Contains(text, "there is no login"):
		return "add a login for that host: logins come from --registry-config, which runs no credential helpers, or else from podman and Docker"
	case strings.Contains(text, "it wants a login"):
		return "mend that, or give a login with --registry-config"
	case strings.Contains(text, "after a redirect"):
		return "the registry's blob store refused the registry's own link: check their keys and clocks"
	case strings.Contains(text, "token service"):
		return "the login for that host was refused: it is wrong or has expired, so get a new one"
	}
	return "the login for that host was refused: it is wrong, or may not read that repository, or there is no such repository"
}
