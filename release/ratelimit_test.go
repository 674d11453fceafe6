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

func TestATenantWithLittleTimeDoesNotDisturbASharedDownload(t *testing.T) {
	inBubble(t, "under a rate limit", func(t *testing.T, g *WithT) {
		f := newFleet(t, 2)
		f.client.SetMirrors(mirrorsOf(m1))
		for _, pullSecret := range f.secrets {
			must(f.client.GetMetadata(t.Context(), tagged, pullSecret))
		}
		until := time.Now().Add(time.Second)
		f.Fail(m1, fake.Status(http.StatusTooManyRequests).When(func(r fake.Request) bool { return r.Name == f.layer && time.Now().Before(until) }))
		releases := release.New(f.client)
		var hurried sync.WaitGroup
		defer hurried.Wait()
		hurried.Go(func() {
			time.Sleep(time.Millisecond)
			ctx, cancel := context.WithTimeout(t.Context(), 900*time.Millisecond)
			defer cancel()
			_, _ = releases.Lookup(ctx, tagged, f.secrets[1])
		})
		g.Expect(errorOf(releases.Lookup(t.Context(), tagged, f.secrets[0]))).To(Succeed())
		tries := slices.DeleteFunc(f.Requests(), func(r fake.Request) bool { return r.Name != f.layer || r.Host != "m1.example" })
		g.Expect(tries).To(HaveLen(3), "nobody starts the layer again")
	})
}
