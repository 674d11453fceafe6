package registryclient

import (
	"errors"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"
)

// Proxy is the proxy for each scheme, as HTTP_PROXY, HTTPS_PROXY and NO_PROXY give it. An empty URL means none.
type Proxy struct {
	HTTP, HTTPS string
	// NoProxy has hosts, domains, and IPv4 and IPv6 addresses and CIDRs, with commas between. Loopback hosts never go
	// through a proxy.
	NoProxy string
}

func (p *Proxy) config() (*httpproxy.Config, error) {
	if p == nil {
		return nil, nil
	}
	for _, proxyURL := range []string{p.HTTP, p.HTTPS} {
		full := proxyURL
		if !strings.Contains(full, "://") {
			full = "http://" + full
		}
		// The URL may hold a password, so the error does not show it.
		parsed, err := url.Parse(full)
		if proxyURL != "" && (err != nil || parsed.Hostname() == "" || !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, parsed.Scheme)) {
			return nil, errors.New("the proxy is not an http, https or socks5 URL")
		}
	}
	return &httpproxy.Config{HTTPProxy: p.HTTP, HTTPSProxy: p.HTTPS, NoProxy: p.NoProxy}, nil
}

// WithProxy is [WithProxies] with one URL for both schemes.
func WithProxy(proxyURL, noProxy string) Option {
	return WithProxies(&Proxy{proxyURL, proxyURL, noProxy})
}

// WithProxies sends requests through proxy, in place of the one that the environment names. nil keeps that one.
func WithProxies(proxy *Proxy) Option {
	return func(c *config) (err error) {
		c.proxy, err = proxy.config()
		return err
	}
}

// SetProxy replaces what [WithProxies] gave, for c and every client that shares its connections. Later requests use
// new connections, so call it when the proxy changes. After an error the old proxy stays in force.
func (c *Client) SetProxy(proxy *Proxy) error {
	config, err := proxy.config()
	if err != nil {
		return err
	}
	return c.shared.transport.SetProxy(config)
}

// WithHostFilter has allow decide on every host before it is contacted: registries, token services
// and the targets of redirects. Use it where tenants choose image names. The host is host[:port] as
// in the URL, in lower case, with an IPv6 address in brackets and in its shortest form; Docker Hub
// is registry-1.docker.io. A refusal is [metadata.ErrHostRefused], of the class
// [metadata.ErrInvalidContent]. allow must be safe for concurrent use.
func WithHostFilter(allow func(host string) bool) Option {
	return func(c *config) error {
		if allow == nil {
			return errors.New("the host filter is nil")
		}
		c.allowHost = allow
		return nil
	}
}
