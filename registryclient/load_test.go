package registryclient_test

import (
	"fmt"
	"math"
	"net/http"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
)

func TestSlots(t *testing.T) {
	// hang starts 190 look-ups that hang, and returns how many were sent.
	hang := func(f *fleet, tenant []byte, running *sync.WaitGroup) int {
		f.TakeRequests()
		running.Go(func() { async.For(190, 190, func(i int) { f.get(fmt.Sprint(stuck, ":v", i), tenant, 0) }) })
		time.Sleep(hedgeDelay / 2)
		return len(ofKind(fake.ManifestRequest, f.Requests()))
	}

	inBubble(t, "each credential gets half of what the others leave free", func(_ *testing.T, g *WithT) {
		f := newFleet(onlyM1())
		must(0, f.get(tagged, f.tenant(), 0).Err)
		f.Fail(stuck, fake.Hang().When(forKind(fake.ManifestRequest)))
		var running sync.WaitGroup
		defer running.Wait()
		for _, share := range []int{64, 32, 16, 8} {
			g.Expect(hang(f, f.tenant(), &running)).To(Equal(share))
		}
		g.Expect(f.get(tagged, f.tenant(), 0)).To(beFreshWithin(hedgeDelay))
	})

	inBubble(t, "a credential's layers get half of its share", func(t *testing.T, g *WithT) {
		s := newSite(onlyM1())
		blobs, blob := s.withBlob(t)
		s.Fail(m1, fake.Hang().When(forKind(fake.BlobRequest)))
		defer meanwhile(func() { async.For(100, 100, func(int) { _, _ = readBlob(t.Context(), blobs, blob) }) })()
		time.Sleep(hedgeDelay / 2)
		g.Expect(s.Requests()).To(HaveLen(32))
	})

	inBubble(t, "a cap of one works, with a layer open too", func(t *testing.T, g *WithT) {
		f := newFleet(registryclient.WithMaxRequestsPerHost(1))
		tenants := f.tenants(20)
		image := must(f.client.GetMetadata(t.Context(), tagged, tenants[0]))
		layer := must(image.Manifest.Blobs.Open(t.Context(), image.Manifest.Layers[0]))
		defer layer.Close()
		f.TakeRequests()
		calls, took := f.pass(tenants, 0)
		g.Expect(calls).To(HaveEach(HaveField("Host()", m1Host)))
		g.Expect(took).To(Equal(time.Duration(len(f.Requests()))*latency), "one at a time")
	})

	inBubble(t, "the largest cap works", func(_ *testing.T, g *WithT) {
		g.Expect(newFleet(registryclient.WithMaxRequestsPerHost(math.MaxInt)).get(tagged, nil, time.Minute).Err).To(Succeed())
	})

	inBubble(t, "190 images at once take 572 requests", func(t *testing.T, g *WithT) {
		f := newFleet()
		names := make([]string, 190)
		for i := range names {
			names[i] = fmt.Sprint(source, ":c", i)
			f.AddIndex(fmt.Sprint(m1, ":c", i), multiArch(names[i])...)
		}
		g.Expect(f.lookUpAtOnce(t, names, f.tenant())).To(HaveEach(Succeed()))
		g.Expect(f.Requests()).To(HaveLen(572))
	})
}

func TestBackoff(t *testing.T) {
	inBubble(t, "a 503 with Retry-After: 60 costs one request, and later calls with that credential respect it", func(_ *testing.T, g *WithT) {
		f := newFleet()
		tenant := f.tenant()
		f.Fail(m1Host, fake.Unavailable(time.Minute).Times(1))
		for _, left := range []time.Duration{time.Minute, 30 * time.Second} {
			g.Expect(f.get(m1+":v1", tenant, 0).Err).To(And(MatchError(metadata.ErrUnavailable), HaveField("RetryAfter", left)))
			g.Expect(f.Requests()).To(HaveLen(1))
			time.Sleep(30 * time.Second)
		}
		g.Expect(f.get(m1+":v1", tenant, 0).Err).To(Succeed())
	})

	inBubble(t, "a blob store's Retry-After does not hold up its registry", func(t *testing.T, g *WithT) {
		f := newFleet(onlyM1())
		f.RedirectBlobs(m1Host, "store.example")
		f.Fail("store.example", fake.Unavailable(time.Minute))
		g.Expect(f.get(tagged, nil, 0).Err).To(HaveField("RetryAfter", time.Minute))
		g.Expect(f.servedBy(t, tagged, nil, metadata.Fresh())).To(Equal(m1Host))
	})

	inBubble(t, "a 429 halves a credential's concurrency once for all that were in flight, and successes restore it", func(t *testing.T, g *WithT) {
		f := newFleet(onlyM1(), registryclient.WithTries(1), registryclient.WithTTL(0))
		names := f.addImages(64)
		burst := func() (first int) {
			f.TakeRequests()
			defer meanwhile(func() { f.lookUpAtOnce(t, names, nil) })()
			time.Sleep(latency / 2)
			return len(f.Requests())
		}
		burst()
		f.Fail(m1Host, fake.RateLimit(0).Times(64))
		g.Expect([]int{burst(), burst()}).To(Equal([]int{64, 32}))
		g.Expect(burst()).To(BeNumerically(">", 32))
	})

	for name, fault := range map[string]fake.Fault{"with": fake.RateLimit(5 * time.Second), "without": fake.RateLimit(0)} {
		inBubble(t, "a call ends within 90 s if its repository answers 429 for ever, "+name+" Retry-After, while others succeed", func(_ *testing.T, g *WithT) {
			f := newFleet(onlyM1(), registryclient.WithTTL(0))
			tenant := f.tenant()
			f.Fail(stuck, fault)
			defer meanwhile(func() { every(100*time.Millisecond, 2*time.Minute, func() { f.get(tagged, tenant, 0) }) })()
			g.Expect(f.get(stuck+":v1", tenant, 0)).To(And(HaveField("Err", MatchError(metadata.ErrRateLimited)), HaveField("Took", BeNumerically("<", 90*time.Second))))
		})
	}

	inBubble(t, "a caller who has time gets its retries in a fetch that a hasty one began", func(_ *testing.T, g *WithT) {
		f := newFleet(onlyM1())
		f.Fail(m1Host, fake.Status(http.StatusServiceUnavailable).Times(2))
		defer meanwhile(func() { f.get(tagged, nil, 2*latency) })()
		time.Sleep(time.Millisecond)
		g.Expect(f.get(tagged, nil, 0).Err).To(Succeed())
	})
}
