package registryclient_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
)

func TestACallerThatJoinsLate(t *testing.T) {
	// lateIn runs a call twice, the second time from just after the first has failed once. It returns the second's error.
	lateIn := func(g *WithT, call func() error, afterFirst func()) error {
		defer meanwhile(func() {
			g.Expect(call()).NotTo(Succeed())
			afterFirst()
		})()
		time.Sleep(3 * latency)
		return call()
	}
	for name, newCall := range map[string]func(*testing.T, *site) func() error{
		"a manifest": func(_ *testing.T, s *site) func() error {
			return func() error { return s.getManifest(":v2", time.Minute) }
		},
		"a tag list": func(t *testing.T, s *site) func() error {
			return func() error { return errorOf(s.client.Tags(t.Context(), m1, nil)) }
		},
		"a blob's presence": func(t *testing.T, s *site) func() error {
			blobs, blob := s.withBlob(t)
			return func() error { return blobs.Stat(t.Context(), blob) }
		},
	} {
		inBubble(t, "outlasts a failure that the first caller does not, for "+name, func(t *testing.T, g *WithT) {
			s := newServingSite()
			call := newCall(t, s)
			var hasRecovered atomic.Bool
			s.Fail(m1Host, fake.Status(http.StatusBadGateway).When(func(fake.Request) bool { return !hasRecovered.Load() }))
			g.Expect(lateIn(g, call, func() { hasRecovered.Store(true) })).To(Succeed())
		})
	}

	badGateway := fake.Status(http.StatusBadGateway)
	for name, test := range map[string]struct {
		faults   []fake.Fault
		requests int
	}{
		"starts over only once":                                          {[]fake.Fault{badGateway}, 6},
		"does not start over after a 404":                                {[]fake.Fault{badGateway.Times(1)}, 2},
		"does not start over if it missed under a twentieth of the time": {[]fake.Fault{fake.RateLimit(time.Second)}, 3},
	} {
		inBubble(t, name, func(_ *testing.T, g *WithT) {
			s := newSite(registryclient.WithMirrors(mirrorsOf(m1)))
			s.Delay(m1Host, latency)
			for _, fault := range test.faults {
				s.Fail(m1Host, fault)
			}
			g.Expect(lateIn(g, func() error { return s.get(source+":absent", nil, time.Minute).Err }, func() {})).NotTo(Succeed())
			g.Expect(hostsOf(s.Requests())).To(WithTransform(func(hosts []string) []string {
				return slices.DeleteFunc(hosts, func(host string) bool { return host != m1Host })
			}, HaveLen(test.requests)))
		})
	}

	inBubble(t, "starts over after a Retry-After, which it would have waited out alone", func(_ *testing.T, g *WithT) {
		s := newSiteThatRefuses(fake.RateLimit(time.Second).Times(3), time.Minute)
		defer meanwhile(func() { g.Expect(s.getManifest(":v2", time.Minute)).To(MatchError(metadata.ErrRateLimited)) })()
		time.Sleep(time.Second)
		g.Expect(s.getManifest(":v2", time.Minute)).To(Succeed())
	})

	inBubble(t, "starts over though it joined while the next mirror was being asked", func(_ *testing.T, g *WithT) {
		s := newSiteThatRefuses(badGateway.Times(3), time.Minute)
		s.Delay(m2Host, 10*latency)
		g.Expect(lateIn(g, func() error { return s.get(source+":v2", nil, time.Minute).Err }, func() {})).To(Succeed())
	})

	inBubble(t, "is told of the first failure if its time ends as it starts over", func(_ *testing.T, g *WithT) {
		s := newSiteThatRefuses(badGateway.Times(3), time.Minute)
		s.Fail(m1Host, fake.Hang())
		defer meanwhile(func() { _ = s.getManifest(":v2", time.Minute) })()
		time.Sleep(3 * latency)
		g.Expect(s.getManifest(":v2", 900*time.Millisecond)).To(And(MatchError(context.DeadlineExceeded), MatchError(ContainSubstring("502"))))
	})

	inBubble(t, "asks for a token itself if another's request for it hangs", func(_ *testing.T, g *WithT) {
		s := newServingSite()
		secret := s.RequireLogin(m1Host)
		s.Fail(m1Host, fake.Hang().Times(1).When(func(r fake.Request) bool { return r.Kind == fake.TokenRequest }))
		defer meanwhile(func() { s.get(m1+":v1", secret, 10*time.Second) })()
		time.Sleep(10 * latency)
		g.Expect(s.get(m1+":v2", secret, time.Second).Err).To(Succeed())
	})

	inBubble(t, "waits out the Retry-After of a token request that it has joined", func(_ *testing.T, g *WithT) {
		s := newServingSite()
		secret := s.RequireLogin(m1Host)
		s.Fail(m1Host, fake.RateLimit(2*time.Second).Times(1).When(func(r fake.Request) bool { return r.Kind == fake.TokenRequest }))
		defer meanwhile(func() { s.get(m1+":v1", secret, time.Minute) })()
		time.Sleep(latency / 2)
		g.Expect(timed(func() { must(0, s.get(m1+":v2", secret, time.Minute).Err) })).To(BeNumerically(">", 2*time.Second))
	})

	inBubble(t, "gets the first request's fresh answer, and not its stale one, if only the second fails", func(t *testing.T, g *WithT) {
		s := newServingSite()
		time.Sleep(ttl)
		s.Delay(m1Host, 3*time.Second)
		defer meanwhile(func() { _ = s.getManifest(":v1", time.Minute) })()
		time.Sleep(1500 * time.Millisecond)
		s.Delay(m1Host, latency)
		s.Fail(m1Host, fake.Status(http.StatusBadGateway))
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		g.Expect(s.client.GetManifest(ctx, m1+":v1", nil)).To(HaveField("Stale", false))
	})

	inBubble(t, "gives its answer to the first caller too, whose own request hangs", func(_ *testing.T, g *WithT) {
		s := newSiteThatRefuses(fake.Hang().Times(1), time.Minute)
		defer meanwhile(func() { g.Expect(s.getManifest(":v2", time.Second)).To(Succeed()) })()
		time.Sleep(10 * latency)
		g.Expect(s.getManifest(":v2", time.Second)).To(Succeed())
	})

	inBubble(t, "does not start over if it has a stale answer", func(_ *testing.T, g *WithT) {
		s := newSiteThatRefuses(fake.Status(http.StatusBadGateway), time.Hour)
		time.Sleep(ttl)
		defer meanwhile(func() { _ = s.getManifest(":v1", time.Minute) })()
		time.Sleep(3 * latency)
		g.Expect(timed(func() { g.Expect(s.getManifest(":v1", time.Minute)).To(Succeed()) })).To(BeNumerically("<", time.Second))
		g.Expect(s.requestsFor("v1")).To(Equal(6), "a HEAD and a GET in each try")
	})

	for _, short := range []time.Duration{500 * time.Millisecond, 5 * time.Second} {
		inBubble(t, fmt.Sprint("is not turned away by a circuit that is open only for the callers around it, who have ", short), func(_ *testing.T, g *WithT) {
			s := newSite()
			s.Tag(m1+":v2", s.index)
			s.Delay(m1Host, short*8/5)
			every(2*short, timeout+4*short, func() { s.get(source+":v2", nil, short) })
			s.Delay(m2Host, 100*time.Millisecond)
			defer meanwhile(func() {
				g.Expect(s.get(source+":v2", nil, short).Err).To(MatchError(metadata.ErrUnavailable))
			})()
			defer meanwhile(func() {
				time.Sleep(2 * time.Millisecond)
				s.get(source+":v2", nil, short)
			})()
			time.Sleep(time.Millisecond)
			g.Expect(s.get(source+":v2", nil, time.Minute).Err).To(Succeed())
		})
	}
}

func TestCallersWhoKeepComingFillTheCache(t *testing.T) {
	inBubble(t, "though the registry is too slow for each", func(_ *testing.T, g *WithT) {
		s := newServingSite()
		s.Delay(m1Host, 1500*time.Millisecond)
		g.Expect(s.stagger(5*time.Second, time.Second)[10:]).To(HaveEach(Succeed()))
	})
}
