package registryclient_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/batch"
	"github.com/releasemeta/releasemeta/internal/testnet"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
)

func TestACallWithLittleTimeDoesNotSpendItWaitingForAnother(t *testing.T) {
	const slow, deadline = 300 * time.Millisecond, 400 * time.Millisecond
	for name, test := range map[string]struct {
		knowsHost bool
		opts      []metadata.Option
		tag       string
	}{
		"that makes the first contact with the host": {tag: ":v2"},
		"for the same tag, which Fresh cannot share": {knowsHost: true, opts: []metadata.Option{metadata.Fresh()}, tag: ":v1"},
	} {
		inBubble(t, name, func(t *testing.T, g *WithT) {
			s := newSite()
			s.AddImage(m1+":v2", fake.Image{})
			s.Delay(m1Host, slow)
			if test.knowsHost {
				must(s.client.GetManifest(t.Context(), m1+":v2", nil))
			}
			defer meanwhile(func() { must(s.client.GetManifest(t.Context(), m1+":v1", nil)) })()
			time.Sleep(time.Millisecond)
			ctx, cancel := context.WithTimeout(t.Context(), deadline)
			defer cancel()
			g.Expect(errorOf(s.client.GetManifest(ctx, m1+test.tag, nil, test.opts...))).To(Succeed())
		})
	}
}

func TestTheFirstConfigsOfASlowRegistryAreNotCopied(t *testing.T) {
	inBubble(t, "its manifests show that it is slow", func(t *testing.T, g *WithT) {
		burst := slices.Repeat([]loadCall{{after: time.Millisecond, deadline: timeout, withConfig: true}}, 8)
		ours, _ := load{limit: workers(16, 3*time.Second, 0), calls: burst}.compare(t)
		g.Expect(ours.copies).To(Equal(1), "only the first manifest, which might be on a dead connection")
	})
}

func TestASlowManifestDoesNotHideABlobsDeadConnection(t *testing.T) {
	inBubble(t, "the copy is only later", func(t *testing.T, g *WithT) {
		network := &pipeNetwork{connectTime: 2 * latency}
		f := newPipedFleet(t, network, http1, onlyM1())
		blobs, blob := f.withBlob(t)
		f.Delay(m1Host, hedgeDelay+hedgeDelay/10)
		must(f.client.GetManifest(t.Context(), m1+":v1", nil, metadata.Fresh()))
		f.Delay(m1Host, latency)
		synctest.Wait()
		network.forget(m1Host)
		g.Expect(timed(func() { g.Expect(blobs.Stat(t.Context(), blob)).To(Succeed()) })).To(BeNumerically("<", 3*hedgeDelay))
	})
}

func TestTheWaitForARateLimit(t *testing.T) {
	for name, test := range map[string]struct {
		othersWaiting, refusals int
		deadline                time.Duration
		shortest, longest       time.Duration
	}{
		"is the usual backoff for one refusal":         {0, 1, time.Minute, 100 * time.Millisecond, 200 * time.Millisecond},
		"outlasts a quota's period after two refusals": {0, 2, time.Minute, 1100 * time.Millisecond, 2200 * time.Millisecond},
		"is longer if another waits":                   {1, 1, time.Minute, 500 * time.Millisecond, time.Second},
		"grows with each other that waits":             {4, 1, time.Minute, 1700 * time.Millisecond, 3400 * time.Millisecond},
		"is at most five seconds":                      {40, 1, time.Minute, 2500 * time.Millisecond, 5 * time.Second},
		"is at most five seconds for both retries":     {40, 2, time.Minute, 3500 * time.Millisecond, 5400 * time.Millisecond},
		"is at most a third of the time that is left":  {40, 1, 3 * time.Second, 500 * time.Millisecond, time.Second},
	} {
		inBubble(t, name, func(_ *testing.T, g *WithT) {
			s := newSite()
			s.Tag(m1+":v2", s.index)
			others := make([]string, test.othersWaiting)
			for i := range others {
				others[i] = fmt.Sprint(m1, ":", i)
				s.Tag(others[i], s.index)
			}
			g.Expect(s.get(m1+":v1", nil, 0).Err).To(Succeed())
			s.Fail(m1Host, fake.Unavailable(time.Second).Times(len(others)))
			defer meanwhile(func() {
				async.For(len(others), len(others), func(i int) { s.get(others[i], nil, 0) })
			})()
			synctest.Wait()
			s.Fail(m1Host, fake.Status(http.StatusServiceUnavailable).Times(test.refusals).When(func(r fake.Request) bool { return r.Name == "v2" }))
			g.Expect(s.get(m1+":v2", nil, test.deadline)).To(And(
				beFreshWithin(test.longest), HaveField("Took", BeNumerically(">=", test.shortest))))
		})
	}
}

