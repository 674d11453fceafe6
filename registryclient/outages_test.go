package registryclient_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/batch"
	"github.com/releasemeta/releasemeta/internal/testnet"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
	"github.com/releasemeta/releasemeta/release"
)

func TestACheckThroughAQueue(t *testing.T) {
	for _, perSecond := range []int{50, 20, 5} {
		inBubble(t, fmt.Sprintf("of %d requests a second sends each once, on few connections", perSecond), func(t *testing.T, g *WithT) {
			r, names := fake.NewRegistry(), make([]string, 190)
			for i := range names {
				names[i] = fmt.Sprint("component-", i)
			}
			r.AddRelease(m1+":v1", fake.Release{Version: "4.18.3", Components: names})
			check := func(registry http.RoundTripper) (requests, connections int) {
				var sent atomic.Int64
				network := &pipeNetwork{registry: roundTripFunc(func(req *http.Request) (*http.Response, error) {
					sent.Add(1)
					return registry.RoundTrip(req)
				})}
				client := r.Client(registryclient.WithTransport(network.start(t, noTLS)))
				g.Expect(release.Check(t.Context(), client, nil, m1+":v1", nil, release.CheckOptions{})).To(HaveField("Status()", release.Present))
				connections, _ = network.counts()
				return int(sent.Load()), connections
			}
			needed, _ := check(r.Transport())
			requests, connections := check(newWorkerPool(1, time.Second/time.Duration(perSecond), r.Transport()))
			g.Expect(requests).To(BeNumerically("<=", needed+needed/100))
			g.Expect(connections).To(BeNumerically("<=", 64+needed/100), "one for each request in flight")
		})
	}
}

func TestAPageOfTagsThatFailsIsAloneAskedAgain(t *testing.T) {
	const pages = 150
	oneIn := func(n int) testnet.Limit {
		seen := 0
		return func(int) bool { seen++; return seen%n != 0 }
	}
	for name, newLimiter := range map[string]func() *testnet.Limiter{
		"one request in forty is a 502": func() *testnet.Limiter { return &testnet.Limiter{Limit: oneIn(40), Status: 502} },
		"one request in three is a 500": func() *testnet.Limiter { return &testnet.Limiter{Limit: oneIn(3), Status: 500} },
		"over five a second get 429":    func() *testnet.Limiter { return &testnet.Limiter{Limit: testnet.FixedWindow(5), Status: 429} },
		"over five a second get 503":    func() *testnet.Limiter { return &testnet.Limiter{Limit: testnet.FixedWindow(5), Status: 503} },
	} {
		inBubble(t, name, func(t *testing.T, g *WithT) {
			s, limiter := newSite(), newLimiter()
			for i := range 100*pages - 1 {
				s.Tag(fmt.Sprint(m1, ":t", i), s.index)
			}
			s.Delay(m1Host, latency)
			limiter.Next = s.Transport()
			g.Expect(s.Client(registryclient.WithTransport(limiter)).Tags(t.Context(), m1, nil)).To(HaveLen(100 * pages))
			g.Expect(limiter.Refused.Load()).To(BeNumerically(">", 2))
			g.Expect(s.Requests()).To(HaveLen(pages))
		})
	}
}

func TestATagListIsNotHeldUpByOtherRetries(t *testing.T) {
	inBubble(t, "though every other page is refused once", func(t *testing.T, g *WithT) {
		const pages = 10
		s, wait := newSiteWithRetriesWaiting(9)
		defer wait()
		for i := range 100*pages - 2 {
			s.Tag(fmt.Sprint(m1, ":t", i), s.index)
		}
		asked := 0
		s.Fail(m1Host, fake.Status(http.StatusTooManyRequests).When(func(fake.Request) bool { asked++; return asked%3 == 2 }))
		took := timed(func() { g.Expect(s.client.Tags(t.Context(), m1, nil)).To(HaveLen(100 * pages)) })
		g.Expect(took).To(BeNumerically("<=", pages*latency+pages/2*(latency+2*firstBackoffAtLeast)))
	})
}

func TestATricklingAnswerIsNotWaitedForByLaterCalls(t *testing.T) {
	for _, kind := range []fake.RequestKind{fake.ManifestRequest, fake.BlobRequest, fake.TokenRequest} {
		inBubble(t, string(kind), func(_ *testing.T, g *WithT) {
			s, trickled := newSite(onlyM1()), atomic.Bool{}
			pullSecret := s.RequireLogin(m1Host)
			s.client = editing(s.Registry, func(req *http.Request, resp *http.Response) {
				if strings.Contains(req.URL.Path, string(kind)) && trickled.CompareAndSwap(false, true) {
					resp.Body = io.NopCloser(&slowReader{req.Context(), resp.Body, 5 * time.Second})
				}
			}, onlyM1())
			start := time.Now()
			var mu sync.Mutex
			var lastFailure time.Duration
			every(6*time.Second, 20*time.Minute, func() {
				if started := time.Since(start); s.get(tagged, pullSecret, 10*time.Second).Err != nil {
					mu.Lock()
					defer mu.Unlock()
					lastFailure = max(lastFailure, started)
				}
			})
			g.Expect(trickled.Load()).To(BeTrue())
			g.Expect(lastFailure).To(BeNumerically("<", time.Minute))
		})
	}
}

