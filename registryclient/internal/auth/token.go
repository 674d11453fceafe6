package auth

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/pullsecret"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
	"github.com/releasemeta/releasemeta/registryclient/internal/health"
	"github.com/releasemeta/releasemeta/registryclient/internal/transport"
)

type tokenKey struct {
	accessKey
	login pullsecret.Login
}

type token struct {
	header  string
	expires time.Time
}

type tokenFetchKey struct {
	tokenKey
	challenge challenge
}

// errConfirmChallenge says that the cached challenge names a token service that is failing. The
// registry is asked for a new challenge first, since this repository may use another service.
var errConfirmChallenge = errors.New("the challenge needs confirming")

// bearer returns the login's token for the repository. All who need a new one share one request.
func (c *call) bearer(ctx context.Context, login pullsecret.Login) (authorization, error) {
	key := tokenKey{c.accessKey, login}
	if known, ok := c.client.validToken(key); ok {
		return known, nil
	}
	realm, err := url.Parse(c.challenge.realm)
	if err != nil || realm.Host == "" || realm.User != nil {
		return authorization{}, failure.Blocked("the registry's challenge has no valid URL for it").At(tokenService)
	}
	hop := transport.Hop{
		Request: (&http.Request{URL: realm}).WithContext(ctx), Purpose: transport.ForToken, Registry: c.place.Endpoint, Realm: c.challenge.realm,
	}
	if c.source != confirmed && c.attempt.IsFailing(hop) {
		return authorization{}, errConfirmChallenge
	}
	if err := c.attempt.Admit(hop); err != nil {
		return authorization{}, atTokenService(hop, failure.Of(err))
	}
	fetchKey := tokenFetchKey{key, c.challenge}
	fetch, err := c.client.tokenFetches.Do(ctx, fetchKey, func() *tokenFetch {
		return &tokenFetch{client: c.client, tokenFetchKey: fetchKey, attempt: c.attempt, hop: hop}
	})
	switch {
	case err != nil:
		return authorization{}, failure.Of(err)
	case fetch.err != nil:
		return authorization{}, atTokenService(hop, fetch.err)
	}
	c.attempt.Heard()
	return fetch.result, nil
}

func (c *Client) validToken(key tokenKey) (authorization, bool) {
	t, ok := c.tokens.Get(key)
	return authorization{header: t.header, cached: true}, ok && time.Now().Before(t.expires)
}

// forgetToken leaves alone a newer token that another call has already fetched.
func (c *call) forgetToken(login pullsecret.Login, refused authorization) {
	c.client.tokens.RemoveIf(tokenKey{c.accessKey, login}, func(t token) bool { return t.header == refused.header })
}

const tokenService = "token service"

// atTokenService names the token service in a failure. It does not for an outage of the registry's
// own host: a call with a cached token meets that outage at the registry, and one without meets it
// here, and the error should read the same for both.
func atTokenService(hop transport.Hop, f *failure.Error) *failure.Error {
	named := f.AtHost(tokenService, " at ", hop.URL.Host)
	if address.CanonicalHost(hop.URL.Host) == hop.Registry.Host && metadata.Retryable(f) {
		named.Text = f.Text
	}
	if errors.Is(f, metadata.ErrUnauthorized) {
		named.Cause = errclass.ErrTokenServiceRefused
	}
	return named
}

// tokenFetch gets one token, on behalf of all who need it.
type tokenFetch struct {
	client *Client
	tokenFetchKey
	// attempt is that of the first caller, and hop is a pattern for the requests.
	attempt *health.Attempt
	hop     transport.Hop

	result authorization
	err    *failure.Error
}

// Run implements [async.Job].
func (f *tokenFetch) Run(ctx context.Context) {
	if known, ok := f.client.validToken(f.tokenKey); ok {
		f.result = known
		return
	}
	var t token
	t, f.err = f.exchange(ctx)
	if f.err == nil {
		f.client.tokens.Put(f.tokenKey, t, f.place.Size()+f.login.Size()+len(t.header))
		f.result = authorization{header: t.header}
	}
}

func (f *tokenFetch) outcome() async.Outcome {
	switch {
	case f.err == nil, !metadata.Retryable(f.err):
		return async.AnswersAll
	case f.err.RetryAfter > 0:
		return async.Failed // Each caller's own retry waits that out.
	}
	return async.WorthRepeating
}
