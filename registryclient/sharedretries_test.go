package registryclient_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/metadata"
)

// firstBackoffAtLeast is what jitter leaves of the first ordinary backoff.
const firstBackoffAtLeast = 100 * time.Millisecond

// newServingSite has just served the tag v1 at its first mirror, which alone has v2.
func newServingSite() *site {
	s := newSite()
	s.Tag(m1+":v2", s.index)
	s.Delay(m1Host, latency)
	must(0, s.getManifest(":v1", time.Minute))
	s.TakeRequests()
	return s
}

// newSiteThatRefuses is a serving site whose first mirror then fails for a time.
func newSiteThatRefuses(fault fake.Fault, length time.Duration) *site {
	s := newServingSite()
	s.refuseFor(length, fault)
	return s
}

func (s *site) refuseFor(length time.Duration, fault fake.Fault) {
	until := time.Now().Add(length + 1)
	s.Fail(m1Host, fault.When(func(fake.Request) bool { return time.Now().Before(until) }))
}

// getManifest asks the first mirror alone.
func (s *site) getManifest(tag string, deadline time.Duration) error {
	return s.getManifestOf(m1+tag, deadline)
}

func (s *site) getManifestOf(ref string, deadline time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), deadline)
	defer cancel()
	return errorOf(s.client.GetManifest(ctx, ref, nil))
}

// stagger has fifty callers ask for v2, spread evenly over some time.
func (s *site) stagger(over, deadline time.Duration) (errs []error) {
	errs = make([]error, 50)
	async.For(len(errs), len(errs), func(i int) {
		time.Sleep(over * time.Duration(i) / time.Duration(len(errs)))
		errs[i] = s.getManifest(":v2", deadline)
	})
	return errs
}

func (s *site) requestsFor(tag string) (n int) {
	for _, r := range s.Requests() {
		if r.Name == tag {
			n++
		}
	}
	return n
}

// newSiteWithRetriesWaiting has n requests of another tenant that wait five seconds for a retry.
func newSiteWithRetriesWaiting(n int) (s *site, wait func()) {
	s = newSiteThatRefuses(fake.RateLimit(5*time.Second), latency)
	otherTenant := secretFor("elsewhere.example", "other", "password")
	wait = meanwhile(func() {
		async.For(n, n, func(i int) { _, _ = s.client.GetManifest(context.Background(), fmt.Sprint(m1, ":", i), otherTenant) })
	})
	time.Sleep(2 * latency)
	return s, wait
}

// newCrowdedSite has nine requests waiting for a retry, so that v2, which is refused once, backs off for seconds.
func newCrowdedSite(refusal fake.Fault) (s *site, wait func()) {
	s, wait = newSiteWithRetriesWaiting(9)
	s.Fail(m1Host, refusal.Times(1))
	return s, wait
}

func TestCallersWithLittleTimeDoNotSleepThroughAnothersBackoff(t *testing.T) {
	for name, test := range map[string]struct{ patientAfter, hurriedAfter time.Duration }{
		"if they join before the refusal": {0, latency / 2},
		"if they join after it":           {0, 20 * latency},
		"if one of them began the fetch":  {latency / 2, 0},
	} {
		inBubble(t, name, func(_ *testing.T, g *WithT) {
			s, wait := newCrowdedSite(fake.Status(http.StatusTooManyRequests))
			defer wait()
			waitForPatient := meanwhile(func() {
				time.Sleep(test.patientAfter)
				g.Expect(s.getManifest(":v2", time.Minute)).To(Succeed())
			})
			time.Sleep(test.hurriedAfter)
			g.Expect(s.stagger(0, 2*time.Second)).To(HaveEach(Succeed()))
			waitForPatient()
			g.Expect(s.requestsFor("v2")).To(Equal(2), "the refused one, and one more for all")
		})
	}
}

