package registryclient_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/batch"
	"github.com/releasemeta/releasemeta/internal/testnet"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
)

// These tests are of calls that take several requests, each of which a plain client would give its own tries.

func TestEachStepOfLoggingInHasItsOwnTries(t *testing.T) {
	isChallenge := func(r fake.Request) bool { return r.Kind == fake.ManifestRequest && !r.HasLogin }
	isToken := func(r fake.Request) bool { return r.Kind == fake.TokenRequest }
	isManifest := func(r fake.Request) bool { return r.Kind == fake.ManifestRequest && r.HasLogin }

	for name, test := range map[string]struct {
		challenges, tokens, manifests int
		want                          OmegaMatcher
	}{
		"so each may be refused twice":      {2, 2, 2, Succeed()},
		"but the challenge not three times": {3, 1, 1, MatchError(metadata.ErrRateLimited)},
		"nor the token":                     {2, 3, 1, MatchError(metadata.ErrRateLimited)},
		"nor the manifest":                  {2, 2, 3, MatchError(metadata.ErrRateLimited)},
	} {
		inBubble(t, name, func(t *testing.T, g *WithT) {
			s := newSite()
			pullSecret := s.RequireLogin(m1Host)
			refusal := fake.Status(http.StatusTooManyRequests)
			s.Fail(m1Host, refusal.When(isChallenge).Times(test.challenges))
			s.Fail(m1Host, refusal.When(isToken).Times(test.tokens))
			s.Fail(m1Host, refusal.When(isManifest).Times(test.manifests))
			g.Expect(errorOf(s.client.GetManifest(t.Context(), m1+":v1", pullSecret))).To(test.want)
		})
	}

	inBubble(t, "also after a cached token is refused", func(t *testing.T, g *WithT) {
		s := newSite()
		pullSecret := s.RequireLogin(m1Host)
		must(s.client.GetManifest(t.Context(), m1+":v1", pullSecret))
		s.Fail(m1Host, fake.Status(http.StatusUnauthorized).When(isManifest).Times(1))
		s.Fail(m1Host, fake.Status(http.StatusTooManyRequests).When(isToken).Times(2))
		s.Fail(m1Host, fake.RateLimit(time.Second).When(isManifest).Times(2))
		g.Expect(errorOf(s.client.GetManifest(t.Context(), m1+":v1", pullSecret, metadata.Fresh()))).To(Succeed())
	})

	inBubble(t, "also if a step back follows a refused manifest", func(t *testing.T, g *WithT) {
		s := newSite()
		pullSecret := s.RequireLogin(m1Host)
		must(s.client.GetManifest(t.Context(), m1+":v1", pullSecret))
		s.Fail(m1Host, fake.RateLimit(time.Second).When(isManifest).Times(1))
		time.AfterFunc(latency, func() { s.Fail(m1Host, fake.Status(http.StatusUnauthorized).When(isManifest).Times(1)) })
		s.Fail(m1Host, fake.RateLimit(time.Second).When(isToken).Times(2))
		g.Expect(errorOf(s.client.GetManifest(t.Context(), m1+":v1", pullSecret, metadata.Fresh()))).To(Succeed())
		g.Expect(summaryOf(ofKind(fake.TokenRequest, s.Requests()))).To(HaveExactElements("GET token 200", "GET token 429", "GET token 429", "GET token 200"))
	})

	inBubble(t, "and so has each login, of which one that was refused is not sent again", func(t *testing.T, g *WithT) {
		sent := map[string]int{}
		client := intercepting(newSite().Registry, func(w http.ResponseWriter, req *http.Request) bool {
			user, _, _ := req.BasicAuth()
			sent[user]++
			w.Header().Set("WWW-Authenticate", `Basic realm="m1"`)
			switch {
			case user != "" && sent[user] < 3:
				w.WriteHeader(http.StatusBadGateway)
			case user != "valid":
				w.WriteHeader(http.StatusUnauthorized)
			default:
				return bare(req)
			}
			return true
		})
		pullSecret := fmt.Appendf(nil, `{"auths":{%q:{"username":"revoked","password":"p"},%q:{"username":"valid","password":"p"}}}`, m1, m1Host)
		g.Expect(errorOf(client.GetManifest(t.Context(), m1+":v1", pullSecret))).To(Succeed())
		g.Expect(sent).To(And(HaveKeyWithValue("revoked", 3), HaveKeyWithValue("valid", 3)))
	})

	inBubble(t, "and a body that is cut short counts against its own step", func(t *testing.T, g *WithT) {
		s := newSite()
		pullSecret := s.RequireLogin(m1Host)
		s.Fail(m1Host, fake.Status(http.StatusBadGateway).When(isChallenge).Times(2))
		s.Fail(m1Host, fake.CutBodyAfter(10).When(isManifest).Times(2))
		g.Expect(errorOf(s.client.GetManifest(t.Context(), m1+":v1", pullSecret))).To(Succeed())
	})

	inBubble(t, "which a token that expires at once does not renew", func(_ *testing.T, g *WithT) {
		f := newFleet(onlyM1())
		f.tokenLife = time.Second
		f.Fail(m1Host, fake.RateLimit(2*time.Second).When(isManifest))
		g.Expect(f.get(tagged, f.tenant(), time.Hour).Err).To(MatchError(metadata.ErrRateLimited))
		g.Expect(ofKind(fake.TokenRequest, f.Requests())).To(HaveLen(3))
	})
}

