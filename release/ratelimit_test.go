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
	"github.com/releasemeta/releasemeta/internal/testnet"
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

// newFleetThatRefusesItsLayer has tenants who have looked the release up at the one mirror, which then fails the
// payload's layer with a status for a time.
func newFleetThatRefusesItsLayer(t *testing.T, tenants, status int, length time.Duration) *fleet {
	f := newFleet(t, tenants)
	f.client.SetMirrors(mirrorsOf(m1))
	for _, pullSecret := range f.secrets {
		must(f.client.GetMetadata(t.Context(), tagged, pullSecret))
	}
	until := time.Now().Add(length)
	f.Fail(m1, fake.Status(status).When(func(r fake.Request) bool { return r.Name == f.layer && time.Now().Before(until) }))
	return f
}

func TestCallersWhoShareADownloadUnderARateLimit(t *testing.T) {
	for name, test := range map[string]struct {
		tenant         int
		joinsAfter     time.Duration
		refusedFor     time.Duration
		hurriedOutcome OmegaMatcher
	}{
		"a tenant with little time does not use up another's tries": {1, time.Millisecond, time.Second, HaveOccurred()},
		"nor does it sleep through another's backoff":               {1, time.Millisecond, 250 * time.Millisecond, Succeed()},
		"nor does a late caller with the same pull secret":          {0, 300 * time.Millisecond, 250 * time.Millisecond, Succeed()},
	} {
		inBubble(t, name, func(t *testing.T, g *WithT) {
			f := newFleetThatRefusesItsLayer(t, 2, http.StatusTooManyRequests, test.refusedFor)
			releases := release.New(f.client)
			var hurried sync.WaitGroup
			hurried.Go(func() {
				time.Sleep(test.joinsAfter)
				ctx, cancel := context.WithTimeout(t.Context(), 800*time.Millisecond)
				defer cancel()
				g.Expect(errorOf(releases.Lookup(ctx, tagged, f.secrets[test.tenant]))).To(test.hurriedOutcome)
			})
			g.Expect(errorOf(releases.Lookup(t.Context(), tagged, f.secrets[0]))).To(Succeed())
			hurried.Wait()
			downloads := slices.DeleteFunc(f.Requests(), func(r fake.Request) bool {
				return r.Name != f.layer || r.Host != "m1.example" || r.Status != http.StatusOK
			})
			g.Expect(downloads).To(HaveLen(1))
		})
	}
}

func TestACallerThatJoinsADownloadLate(t *testing.T) {
	inBubble(t, "outlasts a failure that the first caller does not", func(t *testing.T, g *WithT) {
		f := newFleetThatRefusesItsLayer(t, 1, http.StatusBadGateway, 700*time.Millisecond)
		releases := release.New(f.client)
		var first sync.WaitGroup
		defer first.Wait()
		first.Go(func() { g.Expect(errorOf(releases.Lookup(t.Context(), tagged, f.secrets[0]))).NotTo(Succeed()) })
		time.Sleep(330 * time.Millisecond)
		g.Expect(errorOf(releases.Lookup(t.Context(), tagged, f.secrets[0]))).To(Succeed())
	})
}
