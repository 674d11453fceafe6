package auth

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
	"github.com/releasemeta/releasemeta/registryclient/internal/transport"
)

const (
	defaultTokenLife  = time.Minute
	maxTokenLife      = 24 * time.Hour
	maxTokenReplySize = 64 << 10
)

// tokenReply is a token service's reply.
type tokenReply struct {
	Token       string `json:"token"`
	AccessToken string `json:"access_token"`
	// ExpiresIn is seconds from IssuedAt, as a number or a string.
	ExpiresIn json.Number `json:"expires_in"`
	IssuedAt  string      `json:"issued_at"`
}

// exchange trades a login for a token.
func (f *tokenFetch) exchange(ctx context.Context) (token, *failure.Error) {
	sent := time.Now()
	body, failed := f.request(ctx)
	if failed != nil {
		failed = failed.WithoutStatus() // Or a 405 here would be taken for the registry's refusal of HEAD.
		if errors.Is(failed, metadata.ErrNotFound) {
			failed.Class = metadata.ErrInvalidContent // This 404 does not mean that the image is missing.
		}
		return token{}, failed
	}
	var reply tokenReply
	err := json.Unmarshal(body, &reply) // Its error would quote the reply.
	value := cmp.Or(reply.Token, reply.AccessToken)
	switch {
	case err != nil || value == "":
		return token{}, failure.Invalid("its reply is not a valid one, with a token")
	case !httpguts.ValidHeaderFieldValue(value):
		return token{}, failure.Invalid("its token has control characters")
	}
	// It is given up a little early, so that it does not expire on its way to the registry.
	life := reply.lifeFrom(sent)
	return token{"Bearer " + value, sent.Add(life - min(life/10, 5*time.Second))}, nil
}

// lifeFrom returns how long the token has left at some time. A service may hand out one token for
// weeks, with expires_in counted from the issued_at of the first time.
func (r *tokenReply) lifeFrom(now time.Time) time.Duration {
	seconds, _ := r.ExpiresIn.Float64()
	if seconds <= 0 {
		return defaultTokenLife
	}
	if issued, err := time.Parse(time.RFC3339, r.IssuedAt); err == nil && issued.Before(now) {
		if left := seconds - now.Sub(issued).Seconds(); left > 0 {
			seconds = left
		} else {
			seconds = min(seconds, defaultTokenLife.Seconds()) // One of the two clocks is wrong.
		}
	}
	return time.Duration(min(seconds, maxTokenLife.Seconds()) * float64(time.Second))
}

// request uses OAuth 2 for an identity token, and otherwise, or where the service lacks that, a GET.
func (f *tokenFetch) request(ctx context.Context) ([]byte, *failure.Error) {
	if f.login.IdentityToken == "" {
		return f.get(ctx)
	}
	body, failed := f.post(ctx)
	switch {
	case failed == nil:
	case failed.Status == http.StatusNotFound, failed.Status == http.StatusMethodNotAllowed:
		return f.get(ctx)
	case failed.Status == http.StatusBadRequest:
		failed.Class = metadata.ErrUnauthorized // OAuth 2's status for a bad refresh token.
	}
	return body, failed
}

func (f *tokenFetch) get(ctx context.Context) ([]byte, *failure.Error) {
	target := *f.hop.URL
	query := target.Query()
	query["scope"] = append(query["scope"], strings.Fields(f.scope())...)
	if f.challenge.service != "" {
		query.Set("service", f.challenge.service)
	}
	if f.login.Username != "" {
		query.Set("account", f.login.Username) // Satellite issues a useless token without it.
	}
	target.RawQuery = query.Encode()
	req, err := transport.NewRequest(ctx, http.MethodGet, &target)
	if err != nil {
		return nil, failure.Of(err)
	}
	if f.login.Username != "" || f.login.Password != "" {
		req.SetBasicAuth(f.login.Username, f.login.Password)
	}
	return f.send(req)
}

func (f *tokenFetch) post(ctx context.Context) ([]byte, *failure.Error) {
	form := url.Values{"grant_type": {"refresh_token"}, "refresh_token": {f.login.IdentityToken}, "client_id": {"releasemeta"}, "scope": {f.scope()}}
	if f.challenge.service != "" {
		form.Set("service", f.challenge.service)
	}
	req, err := transport.NewRequest(ctx, http.MethodPost, f.hop.URL)
	if err != nil {
		return nil, failure.Of(err)
	}
	encoded := form.Encode()
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(encoded)), nil }
	req.Body, req.ContentLength = io.NopCloser(strings.NewReader(encoded)), int64(len(encoded))
	return f.send(req)
}

func (f *tokenFetch) scope() string { return cmp.Or(f.challenge.scope, usualScope(f.place.Repository)) }

func (f *tokenFetch) send(req *http.Request) ([]byte, *failure.Error) {
	hop := f.hop
	hop.Request = req
	resp, _, err := transport.Follow(f.attempt, hop)
	if err != nil {
		return nil, failure.Of(err)
	}
	if resp.StatusCode != http.StatusOK {
		transport.Discard(resp)
		return nil, failure.FromResponse(resp)
	}
	body, err := transport.ReadAll(resp, "reply", maxTokenReplySize)
	if err != nil {
		return nil, failure.Of(err)
	}
	return body, nil
}
