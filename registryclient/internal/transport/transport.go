// Package transport sends HTTP requests: it decides which hosts may be contacted, through which
// proxy and trusting whom, limits the waits, and follows redirects. It knows nothing of logins or
// images. Every error that it returns from a request is a *failure.Error.
package transport

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/budget"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
)

// Config is what stays fixed for a Transport's life.
type Config struct {
	// Base, if set, is used in place of an http.Transport of this package's own.
	Base http.RoundTripper
	// Wrappers are put around every pool, the first innermost.
	Wrappers  []func(http.RoundTripper) http.RoundTripper
	UserAgent string
	// Proxy, if set, is used in place of the environment's, or Base's.
	Proxy *httpproxy.Config
	// ResponseTimeout limits the wait for a response's headers, and for each piece of its body.
	ConnectTimeout, ResponseTimeout time.Duration
	// MaxPerHost is package health's cap on attempts at one registry. Here it sizes the connection pools and
	// the limit on dials.
	MaxPerHost int
	// AllowHost, if set, is asked before every request, and Observe is told of each.
	AllowHost func(host string) bool
	Observe   func(context.Context, Exchange)
}

// Purpose is what a request is for.
type Purpose string

// The purposes, as an observer sees them.
const (
	ForManifest Purpose = "manifest"
	ForBlob     Purpose = "blob"
	ForTags     Purpose = "tags"
	ForToken    Purpose = "token"
	ForPing     Purpose = "ping"
	ForCanary   Purpose = "canary"
	ForOther    Purpose = "other"
)

// Hop is exactly one request, whose redirects are not followed.
type Hop struct {
	*http.Request
	Purpose Purpose
	// Registry is the registry on whose behalf it is sent.
	Registry address.Endpoint
	// Realm is the URL of the token service that it goes to, if it goes to one.
	Realm string

	// Timeout, if set, replaces the response timeout for the headers.
	Timeout time.Duration
	// MinRate, if set, is the bytes a second below which the body counts as stalled.
	MinRate int
	// NewConnection keeps the request off pooled connections, where the transport allows that.
	NewConnection bool
	// Connection, if set, is told which connection the request got.
	Connection *Connection
}

// Sender sends hops. A [Transport] is one, and package health wraps it in another.
type Sender interface {
	Send(Hop) (*http.Response, error)
}

// Exchange is one request, up to the headers of its response. It holds no URL, since one may be signed.
type Exchange struct {
	Purpose      Purpose
	Method, Host string
	Status       int
	Duration     time.Duration
	// Err is set if there was no response, or if its status is an error.
	Err error
}

// Transport is a client's connections. It is safe for concurrent use.
type Transport struct {
	config Config
	pools
	// plainHTTPUntil has the insecure registries that have lately answered on plain HTTP alone.
	plainHTTPUntil *budget.Table[address.Endpoint, time.Time]
}

// New returns a transport that has the given trust. What it remembers counts against a budget.
func New(config Config, trust Trust, memory *budget.Budget) (*Transport, error) {
	t := &Transport{config: config, plainHTTPUntil: budget.NewCheapTable[address.Endpoint, time.Time](memory)}
	if err := t.setBase(config); err != nil {
		return nil, err
	}
	return t, t.SetTrust(trust)
}

// WithTrust returns a registry's endpoint, marked insecure if the present trust declares it so.
// Callers cache challenges and tokens under the result, so those that were got without verification
// are no longer found once the host stops being insecure.
func (t *Transport) WithTrust(registry address.Endpoint) address.Endpoint {
	registry.Insecure = registry.Insecure || t.trust.Load().isInsecure(registry.Host)
	return registry
}

// Insecure reports whether host[:port] may be reached with unverified TLS or plain HTTP, on behalf of
// a registry. Every host that an insecure registry leads to may, and so may one that is declared
// insecure itself. For the registry's own host only the mark from [Transport.WithTrust] counts, so that
// a SetTrust during a call cannot put an unverified answer under a verified cache key.
func (t *Transport) Insecure(registry address.Endpoint, host string) bool {
	return registry.Insecure || t.trust.Load().isInsecure(host) && trustKey(host) != trustKey(registry.Host)
}

// SendCopy sends a request that is under way once more, on a new connection.
func (t *Transport) SendCopy(ctx context.Context, hop Hop) (resp *http.Response, err error) {
	hop.Request, hop.NewConnection = hop.Clone(ctx), true
	if hop.GetBody != nil {
		if hop.Body, err = hop.GetBody(); err != nil {
			return nil, failure.Of(err)
		}
	}
	return t.Send(hop)
}

