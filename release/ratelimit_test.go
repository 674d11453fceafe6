package release_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/testnet"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
	"github.com/releasemeta/releasemeta/release"
)

func TestACheckOfAMirrorWithARateLimit(t *testing.T) {
	limits := map[string]func() testnet.Limit{
		"100 a second after a burst of 20": func() testnet.Limit { return testnet.TokenBucket(100, 20) },
		"10 at once":                       func() testnet.Limit { return func(serving int) bool { return serving < 10 } },
	}
	for _, n := range []int{50, 100, 300} {
		limits[fmt.Sprint(n, " in each second")] = func() testnet.Limit { return testnet.FixedWindow(n) }
		limits[fmt.Sprint(n, " a second with no burst")] = func() testnet.Limit { return testnet.TokenBucket(float64(n), 1) }
	}
	for name, newLimit := range limits {
		for _, refusal := range []struct {
			status     int
			retryAfter string
		}{{http.StatusTooManyRequests, ""}, {http.StatusTooManyRequests, "1"}, {http.StatusServiceUnavailable, ""}} {
			inBubble(t, fmt.Sprintf("of %s, then %d with Retry-After %q, finds it whole", name, refusal.status, refusal.retryAfter), func(t *testing.T, g *WithT) {
				f := newFleet(t, 1, numbered(190)...)
				limiter := &testnet.Limiter{Next: f.Transport(), Limit: newLimit(), Status: refusal.status, RetryAfter: refusal.retryAfter, Latency: latency}
				g.Expect(findings(f.check(t, limiter, release.CheckOptions{}))).To(And(HaveLen(191), HaveEach("present")))
				g.Expect(limiter.Refused.Load()).To(BeNumerically(">", 0))
				if refusal.retryAfter != "" && strings.HasSuffix(name, "no burst") {
					g.Expect(limiter.Refused.Load()).To(BeNumerically("<", 170), "it does not speed up again while it is being asked to wait")
				}
			})
		}
	}
}

func TestACheckStaysSlowedDown(t *testing.T) {
	inBubble(t, "past half of its deadline", func(t *testing.T, g *WithT) {
		check := func(deadline time.Duration) (refused int64, took time.Duration) {
			f, started := newFleet(t, 1, numbered(190)...), time.Now()
			limiter := &testnet.Limiter{Next: f.Transport(), Limit: func(serving int) bool { return serving < 2 }, Status: http.StatusServiceUnavailable, Latency: latency}
			ctx, cancel := context.WithTimeout(t.Context(), deadline)
			defer cancel()
			report := must(release.Check(ctx, f.Client(registryclient.WithTransport(limiter)), nil, m1+":v1", f.secrets[0], release.CheckOptions{}))
			g.Expect(findings(report)).To(HaveEach("present"))
			return limiter.Refused.Load(), time.Since(started)
		}
		atLeisure, took := check(time.Hour)
		refused, _ := check(took * 7 / 5)
		g.Expect(refused).To(BeNumerically("<", atLeisure*5/4))
	})
}

// newFleetThatRefusesItsLayer has two tenants who have looked the release up at the one mirror, which then fails the
// payload's layer for a time.
func newFleetThatRefusesItsLayer(t *testing.T, fault fake.Fault, length time.Duration) *fleet {
	f := newFleet(t, 2)
	f.client.SetMirrors(mirrorsOf(m1))
	for _, pullSecret := range f.secrets {
		must(f.client.GetMetadata(t.Context(), tagged, pullSecret))
	}
	until := time.Now().Add(length)
	f.Fail(m1, fault.When(func(r fake.Request) bool { return r.Name == f.layer && time.Now().Before(until) }))
	return f
}