func TestACallerThatArrivesInABackoffGetsATryInTime(t *testing.T) {
	for name, test := range map[string]struct {
		failedTries int
		after       time.Duration
	}{
		"while the first try is failing": {1, -latency / 2},
		"after the first try":            {1, latency / 2},
		"while the second is failing":    {2, -latency / 2},
		"after the second":               {2, latency / 2},
	} {
		inBubble(t, name, func(_ *testing.T, g *WithT) {
			s := newSiteThatRefuses(fake.Status(http.StatusBadGateway).Times(test.failedTries), time.Minute)
			wait := meanwhile(func() { g.Expect(s.getManifest(":v2", time.Minute)).To(Succeed()) })
			for s.requestsFor("v2") < test.failedTries {
				time.Sleep(time.Millisecond)
			}
			time.Sleep(latency + test.after)
			g.Expect(s.stagger(0, 4*latency)).To(HaveEach(Succeed()))
			wait()
			g.Expect(s.requestsFor("v2")).To(Equal(test.failedTries + 1))
		})
	}

	inBubble(t, "if the try before it is slow to fail", func(_ *testing.T, g *WithT) {
		s := newSiteThatRefuses(fake.Status(http.StatusBadGateway).Times(1), time.Minute)
		s.Delay(m1Host, 500*time.Millisecond)
		defer meanwhile(func() { g.Expect(s.getManifest(":v2", time.Minute)).To(Succeed()) })()
		time.Sleep(time.Millisecond)
		s.Delay(m1Host, 80*time.Millisecond)
		g.Expect(s.getManifest(":v2", 600*time.Millisecond)).To(Succeed())
	})

	inBubble(t, "at each mirror, though another has just been tried", func(_ *testing.T, g *WithT) {
		s, wait := newSiteWithRetriesWaiting(9)
		defer wait()
		s.Delay(m2Host, latency)
		g.Expect(s.getManifestOf(m2+":v1", time.Minute)).To(Succeed())
		s.refuseFor(980*time.Millisecond, fake.Status(http.StatusTooManyRequests))
		s.Fail(m2Host, fake.RateLimit(time.Second))
		defer meanwhile(func() { _ = s.getManifestOf(source+":v2", time.Minute) })()
		defer meanwhile(func() { // This one takes the early try that the rate limit allows.
			time.Sleep(950 * time.Millisecond)
			_ = s.getManifestOf(source+":v2", 3*latency)
		})()
		time.Sleep(time.Second)
		g.Expect(s.getManifestOf(source+":v2", 150*time.Millisecond)).To(Succeed())
	})

	for name, deadline := range map[string]time.Duration{"little time": 3 * latency, "much time": time.Minute, "no deadline": 0} {
		inBubble(t, "at a mirror whose tries are used up, with "+name, func(t *testing.T, g *WithT) {
			s := newSiteThatRefuses(fake.Status(http.StatusBadGateway), time.Second)
			s.Fail(m2Host, fake.RateLimit(5*time.Second))
			defer meanwhile(func() { _ = s.getManifestOf(source+":v2", time.Minute) })()
			time.Sleep(1500 * time.Millisecond)
			if deadline == 0 {
				g.Expect(errorOf(s.client.GetManifest(t.Context(), source+":v2", nil))).To(Succeed())
			} else {
				g.Expect(s.getManifestOf(source+":v2", deadline)).To(Succeed())
			}
		})
	}

	inBubble(t, "though another's request was given a Retry-After", func(_ *testing.T, g *WithT) {
		s := newSiteThatRefuses(fake.RateLimit(time.Second).Times(1), time.Minute)
		defer meanwhile(func() { g.Expect(s.getManifest(":v2", time.Minute)).To(Succeed()) })()
		time.Sleep(2 * latency)
		g.Expect(s.getManifest(":v2", 500*time.Millisecond)).To(Succeed())
	})

	inBubble(t, "and fifty who keep coming make fewer requests than one each", func(_ *testing.T, g *WithT) {
		s, wait := newSiteWithRetriesWaiting(9)
		defer wait()
		s.refuseFor(time.Minute, fake.Status(http.StatusTooManyRequests))
		defer meanwhile(func() { _ = s.getManifest(":v2", time.Minute) })()
		errs := s.stagger(2500*time.Millisecond, time.Second)
		g.Expect(s.requestsFor("v2")).To(BeNumerically("<", len(errs)))
	})
}

