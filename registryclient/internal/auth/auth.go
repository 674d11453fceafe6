// Package auth gets a request past a registry's login. A call takes these steps, and ends at the first that gives
// a final answer:
//
//  1. If the host has no known challenge, it sends the request anonymously, which may bring one (learn.go).
//  2. It tries the caller's own logins, then the ambient ones, and with neither an anonymous token. Each is sent
//     again once if a cached token or challenge may be why it was refused (login.go).
//  3. Unless it did in step 1, it tries with no login at all, since the repository may be public.
//
// It asks /v2/ for the challenge, as a node does first, only when these lead nowhere (ping.go). Every error that it
// returns is a *failure.Error.
package auth

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/batch"
	"github.com/releasemeta/releasemeta/internal/budget"
	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/pullsecret"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
	"github.com/releasemeta/releasemeta/registryclient/internal/health"
	"github.com/releasemeta/releasemeta/registryclient/internal/transport"
)

// Config is how a Client is set up.
type Config struct {
	Transport *transport.Transport
	// Ambient credentials are tried after the caller's own.
	Ambient []AmbientSource
	// ChallengeWait is how long requests wait for another to learn their host's challenge.
	ChallengeWait time.Duration
	// ShareFor is how long a request for a token may be joined by other callers.
	ShareFor time.Duration
}

// Client remembers how registries want their callers to log in. It is safe for concurrent use.
type Client struct {
	config Config

	hosts *budget.Table[address.Endpoint, hostLogin]
	// unchallengedUntil has the registries whose /v2/ has lately had no challenge.
	unchallengedUntil *budget.Table[address.Endpoint, time.Time]
	// firstRequests has the first request to each host whose challenge is not known. The others wait for
	// it, so that a burst is challenged once and, on HTTP/2, shares one connection.
	firstRequests async.Claims[address.Endpoint]
	tokens        *budget.Table[tokenKey, token]
	// usesLogins has the repositories that have asked for a login, or have accepted one.
	usesLogins *budget.Table[address.Place, struct{}]
	// accepted has the login that worked, where a credential has several for a repository.
	accepted *budget.Table[accessKey, pullsecret.Login]
	ambient  *budget.Table[address.Place, ambientLogins]

	tokenFetches   async.Group[tokenFetchKey, *tokenFetch]
	ambientFetches async.Group[address.Place, *ambientFetch]
}

// accessKey is one credential in one repository.
type accessKey struct {
	credential pullsecret.ID
	place      address.Place
}

// NewClient returns a client whose tokens and challenges count against a budget.
func NewClient(config Config, memory *budget.Budget) *Client {
	return &Client{
		config:            config,
		hosts:             budget.NewCheapTable[address.Endpoint, hostLogin](memory),
		unchallengedUntil: budget.NewCheapTable[address.Endpoint, time.Time](memory),
		tokens:            budget.NewCheapTable[tokenKey, token](memory),
		usesLogins:        budget.NewCheapTable[address.Place, struct{}](memory),
		accepted:          budget.NewCheapTable[accessKey, pullsecret.Login](memory),
		ambient:           budget.NewCheapTable[address.Place, ambientLogins](memory),
		tokenFetches:      async.Group[tokenFetchKey, *tokenFetch]{MaxAge: config.ShareFor, OutcomeOf: (*tokenFetch).outcome},
	}
}

// call is one request to a registry, which may have to be sent several times.
type call struct {
	client  *Client
	attempt *health.Attempt
	session *Session
	accessKey
	hop transport.Hop
	// own are the logins of the caller's pull secret.
	own []pullsecret.Login
	// refused has the logins that have been turned down, and how.
	refused map[pullsecret.Login]error

	hostLogin
	source challengeSource
	// sentAnonymously and pinged mark the steps that a call takes at most once.
	sentAnonymously, pinged bool
}

// Do sends a request to a place at the attempt's registry, with whichever of the credential's logins it takes,
// and follows redirects. The response's status is 200, or 206 if the request has a Range.
func (c *Client) Do(attempt *health.Attempt, session *Session, place address.Place, credential *pullsecret.Credential, hop transport.Hop) (*http.Response, error) {
	ctx := hop.Context()
	place.Endpoint = c.config.Transport.WithTrust(place.Endpoint)
	hop.Registry = place.Endpoint
	logins, err := credential.Logins(place.Host, place.Repository)
	if err != nil {
		return nil, &failure.Error{Class: metadata.ErrInvalidPullSecret, Text: err.Error(), Contact: failure.NotAsked}
	}
	call := &call{client: c, attempt: attempt, session: session, accessKey: accessKey{credential.ID, place}, hop: hop, own: logins}
	session.Step = Step{}
	if resp, err := call.findChallenge(ctx); call.source == unchallenged {
		return resp, err
	}
	if call.source == confirmed {
		batch.From(ctx).Answered(place.Host)
	}
	resp, err := call.logIn(ctx)
	session.refused = nil
	if metadata.Retryable(err) {
		session.refused = call.refused
	}
	return resp, err
}

// logIn takes steps 2 and 3.
func (c *call) logIn(ctx context.Context) (*http.Response, error) {
	c.refused = map[pullsecret.Login]error{}
	resp, err := c.tryLogins(ctx, c.own)
	var ambient ambientLogins
	if len(c.own) == 0 || errors.Is(err, metadata.ErrUnauthorized) {
		resp, ambient, err = c.tryAmbientLogins(ctx, err)
	}
	hadNoLogin := len(c.own)+len(ambient.logins) == 0
	sentAuthorization := !hadNoLogin || c.challenge.isBearer()
	if sentAuthorization && c.mayBePublic(err) {
		if resp, err := c.sendAnonymously(ctx); err == nil {
			return resp, nil
		}
	}
	if errors.Is(err, metadata.ErrUnauthorized) {
		return nil, explainRefusal(err, ambient.err, hadNoLogin)
	}
	return resp, err
}

// mayBePublic reports whether a request that has failed with a login might succeed without one, as it
// would have for a client that knew no challenge. A 404 is believed from a repository that is known to
// use logins, or every image that a mirror lacks would cost two requests.
func (c *call) mayBePublic(err error) bool {
	if err == nil || c.sentAnonymously {
		return false
	}
	f := failure.Of(err)
	_, usesLogins := c.client.usesLogins.Get(c.place)
	return errors.Is(f, metadata.ErrUnauthorized) || !usesLogins && f.Status != 0 && !f.Transient
}

// mayBeAboutLogin reports whether another login might mend a failure.
func (c *call) mayBeAboutLogin(err error) bool {
	return errors.Is(err, metadata.ErrUnauthorized) || c.hidesRefusals && errors.Is(err, metadata.ErrNotFound)
}

func explainRefusal(refusal, ambientErr error, hadNoLogin bool) error {
	switch {
	case errors.Is(refusal, errclass.ErrRedirectRefused): // No login is ever sent there.
		return refusal
	case ambientErr != nil:
		return ambientErr
	case !hadNoLogin:
		return refusal
	}
	explained := failure.Of(refusal).Because(errclass.ErrNoLogin)
	explained.Text += " (" + errclass.ErrNoLogin.Error() + ")"
	return explained
}
