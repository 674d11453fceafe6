package registryclient_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
)

// addImages puts n images on both mirrors, and returns their names at the source.
func (s *site) addImages(n int) []string {
	names := make([]string, n)
	for i := range names {
		tag := fmt.Sprintf(":image-%d", i)
		s.AddImage(m1+tag, fake.Image{Labels: map[string]string{"tag": tag}})
		names[i] = source + tag
	}
	s.Copy(m1, m2)
	return names
}

// lookUpAtOnce returns the errors of concurrent look-ups.
func (s *site) lookUpAtOnce(t *testing.T, names []string, pullSecret []byte) []error {
	errs := make([]error, len(names))
	var callers sync.WaitGroup
	for i, name := range names {
		callers.Go(func() { errs[i] = errorOf(s.client.ImageMetadata(t.Context(), name, pullSecret)) })
	}
	callers.Wait()
	return errs
}

func onlyM1() registryclient.Option { return registryclient.WithMirrors(mirrorsOf(m1)) }

func TestSilentMirrors(t *testing.T) {
	for name, fault := range map[string]fake.Fault{"never answers": fake.Hang(), "stalls in a body": fake.StallBody()} {
		inBubble(t, "only the first of 100 look-ups waits for a mirror that "+name, func(t *testing.T, g *WithT) {
			s := newSite()
			s.Fail(m1Host, fault)
			var waits []time.Duration
			for _, name := range s.addImages(100) {
				waits = append(waits, timed(func() { must(s.client.ImageMetadata(t.Context(), name, nil)) }))
			}
			g.Expect(waits[0]).To(Equal(time.Second))
			g.Expect(waits[1:]).To(HaveEach(BeZero()))
		})
	}

	inBubble(t, "one caller probes it after 30 seconds, and finds it well again", func(t *testing.T, g *WithT) {
		s := newSite()
		names := s.addImages(32)
		s.Fail(m1Host, fake.Hang())
		g.Expect(s.servedBy(t, tagged, nil)).To(Equal(m2Host))

		time.Sleep(30 * time.Second)
		s.TakeRequests()
		g.Expect(s.lookUpAtOnce(t, names[:30], nil)).To(HaveEach(Succeed()))
		g.Expect(s.Requests()).To(ContainElement(And(HaveField("Host", m1Host), HaveField("Kind", fake.ManifestRequest)), new(fake.Request)), "exactly one probe")

		s.Heal(m1Host)
		g.Expect(s.servedBy(t, names[30], nil)).To(Equal(m2Host))
		time.Sleep(30 * time.Second)
		g.Expect(s.servedBy(t, names[31], nil)).To(Equal(m1Host))
	})

	inBubble(t, "a distant mirror that keeps talking causes no hedge", func(t *testing.T, g *WithT) {
		s := newSite()
		s.Delay(m1Host, 900*time.Millisecond)
		g.Expect(s.servedBy(t, tagged, s.RequireLogin(m1Host))).To(Equal(m1Host))
		g.Expect(hostsOf(s.Requests())).To(HaveEach(m1Host))
	})

	inBubble(t, "a slow mirror is waited for when it is the only one left, even once it has lost to a hedge", func(t *testing.T, g *WithT) {
		s := newSite()
		s.AddImage(m1+":only-here", fake.Image{})
		s.Copy(m1, source)
		s.Delay(m1Host, 20*time.Second)
		g.Expect(s.servedBy(t, tagged, nil)).To(Equal(m2Host))
		g.Expect(s.servedBy(t, source+":only-here", nil)).To(Equal(m1Host))
		g.Expect(hostsOf(s.Requests())).NotTo(ContainElement(sourceHost))
	})

	inBubble(t, "the source is asked only once every mirror has timed out, and then at once", func(t *testing.T, g *WithT) {
		s := newSite()
		names := s.addImages(1)
		s.Copy(m1, source)
		s.Fail(m1Host, fake.Hang())
		s.Fail(m2Host, fake.Hang())
		g.Expect(timed(func() { g.Expect(s.servedBy(t, tagged, nil)).To(Equal(sourceHost)) })).To(Equal(31 * time.Second))
		g.Expect(timed(func() { g.Expect(s.servedBy(t, names[0], nil)).To(Equal(sourceHost)) })).To(BeZero())
	})

	inBubble(t, "callers with short deadlines find a host dead between them", func(t *testing.T, g *WithT) {
		s := newSite(onlyM1())
		s.Copy(m1, source)
		s.Fail(m1Host, fake.Hang())
		impatient := func() error {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			defer cancel()
			defer synctest.Wait()
			return errorOf(s.client.GetManifest(ctx, tagged, nil))
		}
		for range 3 {
			g.Expect(impatient()).To(And(MatchError(context.DeadlineExceeded), MatchError(ContainSubstring(m1+": timed out"))))
		}
		g.Expect(impatient()).To(Succeed())
	})

	inBubble(t, "callers with deadlines under a second get past a silent mirror between them", func(t *testing.T, g *WithT) {
		s := newSite()
		s.Fail(m1Host, fake.Hang())
		var errs []error
		for range 3 {
			ctx, cancel := context.WithTimeout(t.Context(), 900*time.Millisecond)
			errs = append(errs, errorOf(s.client.GetManifest(ctx, tagged, nil)))
			cancel()
			synctest.Wait()
		}
		g.Expect(errs).To(HaveExactElements(HaveOccurred(), HaveOccurred(), Succeed()))
	})

	inBubble(t, "the client's own queue is not the mirror's silence", func(t *testing.T, g *WithT) {
		s := newSite()
		s.Delay(m1Host, 400*time.Millisecond)
		g.Expect(s.lookUpAtOnce(t, s.addImages(400), nil)).To(HaveEach(Succeed()))
		g.Expect(slices.Compact(hostsOf(s.Requests()))).To(Equal([]string{m1Host}))
	})

	inBubble(t, "Fresh does not wait out an earlier request that hangs", func(t *testing.T, g *WithT) {
		s := newSite(onlyM1())
		s.Fail(m1Host, fake.Hang().Times(1))
		go func() { _, _ = s.client.GetManifest(t.Context(), tagged, nil) }()
		synctest.Wait()
		g.Expect(timed(func() { g.Expect(s.servedBy(t, tagged, nil, metadata.Fresh())).To(Equal(m1Host)) })).To(Equal(time.Second))
	})

	inBubble(t, "200 callers of a host that hangs all end with its first timeout", func(t *testing.T, g *WithT) {
		s := newSite(onlyM1())
		names := s.addImages(200)
		s.Fail(m1Host, fake.Hang())
		g.Expect(timed(func() {
			g.Expect(s.lookUpAtOnce(t, names, nil)).To(HaveEach(MatchError(metadata.ErrUnavailable)))
		})).To(Equal(30 * time.Second))
	})
}