func TestCallersWithLittleTimeLeaveAnothersTriesAsTheyWere(t *testing.T) {
	badGateway := fake.Status(http.StatusBadGateway)
	// keepArriving has a caller with little time ask for a tag every 50 ms.
	keepArriving := func(s *site, tag string) (wait func()) {
		return meanwhile(func() {
			time.Sleep(time.Millisecond)
			every(50*time.Millisecond, 10*time.Second, func() { _ = s.getManifest(tag, 5*latency) })
		})
	}

	inBubble(t, "so its retry comes before its deadline", func(_ *testing.T, g *WithT) {
		s := newSiteThatRefuses(badGateway, firstBackoffAtLeast)
		defer meanwhile(func() {
			time.Sleep(latency + time.Millisecond)
			_ = s.getManifest(":v2", 3*latency)
		})()
		g.Expect(s.getManifest(":v2", 2*firstBackoffAtLeast+3*latency)).To(Succeed())
	})

	inBubble(t, "so its early try under a rate limit comes before its deadline", func(_ *testing.T, g *WithT) {
		s, wait := newSiteWithRetriesWaiting(9)
		defer wait()
		s.refuseFor(firstBackoffAtLeast, fake.Status(http.StatusTooManyRequests))
		defer meanwhile(func() { _ = s.getManifest(":v2", time.Minute) })()
		defer meanwhile(func() {
			time.Sleep(3 * latency)
			_ = s.getManifest(":v2", 3*latency)
		})()
		g.Expect(s.getManifest(":v2", 2*firstBackoffAtLeast+3*latency)).To(Succeed())
	})

	inBubble(t, "so it is soon told of an outage", func(_ *testing.T, g *WithT) {
		s := newSiteThatRefuses(badGateway, time.Hour)
		defer keepArriving(s, ":v2")()
		g.Expect(timed(func() {
			g.Expect(s.getManifest(":v2", time.Minute)).To(MatchError(metadata.ErrUnavailable))
		})).To(BeNumerically("<", time.Second))
	})

	inBubble(t, "so it gets a fresh answer, and not its stale one", func(t *testing.T, g *WithT) {
		s := newServingSite()
		time.Sleep(ttl)
		s.refuseFor(3*firstBackoffAtLeast, badGateway)
		defer keepArriving(s, ":v1")()
		g.Expect(s.client.GetManifest(t.Context(), m1+":v1", nil)).To(HaveField("Stale", false))
	})
}

func TestACallerWithLittleTimeDoesNotUseUpAnothersTries(t *testing.T) {
	for _, deadline := range []time.Duration{300 * time.Millisecond, time.Second, 2 * time.Second} {
		inBubble(t, deadline.String(), func(_ *testing.T, g *WithT) {
			s := newSiteThatRefuses(fake.Status(http.StatusTooManyRequests), time.Second)
			defer meanwhile(func() {
				time.Sleep(time.Millisecond)
				_ = s.getManifest(":v2", deadline)
			})()
			g.Expect(s.getManifest(":v2", time.Minute)).To(Succeed())
		})
	}
}

func TestACallerThatRunsOutOfTimeInASecondRequestIsToldWhy(t *testing.T) {
	inBubble(t, "though that is unanswered", func(_ *testing.T, g *WithT) {
		s, wait := newCrowdedSite(fake.Status(http.StatusTooManyRequests))
		defer wait()
		defer meanwhile(func() { _ = s.getManifest(":v2", time.Minute) })()
		time.Sleep(time.Second)
		g.Expect(s.getManifest(":v2", latency/2)).To(And(MatchError(context.DeadlineExceeded), MatchError(ContainSubstring("429"))))
		g.Expect(s.requestsFor("v2")).To(Equal(2))
	})
}

func TestCallersWithEqualDeadlinesShareTheirRetries(t *testing.T) {
	for name, test := range map[string]struct {
		fault            fake.Fault
		length, deadline time.Duration
		requests         int
	}{
		"Retry-After 1":                   {fake.RateLimit(time.Second), time.Second, 10 * time.Second, 2},
		"a Retry-After near the deadline": {fake.RateLimit(5 * time.Second), 4 * time.Second, 6 * time.Second, 6},
		"429 alone":                       {fake.Status(http.StatusTooManyRequests), time.Second, 10 * time.Second, 3},
		"500":                             {fake.Status(http.StatusInternalServerError), 250 * time.Millisecond, time.Second, 4},
	} {
		inBubble(t, name, func(_ *testing.T, g *WithT) {
			s := newSiteThatRefuses(test.fault, test.length)
			g.Expect(s.stagger(test.length, test.deadline)).To(HaveEach(Succeed()))
			g.Expect(s.requestsFor("v2")).To(BeNumerically("<=", test.requests))
		})
	}
}

func TestACallerWithLittleTimeWaitsOutARetryAfter(t *testing.T) {
	inBubble(t, "and no longer", func(_ *testing.T, g *WithT) {
		s, wait := newCrowdedSite(fake.RateLimit(time.Second))
		defer wait()
		g.Expect(timed(func() { must(0, errors.Join(s.besidePatientCaller(2*time.Second))) })).To(BeNumerically("~", time.Second, 3*latency))
	})
}

func TestOneMirrorsRetryAfterDoesNotKeepACallerWithLittleTimeFromAnother(t *testing.T) {
	inBubble(t, "though its retry is due first", func(_ *testing.T, g *WithT) {
		s, wait := newCrowdedSite(fake.Status(http.StatusTooManyRequests))
		defer wait()
		s.Fail(m2Host, fake.Unavailable(2*time.Second))
		defer meanwhile(func() { s.get(source+":v2", nil, time.Minute) })()
		time.Sleep(time.Millisecond)
		g.Expect(s.get(source+":v2", nil, 2*time.Second).Err).To(Succeed())
	})
}

