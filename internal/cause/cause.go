// Package cause names the reasons for a failure that are finer than its class, so that the CLI can say
// what to do about each. Test for them with errors.Is on an attempt's error.
package cause

import "errors"

// The causes of metadata.ErrTLS.
var (
	UnknownAuthority = errors.New("its certificate is signed by an unknown authority")
	WrongHostName    = errors.New("its certificate is not valid for this host name or address")
	Expired          = errors.New("its certificate has expired or is not yet valid")
	BadCertificate   = errors.New("its certificate is not valid")
	NoTLS            = errors.New("it does not speak TLS, and is not declared insecure")
	HandshakeRefused = errors.New("it ended the handshake")
	BadCertsDir      = errors.New("a file in its certs.d directory is broken")
)

// The causes of metadata.ErrUnauthorized, other than a registry's refusal of a login.
var (
	NoLogin             = errors.New("there is no login for this repository")
	UnreadableLogins    = errors.New("the user's logins cannot be read")
	TokenServiceRefused = errors.New("the token service refused the login")
	RedirectRefused     = errors.New("the target of a redirect refused the request")
)
