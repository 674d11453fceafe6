package registryclient_test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
)

func beFreshWithin(limit time.Duration) OmegaMatcher {
	return And(HaveField("Err", Succeed()), HaveField("Fresh()", true), HaveField("Took", BeNumerically("<", limit)))
}

func beStale() OmegaMatcher {
	return And(HaveField("Err", Succeed()), HaveField("Manifest.Stale", true))
}

func TestOneTenantsTroubleIsItsOwn(t *testing.T) {
	inBubble(t, "it retries an image whose repository hangs, every second for an hour", func(_ *testing.T, g *WithT) {
		f := newFleet(onlyM1())
		unlucky, warm := f.tenant(), f.tenant()
		f.Fail(stuck, fake.Hang())
		defer meanwhile(func() { every(time.Second, time.Hour, func() { f.get(stuck+":v1", unlucky, 0) }) })()
		for range 76 {
			time.Sleep(47 * time.Second)
			g.Expect([]call{f.get(tagged, f.tenant(), 0), f.get(tagged, warm, 0)}).To(HaveEach(beFreshWithin(hedgeDelay)))
		}
	})

	inBubble(t, "its token request hangs, for four calls with 10 s deadlines", func(_ *testing.T, g *WithT) {
		f := newFleet(onlyM1())
		unlucky := f.tenant()
		f.hangLoginOf(unlucky)
		for range 4 {
			g.Expect(f.get(tagged, unlucky, 10*time.Second).Err).To(Satisfy(metadata.Retryable))
		}
		g.Expect(f.get(tagged, f.tenant(), 10*time.Second)).To(beFreshWithin(hedgeDelay))
	})

	for name, hang := range map[string]func(f *fleet, unlucky []byte){
		"its repository":    func(f *fleet, _ []byte) { f.Fail(stuck, fake.Hang()) },
		"its token request": (*fleet).hangLoginOf,
		"the blob store": func(f *fleet, _ []byte) {
			f.RedirectBlobs(m1Host, "store.example")
			f.Fail("store.example", fake.Hang())
		},
	} {
		inBubble(t, "it has 190 look-ups hanging on "+name, func(_ *testing.T, g *WithT) {
			f := newFleet(onlyM1())
			unlucky := f.tenant()
			must(0, f.get(tagged, f.tenant(), 0).Err) // Others then need no blob for this image.
			for i := range 190 {
				f.AddImage(fmt.Sprint(stuck, ":v", i), fake.Image{Labels: map[string]string{"n": fmt.Sprint(i)}})
			}
			hang(f, unlucky)
			defer meanwhile(func() { async.For(190, 190, func(i int) { f.get(fmt.Sprint(stuck, ":v", i), unlucky, 0) }) })()
			for range 50 {
				time.Sleep(2 * time.Second)
				g.Expect(f.get(tagged, f.tenant(), 0)).To(beFreshWithin(hedgeDelay))
			}
		})
	}

	for _, test := range []struct{ distance, deadline time.Duration }{{200 * time.Millisecond, 150 * time.Millisecond}, {2 * time.Second, 1500 * time.Millisecond}} {
		inBubble(t, fmt.Sprintf("its deadlines are always %v, at a host %v away", test.deadline, test.distance), func(_ *testing.T, g *WithT) {
			f := newFleet(onlyM1())
			f.Copy(m1, source)
			f.Delay(m1Host, test.distance)
			hasty := f.tenant()
			defer meanwhile(func() { every(test.deadline, 10*time.Minute, func() { f.get(tagged, hasty, test.deadline) }) })()
			for range 5 {
				time.Sleep(97 * time.Second)
				g.Expect(f.get(tagged, f.tenant(), 0)).To(And(HaveField("Fresh()", true), HaveField("Host()", m1Host)))
			}
		})
	}

	inBubble(t, "its hasty probes do not keep a host that has recovered from the others", func(_ *testing.T, g *WithT) {
		f := newFleet(onlyM1())
		hasty := f.tenant()
		f.Fail(m1Host, fake.Hang())
		g.Expect(f.get(tagged, f.tenant(), 0).Err).To(MatchError(metadata.ErrUnavailable))
		f.Heal(m1Host)
		f.Delay(m1Host, 2*time.Second)
		defer meanwhile(func() { every(5*time.Second, 2*time.Minute, func() { f.get(tagged, hasty, 1500*time.Millisecond) }) })()
		time.Sleep(93 * time.Second)
		g.Expect(f.get(tagged, f.tenant(), 0)).To(HaveField("Fresh()", true))
	})

	inBubble(t, "its request is the first to a host, and hangs", func(_ *testing.T, g *WithT) {
		f := newFleet(onlyM1())
		f.Fail(stuck, fake.Hang())
		defer meanwhile(func() { f.get(stuck+":v1", f.tenant(), 0) })()
		time.Sleep(time.Millisecond)
		g.Expect(f.get(tagged, f.tenant(), 0)).To(beFreshWithin(hedgeDelay))
	})

	inBubble(t, "the caller's own transport times its request out", func(_ *testing.T, g *WithT) {
		s := newSite()
		s.client = s.Client(registryclient.WithTransport(roundTripFunc(func(req *http.Request) (*http.Response, error) {
			if strings.Contains(req.URL.Path, "stuck") {
				return nil, os.ErrDeadlineExceeded
			}
			return s.Transport().RoundTrip(req)
		})))
		g.Expect(s.get(stuck+":v1", nil, 0).Err).To(MatchError(metadata.ErrUnavailable))
		g.Expect(s.get(m1+":v1", nil, 0).Err).To(Succeed())
	})

	for _, after := range []time.Duration{2 * time.Second, timeout + time.Second} {
		inBubble(t, fmt.Sprintf("one image hangs, and %v later it reads another in that repository", after), func(_ *testing.T, g *WithT) {
			f := newFleet(onlyM1())
			tenant := f.tenant()
			f.Fail(m1, fake.Hang().When(func(r fake.Request) bool { return r.Name == "stuck" }))
			defer meanwhile(func() { f.get(source+":stuck", tenant, 0) })()
			time.Sleep(after)
			g.Expect(f.get(tagged, tenant, 0)).To(beFreshWithin(hedgeDelay))
		})
	}

	inBubble(t, "its repository has a token service of its own, which hangs", func(_ *testing.T, g *WithT) {
		s := newSite()
		s.Fail("auth.example", fake.Hang())
		s.client = editing(s.Registry, func(req *http.Request, resp *http.Response) {
			if strings.Contains(req.URL.Path, "stuck") {
				resp.Header.Set("WWW-Authenticate", `Bearer realm="https://auth.example/token"`)
			}
		})
		g.Expect(s.get(stuck+":v1", s.RequireLogin(m1Host), 10*time.Second).Err).To(HaveOccurred())
		g.Expect(s.get(m1+":v1", s.RequireLogin(m1Host), 10*time.Second)).To(beFreshWithin(hedgeDelay))
	})

	inBubble(t, "its registry redirects to docker.io, which is not the host that serves Docker Hub", func(_ *testing.T, g *WithT) {
		s := newSite()
		s.AddImage("tool:1", fake.Image{})
		s.RedirectBlobs(m1Host, "docker.io")
		s.client = s.Client(registryclient.WithTransport(roundTripFunc(func(req *http.Request) (*http.Response, error) {
			if req.URL.Host == "docker.io" {
				return nil, syscall.ECONNREFUSED
			}
			return s.Transport().RoundTrip(req)
		})))
		g.Expect(s.get(m1+":v1", nil, 0).Err).To(MatchError(metadata.ErrUnavailable))
		g.Expect(s.get("tool:1", nil, 0).Err).To(Succeed())
	})

	inBubble(t, "its login is revoked at a registry that then answers 404", func(_ *testing.T, g *WithT) {
		f := newFleet(onlyM1())
		pinned, revoked, other := source+"@"+string(f.index), f.tenant(), f.tenant()
		must(0, f.get(pinned, revoked, 0).Err)
		must(0, f.get(pinned, other, 0).Err)
		f.Fail(m1, fake.Status(404))
		g.Expect(f.get(pinned, revoked, 0, metadata.Fresh()).Err).To(MatchError(metadata.ErrNotFound))
		g.Expect(f.get(pinned, other, 0)).To(beFreshWithin(latency))
	})

	inBubble(t, "it and two more hang at a registry that is slower than the hedge delay", func(_ *testing.T, g *WithT) {
		f := newFleet(onlyM1())
		f.Delay(m1Host, 1200*time.Millisecond)
		f.Fail(stuck, fake.Hang().When(forKind(fake.ManifestRequest)))
		warm := f.tenant()
		must(0, f.get(tagged, warm, 0).Err)
		for _, unlucky := range f.tenants(3) {
			defer meanwhile(func() { every(2*time.Second, 20*time.Minute, func() { f.get(stuck+":v1", unlucky, time.Minute) }) })()
		}
		for range 25 {
			time.Sleep(47 * time.Second)
			g.Expect(f.get(tagged, warm, 0)).To(HaveField("Fresh()", true))
		}
	})

	inBubble(t, "a blob store that hangs does not move its tags to the next mirror", func(t *testing.T, g *WithT) {
		f := newFleet()
		tenant := f.tenant()
		f.RedirectBlobs(m1Host, "store.example")
		f.Fail("store.example", fake.Hang())
		names := f.addImages(1)
		g.Expect(f.get(tagged, tenant, 0)).To(beFreshWithin(2 * hedgeDelay))
		g.Expect(f.servedBy(t, names[0], tenant)).To(Equal(m1Host))
	})
}

