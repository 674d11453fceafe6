package release_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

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