func TestDeadHosts(t *testing.T) {
	inBubble(t, "a host that cannot be connected to in time is skipped for 30 seconds, and then serves a whole burst", func(t *testing.T, g *WithT) {
		s, connects := newSite(), new(atomic.Bool)
		s.client = s.Client(registryclient.WithMirrors(mirrorsOf(m1)), registryclient.WithTransport(roundTripFunc(func(req *http.Request) (*http.Response, error) {
			if connects.Load() {
				return s.Transport().RoundTrip(req)
			}
			time.Sleep(10 * time.Second)
			return nil, &net.OpError{Op: "dial", Err: os.ErrDeadlineExceeded}
		})))
		names := s.addImages(50)
		_, first := s.servedBy(t, m1+":v1", nil)
		time.Sleep(10 * time.Second) // For its canary.
		connects.Store(true)
		s.Delay(m1Host, hedgeDelay/2)
		g.Expect(timed(func() { g.Expect(errorOf(s.servedBy(t, m1+":v1", nil))).To(MatchError(first.Error())) })).To(BeZero())
		g.Expect(s.Requests()).To(BeEmpty())

		time.Sleep(30 * time.Second)
		g.Expect(s.lookUpAtOnce(t, names, nil)).To(HaveEach(Succeed()))
	})

	for _, outage := range []time.Duration{300 * time.Millisecond, 8 * time.Second, 2 * time.Minute} {
		inBubble(t, fmt.Sprintf("a host that has refused connections for %v serves the next look-up", outage), func(_ *testing.T, g *WithT) {
			s := newSite(onlyM1())
			s.Fail(m1Host, fake.Refuse())
			defer meanwhile(func() { every(100*time.Millisecond, outage, func() { s.get(tagged, nil, 0) }) })()
			time.Sleep(outage)
			s.Heal(m1Host)
			g.Expect(s.get(m1+":v1", nil, 0)).To(beFreshWithin(time.Millisecond))
		})
	}

	inBubble(t, "one tenant's trouble is not another's", func(t *testing.T, g *WithT) {
		s := newSite()
		good, revoked := s.RequireLogin(m1Host), s.RequireLogin(m1Host)
		s.RevokeLogin(revoked)
		s.Fail(m1Host+"/broken", fake.Status(503))
		for range 10 {
			g.Expect(errorOf(s.servedBy(t, m1+":v1", revoked))).To(MatchError(metadata.ErrUnauthorized))
			g.Expect(errorOf(s.servedBy(t, m1+":absent", good))).To(MatchError(metadata.ErrNotFound))
			g.Expect(errorOf(s.servedBy(t, m1Host+"/broken:v1", good))).To(MatchError(metadata.ErrUnavailable))
		}
		g.Expect(s.servedBy(t, tagged, good)).To(Equal(m1Host))
	})

	inBubble(t, "a token service that hangs for one login is remembered for that one alone", func(t *testing.T, g *WithT) {
		s := newSite()
		unlucky, other := s.RequireLogin(m1Host), s.RequireLogin(m1Host)
		s.Fail(m1Host, fake.Hang().Times(1).When(func(r fake.Request) bool { return r.Kind == fake.TokenRequest }))
		for _, wait := range []time.Duration{30 * time.Second, 0} {
			g.Expect(timed(func() { g.Expect(errorOf(s.servedBy(t, m1+":v1", unlucky))).To(MatchError(metadata.ErrUnavailable)) })).To(Equal(wait))
		}
		g.Expect(s.servedBy(t, m1+":v1", other)).To(Equal(m1Host))
	})

	inBubble(t, "a host that hangs is found dead when its token service is the first to be asked", func(t *testing.T, g *WithT) {
		s := newSite()
		secrets := [][]byte{s.RequireLogin(m1Host), s.RequireLogin(m1Host), s.RequireLogin(m1Host)}
		must(s.servedBy(t, m1+":v1", secrets[2]))
		s.Fail(m1Host, fake.Hang())
		for i, wait := range []time.Duration{30 * time.Second, 0} {
			g.Expect(timed(func() { g.Expect(errorOf(s.servedBy(t, m1+":v1", secrets[i]))).To(MatchError(metadata.ErrUnavailable)) })).To(Equal(wait))
		}
	})

	inBubble(t, "connections that one tenant's requests break do not make a host dead", func(t *testing.T, g *WithT) {
		s := newSite()
		s.client = s.Client(registryclient.WithTransport(roundTripFunc(func(req *http.Request) (*http.Response, error) {
			if strings.HasSuffix(req.URL.Path, "poison") {
				return nil, io.EOF
			}
			return s.Transport().RoundTrip(req)
		})))
		g.Expect(errorOf(s.servedBy(t, m1+":poison", nil))).To(MatchError(HaveSuffix("the connection was dropped")))
		g.Expect(s.servedBy(t, m1+":v1", nil)).To(Equal(m1Host))
	})

	inBubble(t, "a host that answers others is not dead because one request hangs", func(t *testing.T, g *WithT) {
		s := newSite()
		names := s.addImages(1)
		s.Fail(m1Host+"/stuck", fake.Hang())
		time.AfterFunc(10*time.Second, func() { must(s.servedBy(t, m1+":v1", nil)) })
		g.Expect(errorOf(s.servedBy(t, m1Host+"/stuck:v1", nil))).To(MatchError(metadata.ErrUnavailable))
		g.Expect(s.servedBy(t, names[0], nil)).To(Equal(m1Host))
	})

	inBubble(t, "a blob store that is down does not take its registry with it", func(t *testing.T, g *WithT) {
		s := newSite()
		names := s.addImages(1)
		s.RedirectBlobs(m1Host, "store.example")
		s.Fail("store.example", fake.Refuse())
		g.Expect(s.client.ImageMetadata(t.Context(), tagged, nil)).NotTo(BeNil())
		g.Expect(s.servedBy(t, names[0], nil)).To(Equal(m1Host))
	})
}