func TestAnOutageIsFoundOnceForAllTenants(t *testing.T) {
	outages := map[string]func(*fleet){
		"the host hangs":          func(f *fleet) { f.Fail(m1Host, fake.Hang()) },
		"the token service hangs": func(f *fleet) { f.Fail(m1Host, fake.Hang().When(forKind(fake.TokenRequest))) },
		"every manifest hangs":    func(f *fleet) { f.Fail(m1Host, fake.Hang().When(forKind(fake.ManifestRequest))) },
		"every login hangs":       func(f *fleet) { f.everyLoginHangs.Store(true) },
	}
	for name, begin := range outages {
		inBubble(t, name+", and 1,000 tenants get their stale answers in under 5 minutes", func(_ *testing.T, g *WithT) {
			f := newFleet(onlyM1())
			tenants := f.tenants(1000)
			f.pass(tenants, 0)
			time.Sleep(ttl)
			begin(f)
			calls, took := f.pass(tenants, 0)
			g.Expect(calls).To(HaveEach(beStale()))
			g.Expect(took).To(BeNumerically("<", 5*time.Minute))

			f.Heal(m1Host)
			f.everyLoginHangs.Store(false)
			time.Sleep(timeout + cooldown)
			calls, _ = f.pass(tenants[:50], 0)
			g.Expect(calls).To(HaveEach(beFreshWithin(hedgeDelay)))
		})

		inBubble(t, name+", and nine in ten of 1,000 new tenants reach the source within 10 s", func(_ *testing.T, g *WithT) {
			f := newFleet(onlyM1())
			f.Copy(m1, source)
			tenants := f.tenants(1000)
			begin(f)
			calls, _ := f.pass(tenants, 10*time.Second)
			g.Expect(countFresh(calls)).To(BeNumerically(">=", 900))
		})
	}

	inBubble(t, "a backend that comes back slower than the hedge delay is found again", func(_ *testing.T, g *WithT) {
		f := newFleet(onlyM1())
		tenants := f.tenants(50)
		f.pass(tenants, 0)
		time.Sleep(ttl)
		outages["every manifest hangs"](f)
		f.pass(tenants, 0)
		f.Heal(m1Host)
		f.Delay(m1Host, 2*hedgeDelay)
		time.Sleep(timeout + cooldown)
		g.Expect(f.get(tagged, tenants[0], 0)).To(HaveField("Fresh()", true))
	})

	for _, test := range []struct{ deadline, hedgeDelay, pause time.Duration }{
		{900 * time.Millisecond, hedgeDelay, 0}, {900 * time.Millisecond, hedgeDelay, 10 * time.Second},
		{5 * time.Second, 10 * time.Second, 0}, {5 * time.Second, 10 * time.Second, time.Minute},
	} {
		inBubble(t, fmt.Sprintf("with %+v, nine in ten get past a mirror that hangs", test), func(_ *testing.T, g *WithT) {
			f := newFleet(onlyM1(), registryclient.WithOvertakeAfter(test.hedgeDelay), registryclient.WithTTL(0))
			f.Copy(m1, source)
			f.Delay(sourceHost, latency)
			f.Fail(m1Host, fake.Hang())
			var calls []call
			for range 1000 {
				calls = append(calls, f.get(tagged, nil, test.deadline))
				time.Sleep(test.pause)
			}
			g.Expect(countFresh(calls)).To(BeNumerically(">=", 900))
			g.Expect(calls[len(calls)-1].Host()).To(Equal(sourceHost))
		})
	}

	for _, pause := range []time.Duration{20 * time.Second, 10 * time.Minute} {
		inBubble(t, fmt.Sprintf("with no deadline and a call every %v, only the first waits long for the source", pause), func(_ *testing.T, g *WithT) {
			f := newFleet(onlyM1(), registryclient.WithTTL(0))
			f.Copy(m1, source)
			f.Fail(m1Host, fake.Hang())
			g.Expect(f.get(tagged, nil, 0).Took).To(Equal(timeout))
			for range 30 {
				time.Sleep(pause)
				g.Expect(f.get(tagged, f.tenant(), 0)).To(beFreshWithin(1500 * time.Millisecond))
			}
		})
	}

	inBubble(t, "with one mirror and no source, one caller in each cooldown waits, and the rest fail at once", func(_ *testing.T, g *WithT) {
		f := newFleet(onlyM1())
		f.Fail(m1Host, fake.Hang())
		for range 3 {
			g.Expect(f.get(tagged, f.tenant(), 0)).To(And(HaveField("Err", MatchError(metadata.ErrUnavailable)), HaveField("Took", timeout)))
			calls, took := f.pass(f.tenants(20), 0)
			g.Expect(calls).To(HaveEach(HaveField("Err", MatchError(metadata.ErrUnavailable))))
			g.Expect(took).To(BeZero())
			time.Sleep(cooldown)
		}
	})

	inBubble(t, "a mirror that hung for 3 s is first again an hour later, for a whole burst", func(_ *testing.T, g *WithT) {
		f := newFleet()
		f.Fail(m1Host, fake.Hang())
		time.AfterFunc(3*time.Second, func() { f.Heal(m1Host) })
		for range 2 {
			g.Expect(f.get(tagged, f.tenant(), 0).Host()).To(Equal(m2Host))
		}
		time.Sleep(time.Hour)
		calls, _ := f.pass(f.tenants(20), 0)
		g.Expect(calls).To(HaveEach(HaveField("Host()", m1Host)))
	})
}
