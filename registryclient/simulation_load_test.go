package registryclient_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gcustom"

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
	failed, requests, canaries, copies, connections int
	// failedEarly counts the calls that failed before their deadline.
	failedEarly int
	// longestSilence is the longest that the registry had requests and answered none.
	longestSilence time.Duration
}

func (r *loadResult) add(other loadResult) {
	r.failed, r.requests = r.failed+other.failed, r.requests+other.requests
}

func (r loadResult) isNoWorseThan(plain loadResult) bool {
	return r.failed <= plain.failed && r.requests <= plain.requests+plain.requests/20
}

// meter stands before a registry, and keeps a client's result.
type meter struct {
	mu       sync.Mutex
	registry http.RoundTripper
	result   loadResult
	inFlight map[string]int
	// silentSince is when the first request since the last answer arrived, or zero.
	silentSince time.Time
}

func (m *meter) RoundTrip(req *http.Request) (*http.Response, error) {
	m.mu.Lock()
	registry, path := m.registry, req.URL.Path
	m.result.requests++
	if path == "/v2/" {
		m.result.canaries++
	} else if m.inFlight[path] > 0 {
		m.result.copies++
	}
	m.inFlight[path]++
	m.silentSince = cmp.Or(m.silentSince, time.Now())
	m.mu.Unlock()

	resp, err := registry.RoundTrip(req)

	m.mu.Lock()
	defer m.mu.Unlock()
	m.inFlight[path]--
	m.result.longestSilence = max(m.result.longestSilence, time.Since(cmp.Or(m.silentSince, time.Now())))
	if err == nil {
		m.silentSince = time.Time{}
	}
	return resp, err
}

// start forgets what it has counted, and puts the registry behind its limits.
func (m *meter) start(l load) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.registry, m.result = l.limit(m.registry), loadResult{}
}

func (m *meter) countFailure(isEarly bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.result.failed++
	if isEarly {
		m.result.failedEarly++
	}
}

func workers(n int, each, stall time.Duration) func(http.RoundTripper) http.RoundTripper {
	return func(registry http.RoundTripper) http.RoundTripper {
		w := newWorkerPool(n, each, registry)
		async.AfterFunc(5*each, func() { w.Stall(stall) }) // Even the shortest load lasts longer.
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
				limit = testnet.TokenBucket(float64(rate), max(float64(rate)/5, 4))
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
	registry.AddImage(m1+":"+firstTag, fake.Image{})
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
		client := &plainClient{Client: http.Client{Transport: transport}}
		return func(ctx context.Context, tag string, c loadCall) error { return client.lookUp(ctx, tag, c.withConfig) }
	})
	return ours, plain
}

type lookUpFunc func(ctx context.Context, tag string, c loadCall) error

// firstTag is looked up before the load. That is when a client learns whether it must log in, which is not compared.
const firstTag = "first"

func (l load) offer(t *testing.T, registry *fake.Registry, newClient func(*http.Transport) lookUpFunc) loadResult {
	m := &meter{registry: registry.Transport(), inFlight: map[string]int{}}
	network := &pipeNetwork{connectTime: 2 * latency, registry: m}
	lookUp := newClient(network.start(t, noTLS))
	must(0, lookUp(t.Context(), firstTag, loadCall{}))
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second))) // So that both meet a quota's periods alike.
	m.start(l)

	var running sync.WaitGroup
	for i, c := range l.calls {
		time.Sleep(c.after)
		running.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), c.deadline)
			defer cancel()
			if started := time.Now(); lookUp(ctx, fmt.Sprint(i), c) != nil {
				m.countFailure(time.Since(started) < c.deadline)
			}
		})
	}
	running.Wait()
	synctest.Wait()
	m.result.connections, _ = network.counts()
	return m.result
}

// withAllowances adds to the plain client's result what ours may cost under a load that is too much for it.
func withAllowances(plain, ours loadResult) loadResult {
	if plain.failed == 0 {
		return plain
	}
	// A call that only we complete uses quota that another request then lacks, for up to its three tries.
	plain.requests += 3 * max(plain.failed-ours.failed, 0)
	// A canary or a copy takes a place in the queue, which may push one call past its deadline.
	plain.failed += min(ours.canaries+ours.copies, 3)
	// A registry that answers nobody for the response timeout looks dead, and our circuit turns calls away.
	if plain.longestSilence >= timeout {
		plain.failed += ours.failedEarly
	}
	return plain
}

// TestSimulationOfLoad compares the client with a plain one, under loads that are drawn from seeds.
func TestSimulationOfLoad(t *testing.T) {
	var allOurs, allPlain loadResult
	var worse []uint64
	for seed := range simulationSeeds() {
		inBubble(t, fmt.Sprint("seed ", seed), func(t *testing.T, g *WithT) {
			l := drawLoad(rand.New(rand.NewPCG(seed, 0)))
			ours, plain := l.compare(t)
			t.Logf("%s: ours %+v, plain %+v", l.name, ours, plain)
			allOurs.add(ours)
			allPlain.add(plain)
			if !ours.isNoWorseThan(plain) {
				worse = append(worse, seed)
			}
			// One run turns on the jitter of retries, which no seed fixes, and on where in a quota's period the load
			// begins. So any client loses a run now and then, even to itself.
			for run := 2; run <= 3 && !ours.isNoWorseThan(withAllowances(plain, ours)); run++ {
				l.calls[0].after += time.Second / 3
				ours, plain = l.compare(t)
				t.Logf("run %d: ours %+v, plain %+v", run, ours, plain)
			}
			g.Expect(ours).To(beNoWorseThan(withAllowances(plain, ours)))
		})
	}
	t.Logf("the first runs in all: ours %+v, plain %+v; worse in seeds %v", allOurs, allPlain, worse)
	g := NewWithT(t)
	g.Expect(allOurs).To(beNoWorseThan(allPlain), "the first runs in all, with no allowances")
	g.Expect(len(worse)).To(BeNumerically("<=", 2+simulationSeeds()/25), "the seeds that need an allowance or another run")
}

func beNoWorseThan(plain loadResult) OmegaMatcher {
	return gcustom.MakeMatcher(func(ours loadResult) (bool, error) { return ours.isNoWorseThan(plain), nil }).
		WithMessage(fmt.Sprintf("be no worse than %+v", plain))
}

func TestABusyRegistryIsNotOverloaded(t *testing.T) {
	steady := func(perSecond int) []loadCall {
		return slices.Repeat([]loadCall{{after: time.Second / time.Duration(perSecond), deadline: 30 * time.Second}}, 240*perSecond)
	}
	for _, l := range []load{
		{"8 workers that take 1.5 s, at 4 calls a second", workers(8, 1500*time.Millisecond, 0), steady(4)},
		{"4 workers that take 0.5 s and stall for 5 s, at 6 calls a second", workers(4, 500*time.Millisecond, 5*time.Second), steady(6)},
		{"8 workers that stall until more calls wait than a tenant has slots", workers(8, 1500*time.Millisecond, 15*time.Second), steady(7)[:180]},
	} {
		inBubble(t, l.name, func(t *testing.T, g *WithT) {
			ours, plain := l.compare(t)
			t.Logf("ours %+v, plain %+v", ours, plain)
			g.Expect(ours).To(beNoWorseThan(plain))
			g.Expect(ours.failed).To(BeZero())
			g.Expect(ours.connections).To(BeNumerically("<=", plain.connections+10))
		})
	}
}