func TestRetries(t *testing.T) {
	for name, fault := range map[string]fake.Fault{
		"503": fake.Status(503), "408": fake.Status(408), "429": fake.RateLimit(0), "refusal to connect": fake.Refuse(), "cut body": fake.CutBody(),
	} {
		inBubble(t, "a "+name+" is tried three times, with backoff", func(t *testing.T, g *WithT) {
			s := newSite()
			s.Fail(m1Host, fault.Times(2))
			g.Expect(timed(func() { g.Expect(s.servedBy(t, m1+":v1", nil)).To(Equal(m1Host)) })).To(BeNumerically("~", 450*time.Millisecond, 150*time.Millisecond))

			s.Fail(m2Host, fault)
			s.TakeRequests()
			g.Expect(errorOf(s.servedBy(t, m2+":v1", nil))).To(Satisfy(metadata.Retryable))
			g.Expect(s.Requests()).To(HaveLen(3))
		})
	}

	inBubble(t, "the other places have their turn first, and lasting failures are not repeated", func(t *testing.T, g *WithT) {
		s := newSite()
		s.Fail(m1Host, fake.Status(503).Times(1))
		s.Fail(m2Host, fake.Status(404))
		g.Expect(s.servedBy(t, tagged, nil)).To(Equal(m1Host))
		g.Expect(hostsOf(s.Requests())).To(Equal([]string{m1Host, m2Host, sourceHost, m1Host}))
	})

	inBubble(t, "one mirror's Retry-After does not hold up another's retry", func(t *testing.T, g *WithT) {
		s := newSite()
		s.Fail(m1Host, fake.RateLimit(4*time.Second))
		s.Fail(m2Host, fake.Status(503).Times(1))
		g.Expect(timed(func() { g.Expect(s.servedBy(t, tagged, nil)).To(Equal(m2Host)) })).To(BeNumerically("<", time.Second))
	})

	inBubble(t, "callers who share a failure share its retries", func(t *testing.T, g *WithT) {
		s := newSite()
		s.Delay(m1Host, time.Millisecond)
		s.Fail(m1Host, fake.Status(503))
		g.Expect(s.lookUpAtOnce(t, []string{m1 + ":v1", m1 + ":v1", m1 + ":v1", m1 + ":v1"}, nil)).To(HaveEach(MatchError(metadata.ErrUnavailable)))
		g.Expect(s.Requests()).To(HaveLen(3))
	})

	inBubble(t, "a wait ends with its context", func(t *testing.T, g *WithT) {
		s := newSite()
		s.Fail(m1Host, fake.RateLimit(4*time.Second))
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		g.Expect(timed(func() { g.Expect(errorOf(s.client.GetManifest(ctx, m1+":v1", nil))).To(MatchError(context.Canceled)) })).To(Equal(time.Second))
	})
}

