package transport

import (
	"cmp"
	"net/http"
	"net/url"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
)

const (
	maxRedirects = 10
	// AfterRedirect replaces the target's host in error texts, since that may differ from one try to the next.
	AfterRedirect = "after a redirect"
)

// Follow sends a request and follows its redirects, each through sender. redirected says that they
// led to another origin. http.Client will not do: it passes Authorization on to subdomains and
// other ports.
func Follow(sender Sender, first Hop) (resp *http.Response, redirected bool, err error) {
	hop := first
	for range maxRedirects + 1 {
		resp, err := sender.Send(hop)
		if err != nil && redirected {
			return nil, true, failure.Of(err).AtHost(AfterRedirect, " to ", hop.URL.Host)
		}
		if err != nil || !isRedirect(resp.StatusCode) {
			return resp, redirected, err
		}
		Discard(resp)
		if hop.Request, err = redirect(first.Request, hop.URL, resp); err != nil {
			return nil, true, err
		}
		redirected = origin(hop.URL) != origin(first.URL)
		if redirected {
			hop.Realm = ""
		}
	}
	return nil, true, failure.Invalid("it redirects more than %d times", maxRedirects)
}

func isRedirect(status int) bool {
	switch status {
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return true
	}
	return false
}

// redirect returns the first request, sent on to where resp points.
func redirect(first *http.Request, from *url.URL, resp *http.Response) (*http.Request, error) {
	location := resp.Header.Get("Location")
	target, err := from.Parse(location)
	if err != nil || location == "" || target.Host == "" {
		return nil, failure.Invalid("it redirects to no valid URL")
	}
	target.User = nil
	req := first.Clone(first.Context())
	req.URL, req.Host = target, ""
	elsewhere := origin(target) != origin(first.URL)
	if elsewhere {
		req.Header.Del("Authorization")
	}
	if first.Method != http.MethodPost {
		return req, nil
	}
	if elsewhere {
		return nil, failure.Invalid("it redirects a request that holds an identity token to another host")
	}
	if req.Body, err = first.GetBody(); err != nil {
		return nil, failure.Of(err)
	}
	return req, nil
}

func origin(u *url.URL) string {
	name, port := address.SplitHost(address.CanonicalHost(u.Host))
	if u.Scheme == "http" {
		port = cmp.Or(port, "80")
	}
	return u.Scheme + "://" + name + ":" + cmp.Or(port, "443")
}