const listPages = 30

// newSiteWithLongList has as many pages of tags at both mirrors.
func newSiteWithLongList() *site {
	s := newSite()
	for i := range 100*listPages - 1 {
		s.Tag(fmt.Sprint(m1, ":t", i), s.index)
		s.Tag(fmt.Sprint(m2, ":t", i), s.index)
	}
	s.Delay(m1Host, latency)
	return s
}

func TestAListThatFailsHalfWay(t *testing.T) {
	const pagesServed = 20
	for name, test := range map[string]struct {
		fault            fake.Fault
		atFirst, atOther int
	}{
		"goes on at that mirror":                       {fake.Status(http.StatusBadGateway).Times(1), listPages + 1, 0},
		"starts again at the next if the retries fail": {fake.Status(http.StatusBadGateway), pagesServed + 3, listPages},
		"starts there too if the page is silent":       {fake.Hang(), pagesServed + 1, listPages},
		"does so at once if a retry would not help":    {fake.Status(http.StatusNotFound), pagesServed + 1, listPages},
		"does so at once after a Retry-After":          {fake.RateLimit(time.Second), pagesServed + 1, listPages},
	} {
		inBubble(t, name, func(t *testing.T, g *WithT) {
			s, asked := newSiteWithLongList(), 0
			s.Fail(m1Host, test.fault.When(func(r fake.Request) bool {
				if r.Kind == fake.TagsRequest {
					asked++
				}
				return r.Kind == fake.TagsRequest && asked > pagesServed
			}))
			ctx, cancel := context.WithTimeout(t.Context(), 4*time.Second)
			defer cancel()
			g.Expect(s.client.Tags(ctx, source, nil)).To(HaveLen(100 * listPages))
			requests := map[string]int{m1Host: 0, m2Host: 0}
			for _, r := range ofKind(fake.TagsRequest, s.Requests()) {
				requests[r.Host]++
			}
			g.Expect(requests).To(Equal(map[string]int{m1Host: test.atFirst, m2Host: test.atOther}))
		})
	}
}

// everyNth lets a fault hit one request in n.
func everyNth(n int, fault fake.Fault) fake.Fault {
	asked := 0
	return fault.When(func(fake.Request) bool { asked++; return asked%n == 0 })
}

func TestAListThatFailsAgainAndAgain(t *testing.T) {
	inBubble(t, "is also read at the next mirror, once its waits add up to the hedge delay", func(t *testing.T, g *WithT) {
		s := newSiteWithLongList()
		s.Fail(m1Host, everyNth(2, fake.Status(http.StatusBadGateway)))
		took := timed(func() { g.Expect(s.client.Tags(t.Context(), source, nil)).To(HaveLen(100 * listPages)) })
		g.Expect(took).To(BeNumerically("<", 1500*time.Millisecond))
	})

	const perPage = 400 * time.Millisecond
	for name, test := range map[string]struct {
		atFirst, atOther fake.Fault
		longestWait      time.Duration
	}{
		"fails too":                 {fake.Status(http.StatusBadGateway), everyNth(4, fake.Status(http.StatusBadGateway)), 200 * time.Millisecond},
		"has a Retry-After too":     {fake.RateLimit(time.Second), everyNth(4, fake.RateLimit(time.Second)), time.Second},
		"hangs half way":            {fake.RateLimit(time.Second), everyNth(10, fake.Hang()), time.Second},
		"hangs from the first page": {fake.Status(http.StatusBadGateway), fake.Hang(), 200 * time.Millisecond},
	} {
		inBubble(t, "keeps its pace at the first mirror if the next "+name, func(t *testing.T, g *WithT) {
			s := newSiteWithLongList()
			s.Delay(m1Host, perPage)
			s.Delay(m2Host, perPage)
			s.Fail(m1Host, everyNth(4, test.atFirst))
			s.Fail(m2Host, test.atOther)
			const failures = listPages / 3
			ctx, cancel := context.WithTimeout(t.Context(), listPages*perPage+failures*(perPage+test.longestWait))
			defer cancel()
			g.Expect(s.client.Tags(ctx, source, nil)).To(HaveLen(100 * listPages))
		})
	}
}