// Send sends one request. Every request of every kind comes through here, so this is where hosts are
// refused, time is limited and the observer is told.
func (t *Transport) Send(hop Hop) (*http.Response, error) {
	insecure := t.Insecure(hop.Registry, hop.URL.Host)
	if err := t.permit(hop.URL, insecure); err != nil {
		return nil, err
	}
	trust := t.trust.Load()
	if err := trust.unusableFor(hop.Registry.Host); err != nil {
		return nil, err
	}
	started := time.Now()
	resp, err := t.sendWithTimeout(hop, insecure)
	if errors.Is(err, metadata.ErrTLS) {
		err = trust.explain(failure.Of(err), hop)
	} else if err == nil {
		trust.noteSystemRoots(hop, resp)
	}
	if t.config.Observe == nil {
		return resp, err
	}
	exchange := Exchange{Purpose: hop.Purpose, Method: hop.Method, Host: address.CanonicalHost(hop.URL.Host), Duration: time.Since(started), Err: err}
	switch {
	case err == nil:
		exchange.Status = resp.StatusCode
		if resp.StatusCode >= http.StatusBadRequest {
			exchange.Err = failure.FromResponse(resp)
		}
	case hop.Context().Err() != nil && !errors.Is(err, failure.ErrNoAnswer):
		exchange.Err = hop.Context().Err()
	}
	t.config.Observe(hop.Context(), exchange)
	return resp, err
}

// RoundTrip asks a server that is no registry, by a registry's rules for trust and redirects. Whoever wrote an http
// URL has chosen plain HTTP.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body != nil && req.Body != http.NoBody {
		return nil, errors.Join(errors.New("this transport sends no body"), req.Body.Close())
	}
	server := t.WithTrust(address.Endpoint{Host: address.CanonicalHost(req.URL.Host), Insecure: req.URL.Scheme == "http"})
	resp, _, err := t.FollowOnEitherScheme(t, Hop{Request: req, Purpose: ForOther, Registry: server})
	if err != nil {
		return nil, cmp.Or(req.Context().Err(), err)
	}
	return resp, nil
}

func (t *Transport) permit(target *url.URL, insecure bool) error {
	host := address.CanonicalHost(target.Host)
	// net/http maps other characters to ASCII, and would reach a host that was never checked.
	if name, _ := address.SplitHost(host); name == "" || !isASCII(host) {
		return failure.Blocked("its URL has no valid host")
	}
	switch allow := t.config.AllowHost; {
	case target.Scheme != "https" && target.Scheme != "http":
		return failure.Blocked("its URL is not HTTPS")
	case target.Scheme == "http" && !insecure:
		return failure.Blocked("plain HTTP to " + printable.Short(host) + " is refused, since that host is not declared insecure")
	case allow != nil && !allow(host):
		return failure.Blocked("the host " + printable.Short(host) + " is not allowed").Because(metadata.ErrHostRefused)
	}
	return refuseLinkLocal(host) // The dialer checks too, but a proxy would dial it for us.
}

func isASCII(s string) bool {
	for i := range len(s) {
		if s[i] > '~' {
			return false
		}
	}
	return true
}

func (t *Transport) sendWithTimeout(hop Hop, insecure bool) (*http.Response, error) {
	timeout := t.config.ResponseTimeout
	if hop.Timeout != 0 {
		timeout = hop.Timeout
	}
	ctx, cancel := context.WithCancelCause(hop.Context())
	silence := async.AfterFunc(timeout, func() { cancel(failure.ErrNoAnswer) })
	defer silence.Stop()

	hop.Request = hop.Clone(ctx) // A wrapper may change it, and a copy may be in flight.
	hop.Header.Set("User-Agent", t.config.UserAgent)
	hop.Header.Set("Accept-Encoding", "identity") // Digests are of the bytes as stored.
	resp, err := t.roundTrip(hop, insecure)
	if err != nil {
		defer cancel(nil)
		if errors.Is(context.Cause(ctx), failure.ErrNoAnswer) {
			return nil, failure.ErrNoAnswer
		}
		return nil, failure.Of(err)
	}
	resp.Body = newTimedBody(ctx, cancel, resp.Body, silence, t.config.ResponseTimeout, hop.MinRate)
	if t.isProxyRefusal(hop.Request, resp) {
		_ = resp.Body.Close()
		refusal := proxyFailure(resp)
		refusal.Status = resp.StatusCode // So that a HEAD, which may be all that is refused, is confirmed with a GET.
		return nil, refusal
	}
	return resp, nil
}

// NewRequest returns a request without a body.
func NewRequest(ctx context.Context, method string, target *url.URL) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, method, target.String(), http.NoBody)
	if err != nil {
		return nil, failure.Invalid("its name does not make a URL")
	}
	return req, nil
}
