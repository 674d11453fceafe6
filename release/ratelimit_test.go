package release_test

import (
	"context"
	"fmt"
	"net/http"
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

func TestLookUpsThatShareADownloadKeepTheirOwnTries(t *testing.T) {
	const patient, hurried = time.Minute, 900 * time.Millisecond
	type lookUp struct {
		after, deadline time.Duration
		succeeds        bool
	}
	for name, test := range map[string]struct {
		status        int
		refusals      int
		first, second lookUp
	}{
		"a hurried one leaves a long wait": {http.StatusTooManyRequests, 2, lookUp{0, patient, true}, lookUp{2 * latency, hurried, true}},
		"a late one tries again":           {http.StatusInternalServerError, 3, lookUp{0, patient, false}, lookUp{5 * latency, patient, true}},
	} {
		for tenant, whose := range []string{"the same tenant's", "another tenant's"} {
			inBubble(t, name+", if it is "+whose, func(t *testing.T, g *WithT) {
				f := newFleet(t, 2)
				f.client.SetMirrors(mirrorsOf(m1))
				for _, pullSecret := range f.secrets {
					must(f.client.GetMetadata(t.Context(), tagged, pullSecret))
				}
				f.Fail(m1, fake.Status(test.status).Times(test.refusals).When(func(r fake.Request) bool { return r.Name == f.layer }))
				releases := release.New(f.client)
				var running sync.WaitGroup
				defer running.Wait()
				start := func(l lookUp, pullSecret []byte) {
					running.Go(func() {
						time.Sleep(l.after)
						ctx, cancel := context.WithTimeout(t.Context(), l.deadline)
						defer cancel()
						_, err := releases.Lookup(ctx, tagged, pullSecret)
						g.Expect(err == nil).To(Equal(l.succeeds), "after %v: %v", l.after, err)
					})
				}
				start(test.first, f.secrets[0])
				start(test.second, f.secrets[tenant])
			})
		}
	}
}
