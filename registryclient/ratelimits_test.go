package registryclient_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/internal/testnet"
)

// TestBurstsAndSlowRegistriesUnderRateLimits has loads that the simulation lacks: large bursts, as when an operator starts, and
// limits before a registry that is slow, where fewer requests at once mean fewer answers.
func TestBurstsAndSlowRegistriesUnderRateLimits(t *testing.T) {
	const ms = time.Millisecond
	calls := func(n int, gap time.Duration) []loadCall {
		return slices.Repeat([]loadCall{{after: gap, deadline: 10 * time.Second}}, n)
	}
	burst, fortyASecond := calls(100, ms/100), calls(1200, 25*ms)
	someInAHurry := calls(800, 25*ms)
	for i := range someInAHurry {
		someInAHurry[i].deadline = time.Minute
		if i%20 == 0 {
			someInAHurry[i].deadline = 3 * time.Second
		}
	}
	oneIn := func(n int) func() testnet.Limit {
		return func() testnet.Limit {
			seen := 0
			return func(int) bool { seen++; return seen%n != 0 }
		}
	}
	eightAtOnce := func() testnet.Limit { return func(serving int) bool { return serving < 8 } }
	bucket := func(perSecond, size float64) func() testnet.Limit {
		return func() testnet.Limit { return testnet.TokenBucket(perSecond, size) }
	}

	for name, test := range map[string]struct {
		calls      []loadCall
		takes      time.Duration
		newLimit   func() testnet.Limit
		status     int
		retryAfter string
	}{
		"a burst is spread out":                          {burst, 0, bucket(50, 10), 503, ""},
		"a burst keeps within a cap on requests at once": {burst, 200 * ms, eightAtOnce, 429, ""},
		"an occasional 429 holds no call too long":       {fortyASecond, 500 * ms, oneIn(100), 429, ""},
		"nor does one with a Retry-After":                {fortyASecond, 500 * ms, oneIn(100), 429, "1"},
		"a call with little time passes those with more": {someInAHurry, 500 * ms, oneIn(100), 429, "1"},
		"also when some of those are overdue":            {someInAHurry, 500 * ms, oneIn(25), 429, ""},
		"calls that were held are not all sent at once":  {fortyASecond, 500 * ms, bucket(39, 8), 429, ""},
	} {
		inBubble(t, name, func(t *testing.T, g *WithT) {
			ours, plain := load{calls: test.calls, limit: func(registry http.RoundTripper) http.RoundTripper {
				ample := newWorkerPool(200, test.takes, registry)
				return &testnet.Limiter{Next: ample, Limit: test.newLimit(), Status: test.status, RetryAfter: test.retryAfter, Latency: latency}
			}}.compare(t)
			t.Logf("ours %+v, plain %+v", ours, plain)
			g.Expect(ours).To(beNoWorseThan(plain))
			g.Expect(ours.failed).To(BeNumerically("<=", len(test.calls)/20))
		})
	}
}