func TestASecondCallerJoinsADownloadThatIsRefused(t *testing.T) {
	const sameTenant, otherTenant, short = 0, 1, 800 * time.Millisecond
	tooMany, badGateway := fake.Status(http.StatusTooManyRequests), fake.Status(http.StatusBadGateway)
	for name, test := range map[string]struct {
		fault                fake.Fault
		refusedFor           time.Duration
		tenant               int
		joinsAfter, deadline time.Duration
		firstOK, secondOK    bool
		maxRequests          int
	}{
		"another tenant's short deadline does not use up the first caller's tries":  {tooMany, time.Second, otherTenant, time.Millisecond, short, true, false, 6},
		"the same tenant's short deadline does not use up the first caller's tries": {tooMany, time.Second, sameTenant, time.Millisecond, short, true, false, 6},
		"a caller with a short deadline does not sleep through the backoff":         {tooMany, 250 * time.Millisecond, sameTenant, 300 * time.Millisecond, short, true, true, 4},
		"another tenant with under a second does not wait for one that hangs":       {fake.Hang(), latency, otherTenant, 2 * latency, short, true, true, 2},
		"a late caller outlasts a failure that the first does not":                  {badGateway, 700 * time.Millisecond, sameTenant, 330 * time.Millisecond, time.Minute, false, true, 6},
		"callers who come almost together fail together":                            {fake.RateLimit(time.Second), time.Minute, sameTenant, 3 * latency, time.Minute, false, false, 3},
	} {
		inBubble(t, name, func(t *testing.T, g *WithT) {
			f := newFleetThatRefusesItsLayer(t, test.fault, test.refusedFor)
			releases := release.New(f.client)
			var firstErr, secondErr error
			var second sync.WaitGroup
			second.Go(func() {
				time.Sleep(test.joinsAfter)
				ctx, cancel := context.WithTimeout(t.Context(), test.deadline)
				defer cancel()
				_, secondErr = releases.Lookup(ctx, tagged, f.secrets[test.tenant])
			})
			_, firstErr = releases.Lookup(t.Context(), tagged, f.secrets[sameTenant])
			second.Wait()
			g.Expect([]bool{firstErr == nil, secondErr == nil}).To(Equal([]bool{test.firstOK, test.secondOK}), "%v; %v", firstErr, secondErr)
			tries := slices.DeleteFunc(f.Requests(), func(r fake.Request) bool { return r.Name != f.layer || r.Host != "m1.example" })
			g.Expect(len(tries)).To(BeNumerically("<=", test.maxRequests))
		})
	}
}

func TestCallersShareASlowDownload(t *testing.T) {
	inBubble(t, "that takes most of their time, since it keeps going", func(t *testing.T, g *WithT) {
		f := newFleet(t, 1, numbered(190)...)
		f.Fail(m1, fake.SlowBody(4<<10).When(func(r fake.Request) bool { return r.Name == f.layer }))
		started := time.Now()
		must(release.New(f.client).Lookup(t.Context(), tagged, f.secrets[0]))
		f.TakeRequests()

		ctx, cancel := context.WithTimeout(t.Context(), time.Since(started)*3/2)
		defer cancel()
		f.secrets = slices.Repeat(f.secrets, 10)
		g.Expect(f.lookUpAtOnce(ctx, always(release.New(f.client)))).To(Succeed())
		g.Expect(f.downloads()).To(Equal(1))
	})
}

func TestATenantWithLittleTime(t *testing.T) {
	inBubble(t, "downloads for itself when two others' downloads hang", func(t *testing.T, g *WithT) {
		f := newFleet(t, 3)
		for _, pullSecret := range f.secrets {
			must(f.client.GetMetadata(t.Context(), m1+":v1", pullSecret))
		}
		f.Fail(m1, fake.Hang().Times(2).When(func(r fake.Request) bool { return r.Name == f.layer }))
		releases, deadlines := release.New(f.client), []time.Duration{5 * time.Second, 900 * time.Millisecond, 1200 * time.Millisecond}
		errs := make([]error, 3)
		async.For(3, 3, func(i int) {
			time.Sleep(time.Duration(i) * latency)
			ctx, cancel := context.WithTimeout(t.Context(), deadlines[i])
			defer cancel()
			_, errs[i] = releases.Lookup(ctx, m1+":v1", f.secrets[i])
		})
		g.Expect(errs[2]).To(Succeed())
	})
}

