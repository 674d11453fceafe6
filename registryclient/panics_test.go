package registryclient_test

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/registryclient"
)

func observing(operation string, callback func()) registryclient.Option {
	return registryclient.WithObserver(registryclient.Observer{Request: func(_ context.Context, e registryclient.RequestEvent) {
		if e.Operation == operation {
			callback()
		}
	}})
}

func TestAPanicInACallbackReachesItsCaller(t *testing.T) {
	for name, with := range map[string]func(r *fake.Registry, callback func()) registryclient.Option{
		"an observer of manifests": func(_ *fake.Registry, callback func()) registryclient.Option { return observing("manifest", callback) },
		"an observer of tokens":    func(_ *fake.Registry, callback func()) registryclient.Option { return observing("token", callback) },
		"an observer of canaries": func(r *fake.Registry, callback func()) registryclient.Option {
			r.Fail(m1, fake.Hang().Times(1))
			return observing("canary", callback)
		},
		"a host filter": func(_ *fake.Registry, callback func()) registryclient.Option {
			return registryclient.WithHostFilter(func(string) bool { callback(); return true })
		},
		"a login function": func(_ *fake.Registry, callback func()) registryclient.Option {
			return registryclient.WithLoginFunc(func(context.Context, string, string) (registryclient.Login, error) {
				callback()
				return registryclient.Login{}, nil
			})
		},
		"a logger": func(_ *fake.Registry, callback func()) registryclient.Option {
			onAsking := func(_ []string, a slog.Attr) slog.Attr {
				if strings.HasPrefix(a.Value.String(), "asking") {
					callback()
				}
				return a
			}
			return registryclient.WithLogger(slog.New(slog.NewTextHandler(io.Discard, &slog.HandlerOptions{Level: slog.LevelDebug, ReplaceAttr: onAsking})))
		},
		"a transport": func(r *fake.Registry, callback func()) registryclient.Option {
			return registryclient.WithTransport(roundTripFunc(func(req *http.Request) (*http.Response, error) {
				callback()
				return r.Transport().RoundTrip(req)
			}))
		},
	} {
		inBubble(t, "from "+name+", and the client goes on working", func(_ *testing.T, g *WithT) {
			s := newSite()
			s.RequireLogin(m1Host + "/private")
			var calls atomic.Int32
			s.client = s.Client(onlyM1(), registryclient.WithMaxRequestsPerHost(1), with(s.Registry, func() {
				if calls.Add(1) == 1 {
					panic("boom")
				}
			}))
			g.Expect(func() { s.get(tagged, nil, 0) }).To(PanicWith("boom"))
			g.Expect(s.get(tagged, nil, 0)).To(beFreshWithin(hedgeDelay))
		})
	}

	inBubble(t, "and not another caller who shares the fetch", func(_ *testing.T, g *WithT) {
		var calls atomic.Int32
		f := newFleet(observing("manifest", func() {
			if calls.Add(1) == 1 {
				panic("boom")
			}
		}))
		defer meanwhile(func() { g.Expect(func() { f.get(tagged, nil, 0) }).To(PanicWith("boom")) })()
		time.Sleep(time.Millisecond)
		g.Expect(f.get(tagged, nil, 0).Err).To(Succeed())
	})
}
