package wire

import (
	"cmp"
	"net/http"
	"net/url"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/failure"
)

const (
	maxRedirects = 10
	// afterRedirect stands for the target, whose host may differ from one try to the next.
	afterRedirect = "after a redirect"
)

// follow sends a request and follows its redirects. redirected says that they led to another
// origin. http.Client will not do: it passes Authorization on to subdomains and other ports.
func (s *Session) follow(first *http.Request, subject string) (resp *http.Response, redirected bool, err error) {
	first.Header.Set("User-Agent", "releasemeta")
	first.Header.Set("Accept-Encoding", "identity") // Digests are of the bytes as stored.
	req := first
	for range maxRedirects + 1 {
		resp, err := s.hop(req, subject)
		if redirected = req != first && origin(req.URL) != origin(first.URL); err != nil && redirected {
			beyond := failure.Of(err).At(afterRedirect)
			beyond.Contact = failure.Answered // The registry itself is well.
			return nil, true, beyond
		}
		if err != nil || !isRedirect(resp.StatusCode) {
			return resp, redirected, err
		}
		discard(resp)
		if req, err = redirect(first, req.URL, resp); err != nil {
			return nil, true, err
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