func TestALayerDoesNotWaitForTheRetriesOfLookUps(t *testing.T) {
	inBubble(t, "since a call may read many", func(t *testing.T, g *WithT) {
		s, wait := newSiteWithRetriesWaiting(9)
		defer wait()
		layer := s.AddBlob(m1, "application/octet-stream", []byte("layer"))
		blobs := must(s.client.GetManifest(t.Context(), m1+":v1", nil)).Blobs
		read := func() { must(0, must(blobs.Open(t.Context(), layer)).Close()) }
		read()
		s.Fail(m1Host, fake.Status(http.StatusTooManyRequests).Times(1))
		g.Expect(timed(read)).To(BeNumerically("<=", 2*firstBackoffAtLeast+2*latency))
	})
}

func TestLayersThatAreRefusedTogetherWaitForEachOther(t *testing.T) {
	inBubble(t, "so that their retries are spread out", func(t *testing.T, g *WithT) {
		s := newServingSite()
		layer := s.AddBlob(m1, "application/octet-stream", []byte("layer"))
		blobs := must(s.client.GetManifest(t.Context(), m1+":v1", nil)).Blobs
		read := func() { must(0, must(blobs.Open(t.Context(), layer)).Close()) }
		read()
		s.Fail(m1Host, fake.Status(http.StatusServiceUnavailable).Times(3))
		took := timed(func() {
			async.For(3, 3, func(i int) { time.Sleep(time.Duration(i) * time.Millisecond); read() })
		})
		g.Expect(took).To(BeNumerically(">=", 900*time.Millisecond))
	})
}

func TestACheckWaitsAtMostTwoSecondsForARateLimit(t *testing.T) {
	inBubble(t, "however many others wait", func(t *testing.T, g *WithT) {
		s, wait := newCrowdedSite(fake.Status(http.StatusTooManyRequests))
		defer wait()
		ctx, job := batch.Start(t.Context(), nil)
		defer job.End()
		took := timed(func() { must(s.client.GetManifest(ctx, m1+":v2", nil)) })
		g.Expect(took).To(And(BeNumerically(">=", time.Second), BeNumerically("<=", 2*time.Second+3*latency)))
	})
}

func TestARetryCountsAsWaitingAtEachMirrorThatItWillAsk(t *testing.T) {
	inBubble(t, "and not only at the first", func(t *testing.T, g *WithT) {
		s := newSite()
		s.Tag(m2+":v2", s.index)
		must(s.client.GetManifest(t.Context(), m2+":v1", nil))
		s.Fail(m1Host, fake.Unavailable(5*time.Second).Times(9))
		s.Fail(m2Host, fake.Unavailable(5*time.Second).Times(9))
		defer meanwhile(func() { async.For(9, 9, func(i int) { s.get(fmt.Sprint(source, ":", i), nil, 0) }) })()
		synctest.Wait()
		s.Fail(m2Host, fake.Status(http.StatusServiceUnavailable).Times(1))
		g.Expect(s.get(m2+":v2", nil, 0)).To(And(beFreshWithin(5*time.Second), HaveField("Took", BeNumerically(">=", 2500*time.Millisecond))))
	})
}

func TestARateLimitIsRememberedThroughALongWait(t *testing.T) {
	inBubble(t, "though nobody is served meanwhile", func(_ *testing.T, g *WithT) {
		s := newSiteThatRefuses(fake.Unavailable(3*time.Second), latency)
		defer meanwhile(func() {
			time.Sleep(time.Second)
			s.Fail(m1Host, fake.Status(http.StatusServiceUnavailable).Times(1))
		})()
		g.Expect(timed(func() { must(0, s.getManifest(":v2", time.Minute)) })).To(BeNumerically(">=", 4*time.Second))
	})
}

func TestALoneCallerUnderARateLimitKeepsUpWithAPlainClient(t *testing.T) {
	for name, newLimiter := range map[string]func() *testnet.Limiter{
		"five in each second, and Retry-After": func() *testnet.Limiter {
			return &testnet.Limiter{Limit: testnet.FixedWindow(5), Status: http.StatusTooManyRequests, RetryAfter: "1"}
		},
		"ten a second with no burst": func() *testnet.Limiter {
			return &testnet.Limiter{Limit: testnet.TokenBucket(10, 1), Status: http.StatusServiceUnavailable}
		},
	} {
		inBubble(t, name, func(t *testing.T, g *WithT) {
			s := newSite()
			s.AddImage(m1+":v2", fake.Image{})
			s.Delay(m1Host, latency)
			limited := func() http.RoundTripper {
				l := newLimiter()
				l.Next, l.Latency = s.Transport(), latency
				return l
			}
			client, plain := s.Client(registryclient.WithTransport(limited())), plainClient{Client: http.Client{Transport: limited()}}
			ourTime := timed(func() {
				for range 100 {
					must(client.GetManifest(t.Context(), m1+":v2", nil, metadata.Fresh()))
				}
			})
			plainTime := timed(func() {
				for range 100 {
					must(0, plain.lookUp(t.Context(), "v2", false))
				}
			})
			g.Expect(ourTime).To(BeNumerically("<", plainTime+plainTime/5))
		})
	}
}
