package registryclient

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/http/httpproxy"

	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient/internal/auth"
	"github.com/releasemeta/releasemeta/registryclient/internal/health"
)

// An Option sets up a [Client]. [New] reports a bad value.
type Option func(*config) error

type config struct {
	mirrors  *mirror.Set
	logger   *slog.Logger
	observer Observer

	ttl, staleFor time.Duration
	cacheSize     int64

	transport      http.RoundTripper
	wrappers       []func(http.RoundTripper) http.RoundTripper
	userAgent      string
	proxy          *httpproxy.Config
	trust          Trust
	allowHost      func(string) bool
	ambient        []auth.AmbientSource
	connectTimeout time.Duration
	health         health.Settings
	tries          int
}

func newConfig(opts []Option) (*config, error) {
	c := &config{
		logger:         slog.New(slog.DiscardHandler),
		userAgent:      "releasemeta",
		ttl:            5 * time.Minute,
		staleFor:       12 * time.Hour,
		cacheSize:      64 << 20,
		connectTimeout: 10 * time.Second,
		health:         health.Settings{HedgeDelay: time.Second, ResponseTimeout: 30 * time.Second, Cooldown: 30 * time.Second, MaxPerHost: 128},
		tries:          3,
	}
	for _, apply := range opts {
		if apply == nil {
			continue
		}
		if err := apply(c); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// WithMirrors sets the rules to follow. See also [Client.SetMirrors] and [Client.ForMirrors].
func WithMirrors(set *mirror.Set) Option {
	return func(c *config) error {
		c.mirrors = set
		return nil
	}
}

// WithTransport sends every request through transport, whose dialer and proxy settings then stand
// in for the client's own. Certificates and [WithProxy] are applied to a copy of an
// [*http.Transport]; with any other kind of transport they are an error.
func WithTransport(transport http.RoundTripper) Option {
	return func(c *config) error {
		if transport == nil {
			return errors.New("the transport is nil")
		}
		c.transport = transport
		return nil
	}
}

// WithTransportWrapper puts a wrapper, such as one for tracing, around the client's transport. Unlike
// [WithTransport] it keeps the client's trust, proxy and dialer. wrap is called once, and what it
// returns is given every request, logins and signed URLs included. It must pass on the request's
// context, or one derived from it. A later wrapper goes around an earlier one.
func WithTransportWrapper(wrap func(http.RoundTripper) http.RoundTripper) Option {
	return func(c *config) error {
		if wrap == nil {
			return errors.New("the transport wrapper is nil")
		}
		c.wrappers = append(c.wrappers, wrap)
		return nil
	}
}

// WithUserAgent sets the User-Agent header of every request. The default is "releasemeta".
func WithUserAgent(userAgent string) Option {
	return func(c *config) error {
		if userAgent == "" || !httpguts.ValidHeaderFieldValue(userAgent) {
			return errors.New("the user agent is empty, or has control characters")
		}
		c.userAgent = userAgent
		return nil
	}
}

// WithLogger logs each request, and the reason for each choice of mirror, at debug level. No
// record holds a secret. By default nothing is logged.
func WithLogger(logger *slog.Logger) Option {
	return func(c *config) error {
		if logger != nil {
			c.logger = logger
		}
		return nil
	}
}

// WithTTL sets how long the client caches a tag's digest, and the fact that a pull secret may read an image. The
// default is 5 minutes; with 0 every call asks the registry.
func WithTTL(ttl time.Duration) Option {
	return func(c *config) error { return setAtLeast(&c.ttl, ttl, 0, "the TTL") }
}

// WithStaleFor sets how long a cached result may still be served, marked Stale, while its registry is down. The
// time counts from the registry's last answer. The default is 12 hours; 0 turns it off.
func WithStaleFor(age time.Duration) Option {
	return func(c *config) error { return setAtLeast(&c.staleFor, age, 0, "the age of stale answers") }
}

// WithCacheSize bounds all that the client remembers: manifests, configs, tags, tokens and parsed
// pull secrets. The default is 64 MiB, which is room for about 10,000 tenants.
func WithCacheSize(bytes int64) Option {
	return func(c *config) error { return setAtLeast(&c.cacheSize, bytes, 0, "the cache size") }
}

// WithConnectTimeout limits connecting, and the TLS handshake after it. The default is 10 seconds.
func WithConnectTimeout(timeout time.Duration) Option {
	return func(c *config) error {
		return setAtLeast(&c.connectTimeout, timeout, time.Millisecond, "the connect timeout")
	}
}

// WithResponseTimeout limits the wait for an answer's headers, and for each piece of its body. The
// default is 30 seconds.
func WithResponseTimeout(timeout time.Duration) Option {
	return func(c *config) error {
		return setAtLeast(&c.health.ResponseTimeout, timeout, time.Millisecond, "the response timeout")
	}
}

// WithOvertakeAfter sets the hedge delay: how long a mirror may say nothing before the next one is
// asked too. The default is 1 second; raise it where the preferred mirror is far away.
func WithOvertakeAfter(silence time.Duration) Option {
	return func(c *config) error {
		return setAtLeast(&c.health.HedgeDelay, silence, time.Millisecond, "the hedge delay")
	}
}

// WithPassOverFor sets the circuit breakers' cooldown: how long a place that is silent or has timed
// out is avoided before one caller probes it. One that fails at once is not avoided. The default is 30 seconds.
func WithPassOverFor(period time.Duration) Option {
	return func(c *config) error { return setAtLeast(&c.health.Cooldown, period, 0, "the cooldown") }
}

// WithTries sets how often a place is asked after transient failures, the first time included.
// The default is 3. The count begins anew with each further step of logging in, and each page of a tag list.
// A page, or a request that several calls share, may get more. A check asks for longer, unless this is 1, which
// turns all retries off.
func WithTries(tries int) Option {
	return func(c *config) error { return setAtLeast(&c.tries, tries, 1, "the number of tries") }
}

// WithMaxRequestsPerHost caps the requests in flight to one registry. One pull secret gets at most
// half of what the others leave free. The default is 128.
func WithMaxRequestsPerHost(requests int) Option {
	const asGoodAsNoCap = 1 << 20 // Arithmetic on math.MaxInt would overflow.
	return func(c *config) error {
		return setAtLeast(&c.health.MaxPerHost, min(requests, asGoodAsNoCap), 1, "the requests per host")
	}
}

func setAtLeast[N int | int64 | time.Duration](field *N, value, least N, name string) error {
	if value < least {
		return fmt.Errorf("%s must be at least %v, not %v", name, least, value)
	}
	*field = value
	return nil
}
