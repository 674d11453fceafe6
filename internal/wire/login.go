package wire

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/releasemeta/releasemeta/internal/failure"
	"github.com/releasemeta/releasemeta/internal/pullsecret"
	"github.com/releasemeta/releasemeta/metadata"
)

// call is one question to a registry, which may take several requests to get past its login.
type call struct {
	Session
	method, subject, name string

	challenge challenge
	// confirmed says that the registry gave the challenge during this call, and not just earlier.
	confirmed bool
	triedBare bool
}

// ask returns a 200 answer about a manifest or a blob. There is no ping: it sends the request,
// answers the challenge if one comes, and tries every login that applies.
func (s *Session) ask(ctx context.Context, method, subject, name string) (*http.Response, error) {
	logins, err := s.credential.Logins(s.place.Host, s.place.Repository)
	if err != nil {
		return nil, &failure.Error{Class: metadata.ErrInvalidPullSecret, Text: err.Error(), Contact: failure.NotAsked}
	}
	c := &call{Session: *s, method: method, subject: subject, name: name}
	c.challenge, _ = s.client.challenges.Get(s.place.Endpoint)
	if c.challenge == (challenge{}) {
		if resp, err := c.learnChallenge(ctx); !c.confirmed {
			return resp, err
		}
	}

	resp, err := c.tryLogins(ctx, logins)
	if len(logins) > 0 && !errors.Is(err, metadata.ErrUnauthorized) {
		return resp, err
	}
	lent := s.lentLogins(ctx)
	if len(lent.logins) > 0 {
		resp, err = c.tryLogins(ctx, lent.logins)
	} else if len(logins) == 0 {
		resp, err = c.tryLogin(ctx, pullsecret.Login{})
	}
	if !errors.Is(err, metadata.ErrUnauthorized) {
		return resp, err
	}
	if c.challenge.basic && !c.triedBare && len(logins)+len(lent.logins) > 0 {
		// A client that knew no challenge would have found a public repository open.
		if resp, bareErr := c.learnChallenge(ctx); bareErr == nil {
			return resp, nil
		}
	}
	s.client.lent.Remove(s.place) // A cloud's login may have expired.
	return nil, explainRefusal(err, lent.err, len(logins)+len(lent.logins) == 0)
}

func explainRefusal(refusal, lentErr error, anonymous bool) error {
	if _, byStore := errors.AsType[*storeRefusal](refusal); byStore {
		return refusal
	}
	if lentErr != nil {
		return lentErr
	}
	explained := *failure.Of(refusal)
	if anonymous {
		explained.Text += " (there is no login for this repository)"
	}
	return &explained
}

// tryLogins returns nothing at all for no logins.
func (c *call) tryLogins(ctx context.Context, logins []pullsecret.Login) (*http.Response, error) {
	known, _ := c.client.accepted.Get(c.key())
	if i := slices.Index(logins, known); i > 0 {
		logins = slices.Concat(logins[i:i+1], logins[:i], logins[i+1:])
	}
	var verdict error
	for _, login := range logins {
		resp, err := c.tryLogin(ctx, login)
		switch {
		case err == nil && len(logins) > 1:
			c.client.accepted.Put(c.key(), login, c.place.Size()+login.Size())
			return resp, nil
		case errors.Is(err, metadata.ErrNotFound) && login != known:
			verdict = err // Some registries hide a repository from a login that may not read it.
		case !errors.Is(err, metadata.ErrUnauthorized):
			return resp, err
		case verdict == nil:
			verdict = err
		}
	}
	return nil, verdict
}

// tryLogin sends the request under one login, and once more if the refusal may be due to something
// remembered: an old token, or a challenge that has changed.
func (c *call) tryLogin(ctx context.Context, login pullsecret.Login) (*http.Response, error) {
	for mayRepeat := true; ; mayRepeat = false {
		used := c.challenge
		grant, err := c.authorize(ctx, login)
		if err != nil && !c.confirmed && ctx.Err() == nil && !errors.Is(err, metadata.ErrRateLimited) {
			// The token service may have moved, this repository may need none, or the host may be down.
			resp, bareErr := c.recheckChallenge(ctx, failure.Of(err))
			if refusalStands := errors.Is(err, metadata.ErrUnauthorized) && bareErr != nil; !c.confirmed && !refusalStands {
				return resp, bareErr
			}
			if c.challenge != used {
				continue
			}
		}
		if err != nil {
			return nil, err
		}

		resp, refusal, err := c.send(ctx, grant.header)
		if refusal == nil {
			return resp, err
		}
		c.forgetToken(login, grant)
		if worthRepeating := grant.reused || refusal.expired || c.challenge != used; !worthRepeating || !mayRepeat {
			return nil, err
		}
	}
}

// learnChallenge sends the request with no login. Unless c is then confirmed, that was the answer.
func (c *call) learnChallenge(ctx context.Context) (*http.Response, error) {
	c.triedBare = true
	resp, _, err := c.send(ctx, "")
	return resp, err
}

// recheckChallenge is learnChallenge after the token service has failed. If that took the whole
// timeout, the registry is not given as much again.
func (c *call) recheckChallenge(ctx context.Context, cause *failure.Error) (*http.Response, error) {
	if cause.LoginHangs {
		defer func(timeout time.Duration) { c.timeout = timeout }(c.timeout)
		c.timeout /= 10
	}
	return c.learnChallenge(ctx)
}

// grant is an Authorization header.
type grant struct {
	header string
	// reused says that it is a token from before this call.
	reused bool
}

func (c *call) authorize(ctx context.Context, login pullsecret.Login) (grant, error) {
	switch {
	case login.RegistryToken != "":
		return grant{header: "Bearer " + login.RegistryToken}, nil
	case c.challenge.realm != "":
		return c.bearer(ctx, login)
	case login.Username == "" && login.Password == "":
		return grant{}, nil
	}
	return grant{header: "Basic " + basicAuth(login)}, nil
}

func basicAuth(login pullsecret.Login) string {
	return base64.StdEncoding.EncodeToString([]byte(login.Username + ":" + login.Password))
}
