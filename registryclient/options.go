package registryclient

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/releasemeta/releasemeta/internal/hostpolicy"
	"github.com/releasemeta/releasemeta/internal/wire"
	"github.com/releasemeta/releasemeta/mirror"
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
	proxy          *httpproxy.Config
	trust          Trust
	allowHost      func(string) bool
	lentLogins     []wire.LoginSource
	connectTimeout time.Duration
	policy         hostpolicy.Settings
}

func newConfig(opts []Option) (*config, error) {
	c := &config{
		logger:         slog.New(slog.DiscardHandler),
		ttl:            5 * time.Minute,
		staleFor:       12 * time.Hour,
		cacheSize:      64 << 20,
		connectTimeout: 10 * time.Second,
		policy: hostpolicy.Settings{
			OvertakeAfter: time.Second,
			Timeout:       30 * time.Second,
			PassOverFor:   30 * time.Second,
			Tries:         3,
			MaxRetryAfter: 5 * time.Second,
			MaxPerHost:    64,
		},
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

// WithTTL sets how long it is trusted that a tag names what it did, and that a pull secret may
// read what it could. The default is 5 minutes; with 0 every call asks.
func WithTTL(ttl time.Duration) Option {
	return func(c *config) error { return setAtLeast(&c.ttl, ttl, 0, "the TTL") }
}

// WithStaleFor sets how long after a registry's last answer that answer is still served, marked
// Stale, while the registry is down. The default is 12 hours; 0 turns it off.
func WithStaleFor(age time.Duration) Option {
	return func(c *config) error { return setAtLeast(&c.staleFor, age, 0, "the age of stale answers") }
}

// WithCacheSize bounds all that the client remembers: manifests, configs, tags, tokens and parsed
// pull secrets. The default is 64 MiB.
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
		return setAtLeast(&c.policy.Timeout, timeout, time.Millisecond, "the response timeout")
	}
}

// WithOvertakeAfter sets how long a mirror may say nothing before the next one is asked too. The
// default is 1 second; raise it where the preferred mirror is far away.
func WithOvertakeAfter(silence time.Duration) Option {
	return func(c *config) error {
		return setAtLeast(&c.policy.OvertakeAfter, silence, time.Millisecond, "the time to overtake after")
	}
}

// WithPassOverFor sets how long a silent or dead host is passed over before it is tried again.
// The default is 30 seconds.
func WithPassOverFor(period time.Duration) Option {
	return func(c *config) error {
		return setAtLeast(&c.policy.PassOverFor, period, 0, "the time to pass over for")
	}
}

// WithTries sets how often a place is asked after passing failures, the first time included. The
// default is 3.
func WithTries(tries int) Option {
	return func(c *config) error { return setAtLeast(&c.policy.Tries, tries, 1, "the number of tries") }
}

// WithMaxRequestsPerHost caps the requests in flight to one registry. The default is 64.
func WithMaxRequestsPerHost(requests int) Option {
	return func(c *config) error { return setAtLeast(&c.policy.MaxPerHost, requests, 1, "the requests per host") }
}

func setAtLeast[N int | int64 | time.Duration](field *N, value, least N, name string) error {
	if value < least {
		return fmt.Errorf("%s must be at least %v, not %v", name, least, value)
	}
	*field = value
	return nil
}
