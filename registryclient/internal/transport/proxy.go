package transport

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
)

func useProxy(transport *http.Transport, config *httpproxy.Config) {
	proxyFor := config.ProxyFunc()
	transport.Proxy = func(req *http.Request) (*url.URL, error) { return proxyFor(req.URL) }
	transport.OnProxyConnectResponse = func(_ context.Context, _ *url.URL, _ *http.Request, resp *http.Response) error {
		if resp.StatusCode == http.StatusOK {
			return nil
		}
		return proxyFailure(resp)
	}
}

// proxyFailure is the failure for a proxy's own answer, which says nothing about the image or the login.
func proxyFailure(resp *http.Response) *failure.Error {
	text := "the proxy answered " + failure.FromResponse(resp).Text
	f := &failure.Error{Class: metadata.ErrUnavailable, Text: text, Contact: failure.Unreachable, Transient: true}
	if resp.StatusCode == http.StatusProxyAuthRequired || resp.StatusCode == http.StatusForbidden {
		f.Cause = errclass.ErrProxyRefused
	}
	return f
}

// isProxyRefusal reports whether a response is a proxy's refusal. Plain HTTP goes through no tunnel, so there
// the proxy's answers arrive as the server's do.
func (p *pools) isProxyRefusal(req *http.Request, resp *http.Response) bool {
	switch resp.StatusCode {
	case http.StatusProxyAuthRequired:
		return true
	case http.StatusForbidden:
		return req.URL.Scheme == "http" && p.goesThroughProxy(req) && !isFromAnAPI(resp.Header)
	}
	return false
}

func (p *pools) goesThroughProxy(req *http.Request) bool {
	p.mu.Lock()
	base, ok := p.base.(*http.Transport)
	p.mu.Unlock()
	if !ok || base.Proxy == nil {
		return false
	}
	proxy, _ := base.Proxy(req) // An error would have stopped the request.
	return proxy != nil
}

// isFromAnAPI tells the refusals of registries and blob stores, which are for programs, from a proxy's page.
func isFromAnAPI(header http.Header) bool {
	contentType := header.Get("Content-Type")
	return header.Get("Docker-Distribution-Api-Version") != "" || header.Get("WWW-Authenticate") != "" ||
		strings.Contains(contentType, "json") || strings.Contains(contentType, "/xml")
}
