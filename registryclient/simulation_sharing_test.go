package registryclient_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/async"
)

// hiccup is a short failure of one manifest, which several callers ask for while it lasts.
type hiccup struct {
	fault  fake.Fault
	length time.Duration
	// toFail is how long each failure takes to come.
	toFail time.Duration
	// crowd is how many requests for other manifests are waiting for a retry meanwhile.
	crowd   int
	callers []hiccupCaller
}

type hiccupCaller struct{ arrives, deadline time.Duration }

func drawHiccup(random *rand.Rand) hiccup {
	h := hiccup{
		fault: oneOf(random,
			fake.Status(http.StatusTooManyRequests), fake.Status(http.StatusServiceUnavailable), fake.Status(http.StatusBadGateway),
			fake.Refuse(), fake.RateLimit(time.Second), fake.Unavailable(5*time.Second)),
		length: time.Duration(random.Int64N(int64(oneOf(random, 700*time.Millisecond, 6*time.Second)))),
		toFail: oneOf(random, latency, latency, 300*time.Millisecond, 3*time.Second, time.Hour),
		crowd:  oneOf(random, 0, 2, 9),
	}
	for range 2 + random.IntN(10) {
		arrives := time.Duration(random.Int64N(int64(h.length + h.length/2 + 200*time.Millisecond)))
		deadline := oneOf(random, 3*latency, 5*latency, 800*time.Millisecond, 2*time.Second, 10*time.Second, time.Minute)
		h.callers = append(h.callers, hiccupCaller{arrives, deadline})
	}
	return h
}

// run returns each caller's error, and the requests that were made for the manifest.
func (h hiccup) run(t *testing.T, lookUp func(context.Context, *site) error) (errs []error, requests int) {
	s, wait := newSiteWithRetriesWaiting(h.crowd)
	defer wait()
	s.refuseFor(h.length, h.fault)
	s.Delay(m1Host, h.toFail)
	defer async.AfterFunc(h.length, func() { s.Delay(m1Host, latency) }).Discard()
	errs = make([]error, len(h.callers))
	async.For(len(errs), len(errs), func(i int) {
		time.Sleep(h.callers[i].arrives)
		ctx, cancel := context.WithTimeout(t.Context(), h.callers[i].deadline)
		defer cancel()
		errs[i] = lookUp(ctx, s)
	})
	return errs, s.requestsFor("v2")
}

// TestSimulationOfSharing holds each caller that shares a request to what a plain client would get alone. That one
// has its shortest backoff, so that no call succeeds by the luck of its jitter.
func TestSimulationOfSharing(t *testing.T) {
	var allOurs, allPlain, judged int
	var missed []string
	for seed := range 10 * simulationSeeds() {
		inBubble(t, fmt.Sprint("seed ", seed), func(t *testing.T, _ *WithT) {
			h := drawHiccup(rand.New(rand.NewPCG(seed, 0)))
			ours, ourRequests := h.run(t, func(ctx context.Context, s *site) error { return errorOf(s.client.GetManifest(ctx, m1+":v2", nil)) })
			plain, plainRequests := h.run(t, func(ctx context.Context, s *site) error {
				return (&plainClient{Client: http.Client{Transport: s.Transport()}, noJitter: true}).lookUp(ctx, "v2", false)
			})
			for i, c := range h.callers {
				if plain[i] != nil {
					continue
				}
				judged++
				if ours[i] != nil {
					missed = append(missed, fmt.Sprintf("seed %d, the caller who arrives at %v with %v: %v", seed, c.arrives, c.deadline, ours[i]))
				}
			}
			allOurs, allPlain = allOurs+ourRequests, allPlain+plainRequests
		})
	}
	t.Logf("the plain client succeeded in %d calls with %d requests; ours failed %d of those, with %d", judged, allPlain, len(missed), allOurs)
	g := NewWithT(t)
	g.Expect(judged).To(BeNumerically(">", 0))
	g.Expect(allOurs).To(BeNumerically("<=", allPlain))
	// Callers who come almost together share all their tries, and now and then a failure ends between them.
	g.Expect(len(missed)).To(BeNumerically("<=", judged/10_000), "%q", missed)
}
