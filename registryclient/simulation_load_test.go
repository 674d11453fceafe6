package registryclient_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/testnet"
	"github.com/releasemeta/releasemeta/registryclient"
)

// load is a registry whose capacity has an end, and the calls that it is offered. Each call is for an image of
// its own, so that the cache saves nothing.
type load struct {
	name string
	// limit puts the registry behind its limits.
	limit func(registry http.RoundTripper) http.RoundTripper
	calls []loadCall
}

type loadCall struct {
	// after is the time since the call before.
	after, deadline time.Duration
	tenant          int
	withConfig      bool
}

// loadResult is how one client fared under a load.
type loadResult struct {
	failed, requests, connections int
	// justInTime counts the calls that succeeded in the last twentieth of their time.
	justInTime int
}

func (r *loadResult) add(other loadResult) {
	r.failed, r.requests = r.failed+other.failed, r.requests+other.requests
}

func workers(n int, each, stall time.Duration) func(http.RoundTripper) http.RoundTripper {
	return func(registry http.RoundTripper) http.RoundTripper {
		w := newWorkerPool(n, each, registry)
		async.AfterFunc(10*time.Second, func() { w.Stall(stall) })
		return w
	}
}

func drawLoad(random *rand.Rand) (l load) {
	// perSecond is the requests that the registry can serve.
	var perSecond float64
	if random.IntN(2) == 0 {
		n, each := 4<<random.IntN(3), oneOf(random, 100*time.Millisecond, 500*time.Millisecond, 1500*time.Millisecond, 3*time.Second)
		stall := oneOf(random, 0, 5*time.Second, 15*time.Second)
		l.name, l.limit, perSecond = fmt.Sprintf("%d workers that take %v and stall for %v", n, each, stall), workers(n, each, stall), float64(n)/each.Seconds()
	} else {
		rate, isBucket := oneOf(random, 5, 20, 50), random.IntN(2) == 0
		status, retryAfter := oneOf(random, http.StatusTooManyRequests, http.StatusServiceUnavailable), oneOf(random, "", "", "1")
		l.name, perSecond = fmt.Sprintf("%d a second (bucket: %v), then %d with Retry-After %q", rate, isBucket, status, retryAfter), float64(rate)
		l.limit = func(registry http.RoundTripper) http.RoundTripper {
			limit := testnet.FixedWindow(rate)
			if isBucket {
				limit = testnet.TokenBucket(perSecond, max(perSecond/5, 4))
			}
			return &testnet.Limiter{Next: registry, Limit: limit, Status: status, RetryAfter: retryAfter, Latency: latency}
		}
	}

	busy, burst, tenants := oneOf(random, 0.5, 0.75, 0.9, 1.25), oneOf(random, 1, 1, 8), oneOf(random, 1, 6)
	deadline, withConfig := oneOf(random, 10*time.Second, timeout), random.IntN(2) == 0
	l.name += fmt.Sprintf(", %v busy, in bursts of %d from %d tenants with %v each (config: %v)", busy, burst, tenants, deadline, withConfig)
	if withConfig {
		perSecond /= 2
	}
	for i := range 200 {
		c := loadCall{after: time.Millisecond, deadline: deadline, tenant: random.IntN(tenants), withConfig: withConfig}
		if i%burst == 0 {
			c.after += time.Duration(random.ExpFloat64() * float64(burst) / (busy * perSecond) * float64(time.Second))
		}
		l.calls = append(l.calls, c)
	}
	return l
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// compare offers the load to our client and to a plain one, each with a registry and connections of its own.
func (l load) compare(t *testing.T) (ours, plain loadResult) {
	registry := fake.NewRegistry()
	registry.Delay(m1Host, latency)
	for i := range l.calls {
		registry.AddImage(fmt.Sprint(m1, ":", i), fake.Image{Platform: "arm64", Labels: map[string]string{"call": fmt.Sprint(i)}})
	}
	ours = l.offer(t, registry, func(transport *http.Transport) lookUpFunc {
		client := registry.Client(registryclient.WithTransport(transport))
		return func(ctx context.Context, tag string, c loadCall) error {
			pullSecret := secretFor("elsewhere.example", fmt.Sprint(c.tenant), "password")
			if c.withConfig {
				return errorOf(client.GetMetadata(ctx, m1+":"+tag, pullSecret, forPlatform("arm64")))
			}
			return errorOf(client.GetManifest(ctx, m1+":"+tag, pullSecret))
		}
	})
	plain = l.offer(t, registry, func(transport *http.Transport) lookUpFunc {
		client := &plainClient{http.Client{Transport: transport}}
		return func(ctx context.Context, tag string, c loadCall) error { return client.lookUp(ctx, tag, c.withConfig) }
	})
	return ours, plain
}

type lookUpFunc func(ctx context.Context, tag string, c loadCall) error

func (l load) offer(t *testing.T, registry *fake.Registry, newClient func(*http.Transport) lookUpFunc) loadResult {
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second))) // So that both meet a quota's periods alike.
	var failed, justInTime, requests atomic.Int64
	limited := l.limit(registry.Transport())
	network := &pipeNetwork{connectTime: 2 * latency, registry: roundTripFunc(func(req *http.Request) (*http.Response, error) {
		requests.Add(1)
		return limited.RoundTrip(req)
	})}
	lookUp := newClient(network.start(t, noTLS))
	var running sync.WaitGroup
	for i, c := range l.calls {
		time.Sleep(c.after)
		running.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), c.deadline)
			defer cancel()
			if started := time.Now(); lookUp(ctx, fmt.Sprint(i), c) != nil {
				failed.Add(1)
			} else if time.Since(started) > c.deadline-c.deadline/20 {
				justInTime.Add(1)
			}
		})
	}
	running.Wait()
	connections, _ := network.counts()
	return loadResult{int(failed.Load()), int(requests.Load()), connections, int(justInTime.Load())}
}