func TestRateLimits(t *testing.T) {
	inThe := func(future time.Duration) func() string {
		return func() string { return time.Now().Add(future).UTC().Format(http.TimeFormat) }
	}
	literal := func(header string) func() string { return func() string { return header } }
	for _, test := range []struct {
		name           string
		header         func() string
		deadline       time.Duration
		waited, report time.Duration
	}{
		{"2 seconds are waited out", literal("2"), time.Hour, 2 * time.Second, 0},
		{"a date soon is waited for", inThe(3 * time.Second), time.Hour, 3 * time.Second, 0},
		{"a minute is reported", literal("60"), time.Hour, 0, time.Minute},
		{"a date later is reported", inThe(time.Hour), 2 * time.Hour, 0, time.Hour},
		{"a timestamp is reported", literal("1900000000"), time.Hour, 0, 1900000000 * time.Second},
		{"a number past all bounds is reported", literal("99999999999999999999"), time.Hour, 0, 9223372036 * time.Second},
		{"2 seconds past the deadline are reported", literal("2"), time.Second, 0, 2 * time.Second},
	} {
		inBubble(t, test.name, func(t *testing.T, g *WithT) {
			var requests atomic.Int32
			client := intercepting(newSite().Registry, func(w http.ResponseWriter, _ *http.Request) bool {
				w.Header().Set("Retry-After", test.header())
				w.WriteHeader(http.StatusTooManyRequests)
				return requests.Add(1) == 1
			})
			ctx, cancel := context.WithTimeout(t.Context(), test.deadline)
			defer cancel()
			var err error
			g.Expect(timed(func() { _, err = client.GetManifest(ctx, m1+":v1", nil) })).To(Equal(test.waited))
			if test.report == 0 {
				g.Expect(err).To(Succeed())
				return
			}
			g.Expect(err).To(MatchError(metadata.ErrRateLimited))
			g.Expect(lookupError(err).RetryAfter).To(Equal(test.report))
			time.Sleep(time.Hour)
			g.Expect(client.GetManifest(t.Context(), m1+":v1", nil)).NotTo(BeNil(), "no limit is kept for more than an hour")
		})
	}

	for _, kind := range []fake.RequestKind{fake.ManifestRequest, fake.TokenRequest} {
		inBubble(t, "a limit on a "+string(kind)+" is respected by later calls with that credential alone", func(t *testing.T, g *WithT) {
			s := newSite()
			limited, other := s.RequireLogin(m1Host), s.RequireLogin(m1Host)
			s.Fail(m1Host, fake.RateLimit(time.Minute).Times(1).When(func(r fake.Request) bool { return r.Kind == kind }))
			g.Expect(errorOf(s.servedBy(t, m1+":v1", limited))).To(MatchError(metadata.ErrRateLimited))
			time.Sleep(20 * time.Second)
			s.TakeRequests()
			_, err := s.servedBy(t, m1Host+"/other:v1", limited)
			g.Expect(lookupError(err).RetryAfter).To(Equal(40 * time.Second))
			g.Expect(s.Requests()).To(BeEmpty())
			g.Expect(s.servedBy(t, m1+":v1", other)).To(Equal(m1Host))
			time.Sleep(40 * time.Second)
			g.Expect(s.servedBy(t, m1+":v1", limited)).To(Equal(m1Host))
		})
	}
}

