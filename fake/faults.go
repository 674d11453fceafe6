package fake

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"slices"
	"syscall"
	"time"
)

// Fault is a way for a registry to fail. See [Registry.Fail].
type Fault struct {
	status     int
	retryAfter time.Duration
	connection error
	hang       bool
	body       bodyFault
	// bytes is the argument of CutBodyAfter or SlowBody.
	bytes int

	limited bool
	times   int
	when    func(Request) bool
}

type bodyFault int

const (
	wholeBody bodyFault = iota
	cutBody
	cutBodyAfter
	stalledBody
	slowBody
	corruptBody
)

// Status answers with an HTTP status, such as 503.
func Status(code int) Fault { return Fault{status: code} }

// Unavailable answers 503, with a Retry-After header unless retryAfter is 0.
func Unavailable(retryAfter time.Duration) Fault { return Fault{status: 503, retryAfter: retryAfter} }

// RateLimit answers 429, with a Retry-After header unless retryAfter is 0.
func RateLimit(retryAfter time.Duration) Fault { return Fault{status: 429, retryAfter: retryAfter} }

// Hang accepts a request and says nothing, until [Registry.Heal] lets it go on.
func Hang() Fault { return Fault{hang: true} }

// Refuse refuses the connection. Behind [Registry.Listen] it drops the connection instead.
func Refuse() Fault {
	return Fault{connection: &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}}
}

// UnknownCA shows a certificate that the client does not trust. Behind [Registry.Listen] it drops
// the connection instead.
func UnknownCA() Fault {
	return Fault{connection: &tls.CertificateVerificationError{Err: x509.UnknownAuthorityError{}}}
}

// CutBody sends half of a manifest or blob, and drops the connection. A request for a range gets
// nothing of the second half either.
func CutBody() Fault { return Fault{body: cutBody} }

// CutBodyAfter drops the connection after some bytes of each manifest, blob or range of a blob, as
// a proxy with a limit does. A client that resumes gets the whole blob in the end.
func CutBodyAfter(bytes int) Fault { return Fault{body: cutBodyAfter, bytes: max(bytes, 0)} }

// StallBody sends half of a manifest or blob and then nothing, until [Registry.Heal].
func StallBody() Fault { return Fault{body: stalledBody} }

// SlowBody sends each manifest and blob at some bytes a second, until [Registry.Heal].
func SlowBody(bytesPerSecond int) Fault { return Fault{body: slowBody, bytes: max(bytesPerSecond, 1)} }

// CorruptBody changes one byte of a manifest or blob.
func CorruptBody() Fault { return Fault{body: corruptBody} }

// Times limits the fault to the next n requests that it applies to.
func (f Fault) Times(n int) Fault {
	f.limited, f.times = true, n
	return f
}

// When limits the fault to the requests for which match returns true. match is called for one
// request at a time, before it is answered, and may use the registry.
func (f Fault) When(match func(Request) bool) Fault {
	f.when = match
	return f
}

type activeFault struct {
	Fault
	scope  string
	healed chan struct{}
}

// Fail applies a fault to the requests under scope, which is host[:port][/path], until
// [Registry.Heal]. Where several apply, the first that was added wins. A client remembers a host
// that hangs: see [registryclient.WithPassOverFor].
func (r *Registry) Fail(scope string, fault Fault) {
	hostName, scope := parseScope(scope)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.host(hostName)
	r.faults = append(r.faults, &activeFault{fault, scope, make(chan struct{})})
}

// Heal removes the faults at and under scope. Requests that they were holding go on.
func (r *Registry) Heal(scope string) {
	_, scope = parseScope(scope)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.faults = slices.DeleteFunc(r.faults, func(f *activeFault) bool {
		if within(scope, f.scope) {
			close(f.healed)
		}
		return within(scope, f.scope)
	})
}

// faultFor uses up the first fault that applies. Faults of bodies apply only to bodies of content.
func (r *Registry) faultFor(seen Request, forBody bool) activeFault {
	r.matching.Lock()
	defer r.matching.Unlock()
	r.mu.Lock()
	faults := slices.Clone(r.faults)
	r.mu.Unlock()
	for _, f := range faults {
		applies := (f.body != wholeBody) == forBody && within(f.scope, seen.Host+"/"+seen.Repository) && (!f.limited || f.times > 0)
		if applies && (f.when == nil || f.when(seen)) {
			f.times--
			return *f
		}
	}
	return activeFault{}
}