func TestAReadUnderOtherRules(t *testing.T) {
	inBubble(t, "that finds no layer does not end one that will", func(t *testing.T, g *WithT) {
		f := newFleet(t, 1)
		f.Delete(m1 + "@" + f.layer)
		f.Delay("m2.example", time.Second)
		releases := release.New(f.client)
		var second sync.WaitGroup
		defer second.Wait()
		second.Go(func() {
			time.Sleep(10 * latency)
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			_, _ = releases.For(f.client.ForMirrors(mirrorsOf(m1))).Lookup(ctx, tagged, f.secrets[0])
		})
		g.Expect(errorOf(releases.Lookup(t.Context(), tagged, f.secrets[0]))).To(Succeed())
	})
}

func TestAnotherTenantsShortDeadline(t *testing.T) {
	inBubble(t, "adds no tries with the login of the tenant whose download it has joined", func(t *testing.T, g *WithT) {
		f := newFleet(t, 2)
		var mu sync.Mutex
		var logins []string
		f.client = f.Client(registryclient.WithTransport(roundTripFunc(func(req *http.Request) (*http.Response, error) {
			if strings.HasSuffix(req.URL.Path, f.layer) {
				mu.Lock()
				logins = append(logins, req.Header.Get("Authorization"))
				mu.Unlock()
			}
			return f.Transport().RoundTrip(req)
		})))
		for _, pullSecret := range f.secrets {
			must(f.client.GetMetadata(t.Context(), m1+":v1", pullSecret))
		}
		cutAt := time.Now()
		f.Fail(m1, fake.CutBody().Times(1))
		f.Fail(m1, fake.Status(http.StatusTooManyRequests).When(func(fake.Request) bool { return time.Now().After(cutAt) }))

		releases := release.New(f.client)
		async.For(2, 2, func(i int) {
			time.Sleep(time.Duration(i) * time.Millisecond)
			ctx, cancel := context.WithTimeout(t.Context(), []time.Duration{time.Minute, 800 * time.Millisecond}[i])
			defer cancel()
			g.Expect(errorOf(releases.Lookup(ctx, m1+":v1", f.secrets[i]))).NotTo(Succeed())
		})
		firstLogin := logins[0]
		g.Expect(slices.DeleteFunc(logins, func(login string) bool { return login != firstLogin })).To(HaveLen(1+3), "the one that is cut, and three tries")
	})
}

func TestACallerThatJoinsADownloadLateDoesNotStartOver(t *testing.T) {
	inBubble(t, "after a 502 and then a 404", func(t *testing.T, g *WithT) {
		f := newFleetThatRefusesItsLayer(t, fake.Status(http.StatusBadGateway), latency+1)
		f.Delete(m1 + "@" + f.layer)
		releases := release.New(f.client)
		async.For(2, 2, func(i int) {
			time.Sleep(time.Duration(i) * 3 * latency)
			g.Expect(errorOf(releases.Lookup(t.Context(), tagged, f.secrets[0]))).To(MatchError(metadata.ErrNotFound))
		})
		tries := slices.DeleteFunc(f.Requests(), func(r fake.Request) bool { return r.Name != f.layer || r.Host != "m1.example" })
		g.Expect(tries).To(HaveExactElements(HaveField("Status", http.StatusBadGateway), HaveField("Status", http.StatusNotFound)))
	})
}

func TestCallersShareOneDownloadWhileBothMirrorsRefuseIt(t *testing.T) {
	inBubble(t, "one with 502, and one with Retry-After", func(t *testing.T, g *WithT) {
		f := newFleetThatRefusesItsLayer(t, fake.Status(http.StatusBadGateway), time.Minute)
		f.Copy(m1, m2)
		f.client.SetMirrors(mirrorsOf(m1, m2))
		until := time.Now().Add(4 * time.Second)
		f.Fail(m2, fake.RateLimit(5*time.Second).When(func(r fake.Request) bool { return r.Name == f.layer && time.Now().Before(until) }))
		releases := release.New(f.client)
		async.For(4, 4, func(i int) {
			time.Sleep(time.Duration(i) * time.Second)
			g.Expect(errorOf(releases.Lookup(t.Context(), tagged, f.secrets[0]))).To(Succeed())
		})
		downloads := slices.DeleteFunc(f.Requests(), func(r fake.Request) bool { return r.Name != f.layer || r.Status != http.StatusOK })
		g.Expect(downloads).To(HaveLen(1))
	})
}