// besidePatientCaller makes a call for v2 with little time, whose request a caller with a minute then joins.
func (s *site) besidePatientCaller(deadline time.Duration) (hurried, patient error) {
	wait := meanwhile(func() {
		time.Sleep(time.Millisecond)
		patient = s.getManifest(":v2", time.Minute)
	})
	hurried = s.getManifest(":v2", deadline)
	wait()
	return hurried, patient
}

func TestEarlyTries(t *testing.T) {
	for name, test := range map[string]struct {
		deadline   time.Duration
		earlyTries int
	}{
		"are two at most, and do not count against the others' tries": {3 * time.Second, 2},
		"end when their caller has left":                              {2 * latency, 1},
	} {
		inBubble(t, name, func(_ *testing.T, g *WithT) {
			s, wait := newSiteWithRetriesWaiting(9)
			defer wait()
			s.refuseFor(time.Minute, fake.Status(http.StatusTooManyRequests))
			_, patient := s.besidePatientCaller(test.deadline)
			g.Expect(patient).To(MatchError(metadata.ErrRateLimited))
			g.Expect(s.requestsFor("v2")).To(Equal(3 + test.earlyTries))
		})
	}

	inBubble(t, "do count if there is a stale answer, so that it comes before the deadline", func(_ *testing.T, g *WithT) {
		s := newServingSite()
		time.Sleep(ttl)
		must(0, s.getManifest(":v2", time.Minute))
		s.refuseFor(time.Minute, fake.Status(http.StatusTooManyRequests))
		defer meanwhile(func() { g.Expect(s.getManifest(":v1", time.Minute)).To(Succeed()) })()
		g.Expect(timed(func() { g.Expect(s.getManifest(":v1", time.Second)).To(Succeed()) })).To(BeNumerically("<", 800*time.Millisecond))
	})

	inBubble(t, "obey a Retry-After that one of them is given", func(_ *testing.T, g *WithT) {
		s, wait := newCrowdedSite(fake.Status(http.StatusTooManyRequests))
		defer wait()
		s.Fail(m1Host, fake.RateLimit(time.Second).Times(1))
		g.Expect(timed(func() { must(0, errors.Join(s.besidePatientCaller(2*time.Second))) })).To(BeNumerically("~", 1200*time.Millisecond, 100*time.Millisecond))
	})
}

func TestACallerWithLittleTimeSharesATagList(t *testing.T) {
	inBubble(t, "whose last page is refused twice, and nobody starts again", func(t *testing.T, g *WithT) {
		s := newSite()
		for i := range 250 {
			s.Tag(fmt.Sprint(m1, ":", i), s.index)
		}
		s.Delay(m1Host, latency)
		must(s.Client().Tags(t.Context(), m1, nil))
		pages, asked := len(ofKind(fake.TagsRequest, s.TakeRequests())), 0
		s.Fail(m1Host, fake.Status(http.StatusTooManyRequests).Times(2).When(func(fake.Request) bool { asked++; return asked >= pages }))
		wait := meanwhile(func() {
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
			defer cancel()
			g.Expect(errorOf(s.client.Tags(ctx, m1, nil))).To(Succeed())
		})
		g.Expect(errorOf(s.client.Tags(t.Context(), m1, nil))).To(Succeed())
		wait()
		g.Expect(ofKind(fake.TagsRequest, s.Requests())).To(HaveLen(pages + 2))
	})

	inBubble(t, "that takes over a third of its time, since the pages keep coming", func(t *testing.T, g *WithT) {
		s := newSite()
		for i := range 950 {
			s.Tag(fmt.Sprint(m1, ":", i), s.index)
		}
		s.Delay(m1Host, latency)
		took := timed(func() { must(s.Client().Tags(t.Context(), m1, nil)) })
		pages := len(ofKind(fake.TagsRequest, s.TakeRequests()))
		defer meanwhile(func() { g.Expect(errorOf(s.client.Tags(t.Context(), m1, nil))).To(Succeed()) })()
		time.Sleep(took / 2)
		ctx, cancel := context.WithTimeout(t.Context(), took)
		defer cancel()
		g.Expect(errorOf(s.client.Tags(ctx, m1, nil))).To(Succeed())
		g.Expect(ofKind(fake.TagsRequest, s.Requests())).To(HaveLen(pages))
	})
}
