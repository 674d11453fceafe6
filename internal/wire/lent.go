package wire

import (
	"context"
	"time"

	"github.com/releasemeta/releasemeta/internal/failure"
	"github.com/releasemeta/releasemeta/internal/flight"
	"github.com/releasemeta/releasemeta/internal/pullsecret"
)

const (
	// lentLoginLife keeps a credential helper or a cloud's API from being asked for every request.
	lentLoginLife = 5 * time.Minute
	// lentLoginTimeout leaves a person time to unlock a keychain.
	lentLoginTimeout = time.Minute
)

type lentLogins struct {
	logins  []pullsecret.Login
	expires time.Time
	// err matters only if the registry refuses what there is: the image may be public.
	err error
}

func (s *Session) lentLogins(ctx context.Context) lentLogins {
	c, place := s.client, s.place
	if len(c.config.LentLogins) == 0 {
		return lentLogins{}
	}
	defer s.excuseSilence()()
	lent, err := c.lentFlights.Do(ctx, place, flight.Work[lentLogins]{
		Cached: func() (lentLogins, bool) {
			lent, ok := c.lent.Get(place)
			return lent, ok && time.Now().Before(lent.expires)
		},
		Run: func(ctx context.Context, _ func(lentLogins)) lentLogins {
			ctx, cancel := context.WithTimeout(ctx, lentLoginTimeout)
			defer cancel()
			lent, size := lentLogins{expires: time.Now().Add(lentLoginLife)}, place.Size()
			for _, source := range c.config.LentLogins {
				logins, err := source(ctx, place.Host, place.Repository)
				if err != nil && lent.err == nil {
					lent.err = err
				}
				for _, login := range logins {
					lent.logins, size = append(lent.logins, login), size+2*login.Size()
				}
			}
			if lent.err == nil {
				c.lent.Put(place, lent, size)
			}
			return lent
		},
	})
	if err != nil {
		return lentLogins{err: failure.Of(err)}
	}
	return lent
}

// excuseSilence keeps a wait that is the client's own from being taken for the registry's silence.
func (s *Session) excuseSilence() (stop func()) {
	stopped := make(chan struct{})
	go func() {
		for ticks := time.Tick(100 * time.Millisecond); ; {
			select {
			case <-ticks:
				s.heard()
			case <-stopped:
				return
			}
		}
	}()
	return func() { close(stopped) }
}