func expectNoWorseThanPlain(g Gomega, name string, ours, plain loadResult) {
	both := fmt.Sprintf("%s: ours %+v, plain %+v", name, ours, plain)
	g.Expect(ours.failed).To(BeNumerically("<=", plain.failed), both)
	g.Expect(ours.requests).To(BeNumerically("<=", plain.requests+plain.requests/20), both)
}

// withMargin allows for what a single run leaves to chance: both clients retry with jitter, and one canary in the
// queue can tip the calls that end at their deadline. Where the load is too much even for the plain client, a call
// that gets further also sends more, and a queue that is longer than the response timeout opens our circuit.
func withMargin(plain loadResult) loadResult {
	if plain.failed > 0 {
		plain.requests += plain.requests / 8
	}
	plain.failed += 3 + plain.justInTime + plain.failed/10
	return plain
}

// TestSimulationOfLoad compares the client with a plain one, under loads that are drawn from seeds.
func TestSimulationOfLoad(t *testing.T) {
	var allOurs, allPlain loadResult
	for seed := range simulationSeeds() {
		inBubble(t, fmt.Sprint("seed ", seed), func(t *testing.T, g *WithT) {
			l := drawLoad(rand.New(rand.NewPCG(seed, 0)))
			ours, plain := l.compare(t)
			t.Logf("%s: ours %+v, plain %+v", l.name, ours, plain)
			expectNoWorseThanPlain(g, l.name, ours, withMargin(plain))
			allOurs.add(ours)
			allPlain.add(plain)
		})
	}
	expectNoWorseThanPlain(NewWithT(t), "in all", allOurs, allPlain)
}

func TestABusyRegistryIsNotOverloaded(t *testing.T) {
	steady := func(perSecond int) []loadCall {
		return slices.Repeat([]loadCall{{after: time.Second / time.Duration(perSecond), deadline: 30 * time.Second}}, 240*perSecond)
	}
	for _, l := range []load{
		{"8 workers that take 1.5 s, at 4 calls a second", workers(8, 1500*time.Millisecond, 0), steady(4)},
		{"4 workers that take 0.5 s and stall for 5 s, at 6 calls a second", workers(4, 500*time.Millisecond, 5*time.Second), steady(6)},
	} {
		inBubble(t, l.name, func(t *testing.T, g *WithT) {
			ours, plain := l.compare(t)
			t.Logf("ours %+v, plain %+v", ours, plain)
			expectNoWorseThanPlain(g, l.name, ours, plain)
			g.Expect(ours.failed).To(BeZero())
			g.Expect(ours.connections).To(BeNumerically("<=", plain.connections+10))
		})
	}
}