// slowReader gives a byte at a time, after a pause.
type slowReader struct {
	ctx   context.Context //nolint:containedctx // It is a request's body.
	from  io.Reader
	pause time.Duration
}

func (r *slowReader) Read(p []byte) (int, error) {
	select {
	case <-async.After(r.pause):
		return r.from.Read(p[:1])
	case <-r.ctx.Done():
		return 0, r.ctx.Err()
	}
}

func TestASlowMirrorIsNotLeftForTheSource(t *testing.T) {
	for _, hanging := range []int{3, 8} {
		inBubble(t, fmt.Sprintf("after %d tenants have hung in another repository", hanging), func(_ *testing.T, g *WithT) {
			f := newFleet(onlyM1())
			f.Delay(m1Host, 1200*time.Millisecond)
			f.AddIndex(tagged, multiArch("2")...)
			f.AddIndex(stuck+":v1", multiArch("1")...)
			f.Fail(stuck, fake.Hang())
			tenants := f.tenants(hanging + 3)
			async.For(hanging, hanging, func(i int) { g.Expect(f.get(stuck+":v1", tenants[i], 0).Err).To(MatchError(metadata.ErrUnavailable)) })
			every(10*time.Second, 3*ttl, func() {
				for _, tenant := range tenants {
					g.Expect(f.get(tagged, tenant, 0, metadata.Fresh()).Host()).To(Equal(m1Host))
				}
			})
		})
	}
}

func TestARestartIsOverWhenTheRegistryIsBack(t *testing.T) {
	for name, fault := range map[string]fake.Fault{"refused connections": fake.Refuse(), "502": fake.Status(502), "503": fake.Status(503)} {
		inBubble(t, "after 8 s of "+name, func(_ *testing.T, g *WithT) {
			f := newFleet(onlyM1())
			tenants := f.tenants(10)
			lookUpAll := func(check func(call)) {
				async.For(len(tenants), len(tenants), func(i int) { check(f.get(tagged, tenants[i], timeout, metadata.Fresh())) })
			}
			lookUpAll(func(c call) { g.Expect(c.Err).To(Succeed()) })
			f.Fail(m1Host, fault)
			outage := meanwhile(func() { every(500*time.Millisecond, 8*time.Second, func() { lookUpAll(func(call) {}) }) })
			time.Sleep(8 * time.Second)
			f.Heal(m1Host)
			time.Sleep(time.Second)
			lookUpAll(func(c call) { g.Expect(c).To(beFreshWithin(hedgeDelay)) })
			outage()
		})
	}
}

func TestOneFailureAtTheMirrorDoesNotWaitForAPlaceThatHangs(t *testing.T) {
	for _, hanging := range []string{m2Host, sourceHost} {
		for _, deadline := range []time.Duration{time.Second, 10 * time.Second} {
			inBubble(t, fmt.Sprintf("%s, with %v for the call", hanging, deadline), func(_ *testing.T, g *WithT) {
				s := newSite()
				s.Tag(m1+":v2", s.index)
				s.Fail(m1Host, fake.Status(http.StatusBadGateway).Times(2))
				s.Fail(hanging, fake.Hang())
				g.Expect(s.get(source+":v2", nil, deadline).Host()).To(Equal(m1Host))
			})
		}
	}
}

func TestAMirrorThatIsDownIsAskedOnceBesideOneThatIsSlow(t *testing.T) {
	inBubble(t, "after the first calls have shown how slow", func(_ *testing.T, g *WithT) {
		s := newSite()
		s.Fail(m1Host, fake.Status(http.StatusServiceUnavailable))
		s.Delay(m2Host, 1500*time.Millisecond)
		s.Tag(m2+":v2", s.index)
		must(0, s.getManifestOf(tagged, time.Minute))
		s.TakeRequests()
		must(0, s.getManifestOf(source+":v2", time.Minute))
		g.Expect(hostsOf(s.Requests())).To(HaveExactElements(m1Host, m2Host))
	})
}

func TestACheckCountsOnlyTheTimeInWhichItAsked(t *testing.T) {
	inBubble(t, "so a mirror that failed long ago is waited for again", func(t *testing.T, g *WithT) {
		s := newSite()
		s.Tag(m1+":v2", s.index)
		ctx, job := batch.Start(t.Context(), nil)
		defer job.End()
		must(s.client.GetManifest(ctx, tagged, nil))
		s.Fail(m1Host, fake.Refuse())
		s.Delay(m2Host, 1200*time.Millisecond)
		must(s.client.GetManifest(ctx, tagged, nil, metadata.Fresh()))
		time.Sleep(2 * batch.Patience)
		time.AfterFunc(batch.Patience/2, func() { s.Heal(m1Host) })
		g.Expect(errorOf(s.client.GetManifest(ctx, source+":v2", nil))).To(Succeed())
	})
}