func TestRequestsInFlight(t *testing.T) {
	inBubble(t, "one credential has 64 at a time, and all callers share one challenge and one token", func(t *testing.T, g *WithT) {
		s := newSite(onlyM1())
		names, secret := s.addImages(200), s.RequireLogin(m1Host)
		s.Fail(m1Host, fake.Hang().When(func(r fake.Request) bool { return r.Kind == fake.ManifestRequest && r.HasLogin }))
		time.AfterFunc(time.Millisecond, func() {
			defer s.Heal(m1Host)
			if sent := len(s.Requests()); sent != 2+64 {
				t.Errorf("%d requests were sent, and not a challenge, a token and 64 that are in flight", sent)
			}
		})
		g.Expect(s.lookUpAtOnce(t, names, secret)).To(HaveEach(Succeed()))
		g.Expect(s.Requests()).To(ContainElement(HaveField("Kind", fake.TokenRequest), new(fake.Request)))
	})

	inBubble(t, "an expired token is renewed once for all who wait", func(t *testing.T, g *WithT) {
		s := newSite()
		names, secret := s.addImages(50), s.RequireLogin(m1Host)
		s.Delay(m1Host, time.Millisecond)
		must(s.servedBy(t, tagged, secret))
		s.ExpireTokens()
		s.TakeRequests()
		g.Expect(s.lookUpAtOnce(t, names, secret)).To(HaveEach(Succeed()))
		g.Expect(s.Requests()).To(ContainElement(HaveField("Kind", fake.TokenRequest), new(fake.Request)))
	})
}
