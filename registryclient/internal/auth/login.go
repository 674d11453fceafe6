package auth

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"slices"

	"github.com/releasemeta/releasemeta/internal/pullsecret"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
)

// tryLogins tries each login until one is let in. With no logins it returns neither a response nor
// an error.
func (c *call) tryLogins(ctx context.Context, logins []pullsecret.Login) (*http.Response, error) {
	known, _ := c.client.accepted.Get(c.accessKey)
	if i := slices.Index(logins, known); i > 0 {
		logins = slices.Concat(logins[i:i+1], logins[:i], logins[i+1:])
	}
	var verdict error
	for _, login := range logins {
		var resp *http.Response
		err, wasRefused := c.session.refused[login]
		if !wasRefused {
			resp, err = c.tryLogin(ctx, login)
		}
		switch {
		case err == nil && len(logins) > 1:
			c.client.accepted.Put(c.accessKey, login, c.place.Size()+login.Size())
			return resp, nil
		case errors.Is(err, metadata.ErrNotFound) && login != known:
			verdict = err // Some registries hide a repository from a login that may not read it.
		case !errors.Is(err, metadata.ErrUnauthorized):
			return resp, err
		case verdict == nil:
			verdict = err
		}
		c.refused[login] = err
	}
	return nil, verdict
}

// tryLogin sends the request under one login. It sends it again if the failure may be due to a cached
// token, a cached challenge, or a challenge that differs from the one that /v2/ gives.
func (c *call) tryLogin(ctx context.Context, login pullsecret.Login) (*http.Response, error) {
	for isFirstSend := true; ; {
		used := c.challenge
		c.enter(gettingToken)
		given, err := c.authorize(ctx, login)
		if err != nil {
			resp, again, err := c.doWithoutToken(ctx, err)
			if again {
				continue
			}
			return resp, err
		}

		c.enter(sendingLogin)
		resp, refusal, err := c.send(given.header)
		if refusal == nil || refusal.kind == withoutChallenge && !c.mayBeAboutLogin(err) {
			return resp, err
		}
		wasOutdated := given.cached || refusal.kind == invalidToken || c.challenge != used
		// Nodes use the challenge of /v2/, so only that one is known to work.
		challengeInDoubt := !used.isBearer() || refusal.kind == invalidToken || used.scope != ""
		again := isFirstSend && wasOutdated
		if !again && challengeInDoubt {
			again = c.pingDisagrees()
		}
		if again || isPlainRefusal(refusal.status) {
			c.forgetToken(login, given)
		}
		if !again {
			return nil, err
		}
		isFirstSend = false
	}
}

// doWithoutToken follows a failure to get a token. It returns the call's result, or else says to try
// again, because the call now has a better challenge.
func (c *call) doWithoutToken(ctx context.Context, tokenErr error) (resp *http.Response, again bool, err error) {
	if c.source != confirmed && ctx.Err() == nil && !errors.Is(tokenErr, metadata.ErrRateLimited) {
		// Do as a cold client would: the token service may have moved, or this repository need none.
		cached := c.challenge
		resp, err := c.sendAnonymously(ctx)
		refusalStands := errors.Is(tokenErr, metadata.ErrUnauthorized) && err != nil
		if c.source != confirmed && !refusalStands {
			return resp, false, err
		}
		if c.challenge != cached || errors.Is(tokenErr, errConfirmChallenge) {
			return nil, true, nil
		}
	}
	failed := failure.Of(tokenErr)
	return nil, isNoTokenService(failed) && (c.fallsBackToBasic() || c.pingDisagrees()), failed
}

// fallsBackToBasic drops the Bearer challenge if Basic was offered before it, and reports whether it was.
func (c *call) fallsBackToBasic() bool {
	if !c.challenge.basic {
		return false
	}
	c.challenge = challenge{basic: true}
	return true
}

// isNoTokenService reports whether a failure to get a token suggests that the realm is wrong.
func isNoTokenService(f *failure.Error) bool {
	return f.Contact == failure.Unreachable || f.Contact == failure.Answered && errors.Is(f, metadata.ErrInvalidContent)
}

// authorization is the value of an Authorization header.
type authorization struct {
	header string
	// cached says that it is a token from before this call.
	cached bool
}

func (c *call) authorize(ctx context.Context, login pullsecret.Login) (authorization, error) {
	switch {
	case login.RegistryToken != "":
		return authorization{header: "Bearer " + login.RegistryToken}, nil
	case c.challenge.isBearer():
		return c.bearer(ctx, login)
	case login.Username == "" && login.Password == "":
		return authorization{}, nil
	}
	return authorization{header: "Basic " + base64.StdEncoding.EncodeToString([]byte(login.Username+":"+login.Password))}, nil
}
