package errclass

import "errors"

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