func TestAListDoesNotWaitForASourceThatHangs(t *testing.T) {
	inBubble(t, "though a rate limit refuses a page three times", func(t *testing.T, g *WithT) {
		s, asked := newSiteWithLongList(), 0
		s.client.SetMirrors(mirrorsOf(m1))
		s.Fail(sourceHost, fake.Hang())
		s.Fail(m1Host, fake.Status(http.StatusServiceUnavailable).Times(3).When(func(fake.Request) bool { asked++; return asked > 2 }))
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		g.Expect(s.client.Tags(ctx, source, nil)).To(HaveLen(100 * listPages))
	})
}

func TestAListIsNotLeftForTheSourceAfterOneFailure(t *testing.T) {
	inBubble(t, "though each page takes longer than the hedge delay", func(t *testing.T, g *WithT) {
		s := newSiteWithLongList()
		s.client.SetMirrors(mirrorsOf(m1))
		s.AddImage(source+":upstream", fake.Image{})
		s.Delay(m1Host, 1500*time.Millisecond)
		s.Fail(m1Host, everyNth(2, fake.Status(http.StatusBadGateway).Times(1)))
		g.Expect(s.client.Tags(t.Context(), source, nil)).To(HaveLen(100 * listPages))
	})
}

func TestACheckIsPatientWithARegistryThatSendsPages(t *testing.T) {
	for name, fault := range map[string]fake.Fault{
		"though it has finished no request there": fake.Status(http.StatusBadGateway),
		"for longer than a minute in all":         fake.RateLimit(10 * time.Second),
	} {
		inBubble(t, name, func(t *testing.T, g *WithT) {
			s, asked := newSiteWithLongList(), 0
			s.Fail(m1Host, fault.When(func(fake.Request) bool { asked++; return asked%5 != 1 }))
			ctx, job := batch.Start(t.Context(), nil)
			defer job.End()
			g.Expect(s.client.Tags(ctx, m1, nil)).To(HaveLen(100 * listPages))
		})
	}
}

func TestAListKeepsThePaceOfARateLimit(t *testing.T) {
	inBubble(t, "that refuses most pages twice", func(t *testing.T, g *WithT) {
		s := newSiteWithLongList()
		limiter := &testnet.Limiter{Next: s.Transport(), Limit: testnet.TokenBucket(4, 1), Status: http.StatusServiceUnavailable, Latency: latency}
		client := s.Client(registryclient.WithTransport(limiter))
		took := timed(func() { g.Expect(client.Tags(t.Context(), m1, nil)).To(HaveLen(100 * listPages)) })
		const ordinaryBackoffs = 200*time.Millisecond + 400*time.Millisecond
		g.Expect(took).To(BeNumerically("<=", listPages*(ordinaryBackoffs+3*latency)))
	})

	inBubble(t, "and gives a page that is always refused two more tries than usual", func(t *testing.T, g *WithT) {
		s, asked := newSiteWithLongList(), 0
		s.Fail(m1Host, fake.Status(http.StatusTooManyRequests).When(func(fake.Request) bool { asked++; return asked > 1 }))
		g.Expect(errorOf(s.client.Tags(t.Context(), m1, nil))).To(MatchError(metadata.ErrRateLimited))
		g.Expect(s.Requests()).To(HaveLen(1 + 5))
	})
}

func TestTheLastStepAtASlowMirrorIsNotHedged(t *testing.T) {
	inBubble(t, "though it takes over half of the time that is left", func(_ *testing.T, g *WithT) {
		s := newSite()
		s.AddImage(m1+":v2", fake.Image{})
		s.Delay(m1Host, 3500*time.Millisecond)
		must(0, s.getManifest(":v1", time.Minute))
		s.TakeRequests()
		g.Expect(s.get(source+":v2", nil, 10*time.Second).Err).To(Succeed())
		g.Expect(s.Requests()).To(HaveEach(HaveField("Host", m1Host)))
	})
}
