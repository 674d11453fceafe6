package registryclient

import (
	"errors"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"
)

// WithProxy sends requests through the proxy at proxyURL, in place of the one that the environment
// names; an empty URL means none. noProxy is as NO_PROXY: hosts, domains, and IPv4 and IPv6
// addresses and CIDRs, with commas between. Loopback hosts never go through a proxy.
func WithProxy(proxyURL, noProxy string) Option {
	return func(c *config) error {
		full := proxyURL
		if !strings.Contains(full, "://") {
			full = "http://" + full
		}
		// The URL may hold a password, so the error does not show it.
		parsed, err := url.Parse(full)
		if proxyURL != "" && (err != nil || parsed.Hostname() == "" || !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, parsed.Scheme)) {
			return errors.New("the proxy is not an http, https or socks5 URL")
		}
		c.proxy = &httpproxy.Config{HTTPProxy: proxyURL, HTTPSProxy: proxyURL, NoProxy: noProxy}
		return nil
	}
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
