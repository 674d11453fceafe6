package wire

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"golang.org/x/net/http/httpguts"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/failure"
	"github.com/releasemeta/releasemeta/internal/flight"
	"github.com/releasemeta/releasemeta/internal/pullsecret"
	"github.com/releasemeta/releasemeta/metadata"
)

const (
	defaultTokenSeconds = 60
	maxTokenSeconds     = 24 * 60 * 60
	// maxTokenReplySize is as much as Exchange reads.
	maxTokenReplySize = 64 << 10
)

type tokenKey struct {
	sessionKey
	login pullsecret.Login
}

type token struct {
	header  string
	expires time.Time
}

type tokenFlightKey struct {
	tokenKey
	challenge challenge
}

type tokenResult struct {
	grant
	err error
}

// bearer returns the login's token for the repository, fetching one for all who need it.
func (c *call) bearer(ctx context.Context, login pullsecret.Login) (grant, error) {
	key, session, challenge := tokenKey{c.key(), login}, c.Session, c.challenge
	result, err := c.client.tokenFlights.Do(ctx, tokenFlightKey{key, challenge}, flight.Work[tokenResult]{
		Cached: func() (tokenResult, bool) {
			t, ok := session.client.tokens.Get(key)
			return tokenResult{grant: grant{t.header, true}}, ok && time.Now().Before(t.expires)
		},
		Run: func(ctx context.Context, _ func(tokenResult)) tokenResult {
			t, err := session.fetchToken(ctx, challenge, login)
			if err != nil {
				return tokenResult{err: session.blameTokenService(challenge, err)}
			}
			session.client.tokens.Put(key, t, key.place.Size()+login.Size()+len(t.header))
			return tokenResult{grant: grant{header: t.header}}
		},
	})
	if err != nil {
		return grant{}, failure.Of(err)
	}
	return result.grant, result.err
}

// blameTokenService keeps the token service's failure from counting against the registry, which
// may be serving other logins well. An outage of the registry's own host is not labelled, so that
// it reads the same before and after the last token expires.
func (s *Session) blameTokenService(ch challenge, f *failure.Error) *failure.Error {
	blamed := f.At("token service")
	if realm, err := url.Parse(ch.realm); err == nil && address.CanonicalHost(realm.Host) == s.place.Host && metadata.Retryable(f) {
		blamed.Text = f.Text
	}
	blamed.Contact, blamed.LoginHangs = failure.Answered, f.Contact == failure.Silent
	return blamed
}

// forgetToken leaves alone a newer token that another call has already fetched.
func (c *call) forgetToken(login pullsecret.Login, refused grant) {
	c.client.tokens.RemoveIf(tokenKey{c.key(), login}, func(t token) bool { return t.header == refused.header })
}

func (s *Session) fetchToken(ctx context.Context, ch challenge, login pullsecret.Login) (token, *failure.Error) {
	realm, err := url.Parse(ch.realm)
	if err != nil || realm.Host == "" || realm.User != nil {
		return token{}, failure.Invalid("the registry's challenge has no valid URL for it")
	}
	// Exchange refuses private addresses, unless told that they are the registry's own. Where a
	// request may go is for tokenTransport to decide, so Exchange is told to allow everything.
	registry, err := name.NewRegistry(realm.Host)
	if err != nil {
		return token{}, failure.Invalid("the registry's challenge has no valid host for it")
	}
	offer := &transport.Challenge{Scheme: "bearer", Insecure: true, Parameters: map[string]string{"realm": ch.realm, "service": ch.service}}
	auth := authn.AuthConfig{IdentityToken: login.IdentityToken}
	if login.Username != "" || login.Password != "" {
		auth.Auth = basicAuth(login) // Given the two fields, Exchange would drop a login that lacks one.
	}

	issued, via := time.Now(), &tokenTransport{session: s}
	reply, err := transport.Exchange(ctx, registry, authn.FromConfig(auth), via, strings.Fields(cmp.Or(ch.scope, s.usualScope())), offer)
	if err != nil {
		// Exchange's own errors quote the reply.
		return token{}, cmp.Or(via.failed, failure.Invalid("its reply is not a valid one, with a token"))
	}
	header := "Bearer " + cmp.Or(reply.Token, reply.AccessToken)
	if !httpguts.ValidHeaderFieldValue(header) {
		return token{}, failure.Invalid("its token has control characters")
	}
	life := time.Duration(min(cmp.Or(max(reply.ExpiresIn, 0), defaultTokenSeconds), maxTokenSeconds)) * time.Second
	return token{header, issued.Add(life - min(life/10, 5*time.Second))}, nil // It must last the journey.
}

// tokenTransport sends Exchange's requests under this package's rules for redirects and plain HTTP.
type tokenTransport struct {
	session *Session
	// failed is why the last request failed, if it did.
	failed *failure.Error
}

func (t *tokenTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	t.failed = nil
	resp, err := t.send(req)
	if err != nil {
		t.failed = failure.Of(err)
		return nil, err
	}
	return resp, nil
}

func (t *tokenTransport) send(req *http.Request) (*http.Response, error) {
	resp, _, err := t.session.follow(req.Clone(req.Context()), subjectToken)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode == http.StatusOK {
		// Read here, so that a reply that is cut short is not taken for one without a token.
		body, err := readAll(resp, "reply", maxTokenReplySize)
		resp.Body = io.NopCloser(strings.NewReader(string(body)))
		return resp, err
	}
	discard(resp)
	f := failure.FromResponse(resp)
	switch isOAuth := req.Method == http.MethodPost; {
	case isOAuth && (f.Status == http.StatusNotFound || f.Status == http.StatusMethodNotAllowed):
		return &http.Response{StatusCode: http.StatusNotFound, Body: http.NoBody}, nil // Exchange goes on with a GET.
	case isOAuth && f.Status == http.StatusBadRequest:
		f.Class = metadata.ErrUnauthorized // OAuth 2's status for a bad refresh token.
	case errors.Is(f, metadata.ErrNotFound):
		f.Class = metadata.ErrInvalidContent // It says nothing about the image.
	}
	f.Status = 0 // Nor about the method of the request that needed the token.
	return nil, f
}
