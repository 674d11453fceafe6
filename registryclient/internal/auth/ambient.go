package auth

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/pullsecret"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
)

const (
	// ambientLife keeps a credential helper or a cloud's API from being asked for every request.
	ambientLife = 5 * time.Minute
	// ambientTimeout leaves a person time to unlock a keychain.
	ambientTimeout = time.Minute
)

// AmbientSource finds ambient credentials: logins that belong to the process, and serve all callers.
type AmbientSource func(ctx context.Context, host, repository string) ([]pullsecret.Login, error)

type ambientLogins struct {
	logins  []pullsecret.Login
	expires time.Time
	// err matters only if the registry refuses the request without those logins: the image may be public.
	err error
	// cached says that they are from before this call.
	cached bool
}

// tryAmbientLogins follows the refusal of the caller's own logins, which is nil if it has none.
func (c *call) tryAmbientLogins(ctx context.Context, ownRefusal error) (resp *http.Response, tried ambientLogins, err error) {
	tried, err = c.ambientLogins(ctx), ownRefusal
	if len(tried.logins) > 0 {
		resp, err = c.tryLogins(ctx, tried.logins)
	} else if len(c.own) == 0 {
		resp, err = c.tryLogin(ctx, pullsecret.Login{})
	}
	if !tried.cached || !c.mayBeAboutLogin(err) {
		return resp, tried, err
	}
	// A cloud's password may have been replaced since it was cached.
	c.client.ambient.Remove(c.place)
	fresh := c.ambientLogins(ctx)
	if len(fresh.logins) > 0 && !slices.Equal(fresh.logins, tried.logins) {
		resp, err = c.tryLogins(ctx, fresh.logins)
	}
	return resp, fresh, err
}

func (c *call) ambientLogins(ctx context.Context) ambientLogins {
	if len(c.client.config.Ambient) == 0 {
		return ambientLogins{}
	}
	defer c.attempt.Pause()()
	fetch, err := c.client.ambientFetches.Do(ctx, c.place, func() *ambientFetch { return &ambientFetch{client: c.client, place: c.place} })
	if err != nil {
		return ambientLogins{err: failure.Of(err)}
	}
	return fetch.result
}

// ambientFetch asks every source for one repository's logins, on behalf of all who need them.
type ambientFetch struct {
	client *Client
	place  address.Place
	result ambientLogins
}

// Run implements [async.Job].
func (f *ambientFetch) Run(ctx context.Context) {
	if known, ok := f.client.ambient.Get(f.place); ok && time.Now().Before(known.expires) {
		f.result = known
		f.result.cached = true
		return
	}
	ctx, cancel := context.WithTimeout(ctx, ambientTimeout)
	defer cancel()
	result, size := ambientLogins{expires: time.Now().Add(ambientLife)}, f.place.Size()
	for _, source := range f.client.config.Ambient {
		logins, err := source(ctx, f.place.Host, f.place.Repository)
		result.err = cmp.Or(result.err, err)
		for _, login := range logins {
			result.logins, size = append(result.logins, login), size+2*login.Size()
		}
	}
	if result.err == nil {
		f.client.ambient.Put(f.place, result, size)
	}
	f.result = result
}
