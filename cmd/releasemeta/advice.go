package main

import (
	"context"
	"errors"
	"slices"

	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/metadata"
)

// remedies says what to do about each cause. The first that matches counts.
var remedies = []struct {
	cause  error
	advice string
}{
	{errclass.ErrUnknownAuthority, "trust its CA with --ca-file, or declare it insecure with --insecure-host"},
	{errclass.ErrWrongHostName, "use a name that the certificate has, or reissue it with this one as a subject alternative name"},
	{errclass.ErrExpired, "renew the certificate, or set this machine's clock"},
	{errclass.ErrBadCertificate, "reissue the certificate, for server use and with a current algorithm"},
	{errclass.ErrNoTLS, "if it serves plain HTTP, name it in --insecure-host"},
	{errclass.ErrHandshakeRefused, "it may want a client certificate: put X.cert and X.key under its name in --certs-dir"},
	{errclass.ErrBadCertsDir, "mend that file in --certs-dir"},
	{errclass.ErrProxyRefused, "put the proxy's login in HTTP_PROXY and HTTPS_PROXY, have it allow that host, or name the host in NO_PROXY"},
	{errclass.ErrNoReleaseKeys, "give the key that you trust with --key"},
	{errclass.ErrNoLogin, "add a login for that host: logins come from --registry-config, which runs no credential helpers, or else from podman and Docker"},
	{errclass.ErrUnreadableLogins, "mend that, or give a login with --registry-config"},
	{errclass.ErrRedirectRefused, "the registry's blob store refused the registry's own link: check their keys and clocks"},
	{errclass.ErrTokenServiceRefused, "the login for that host was refused: it is wrong or has expired, so get a new one"},
	{metadata.ErrUnauthorized, "the login for that host was refused: it is wrong, or may not read that repository, or there is no such repository"},
	{context.DeadlineExceeded, "allow more time with --timeout"},
}

// adviceFor says what to do about each of the failures that gave an error its class.
func adviceFor(err error) (advice []string) {
	failures := []error{err}
	if lookup, ok := errors.AsType[*metadata.Error](err); ok && !errors.Is(err, context.DeadlineExceeded) {
		failures = nil
		for _, attempt := range lookup.Attempts {
			if errors.Is(attempt.Err, lookup.Err) {
				failures = append(failures, attempt.Err)
			}
		}
	}
	for _, failure := range failures {
		if text := remedyFor(failure); text != "" && !slices.Contains(advice, text) {
			advice = append(advice, text)
		}
	}
	return advice
}

func remedyFor(failure error) string {
	for _, remedy := range remedies {
		if errors.Is(failure, remedy.cause) {
			return remedy.advice
		}
	}
	return ""
}
