package registryclient_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/testnet"
	"github.com/releasemeta/releasemeta/registryclient"
)

// These tests are of many requests under one deadline, whose waits could add up to more than it allows.

// newSiteWithTags has the tags 0 to n-1 at the first mirror.
func newSiteWithTags(n int) *site {
	s := newSite()
	for i := range n {
		s.Tag(fmt.Sprint(m1, ":", i), s.index)
	}
	s.Delay(m1Host, latency)
	return s
}

// failOnce fails the first request for one in five of those tags.
func (s *site) failOnce(n, status int) {
	failing := map[string]bool{}
	for i := 0; i < n; i += 5 {
		failing[fmt.Sprint(i)] = true
	}
	s.Fail(m1Host, fake.Status(status).When(func(r fake.Request) bool {
		defer delete(failing, r.Name)
		return failing[r.Name]
	}))
}

// readTags reads those tags under one deadline, and returns the errors.
func (s *site) readTags(repository string, n, workers int, deadline time.Duration) []error {
	ctx, cancel := context.WithTimeout(context.Background(), deadline)
	defer cancel()
	errs := make([]error, n)
	async.For(n, workers, func(i int) { errs[i] = errorOf(s.client.GetManifest(ctx, fmt.Sprint(repository, ":", i), nil)) })
	return errs
}

func TestTheWaitsUnderOneDeadlineAreLimited(t *testing.T) {
	for name, test := range map[string]struct {
		status     int
		repository string
	}{
		"a 429":                            {http.StatusTooManyRequests, m1},
		"a 503":                            {http.StatusServiceUnavailable, m1},
		"a 502, and the next mirror hangs": {http.StatusBadGateway, source},
	} {
		inBubble(t, "when one request in five gets "+name, func(_ *testing.T, g *WithT) {
			const tags = 800 // With the ordinary backoff they take about 3 s.
			s := newSiteWithTags(tags)
			s.failOnce(tags, test.status)
			s.Fail(m2Host, fake.Hang())
			g.Expect(errors.Join(s.readTags(test.repository, tags, 16, 7*time.Second)...)).To(Succeed())
		})
	}

	inBubble(t, "also if a few images are always refused", func(_ *testing.T, g *WithT) {
		const tags = 800
		s := newSiteWithTags(tags)
		s.failOnce(tags, http.StatusTooManyRequests)
		s.Fail(m1Host, fake.Status(http.StatusTooManyRequests).When(func(r fake.Request) bool { return strings.HasSuffix(r.Name, "01") }))
		failures := slices.DeleteFunc(s.readTags(m1, tags, 16, 9*time.Second), func(err error) bool { return err == nil })
		g.Expect(failures).To(HaveLen(7), "101 to 701")
	})

	inBubble(t, "also for a caller who joins a more patient one's request each time", func(_ *testing.T, g *WithT) {
		const tags = 100 // With the ordinary backoff they take about 6 s.
		s := newSiteWithTags(tags)
		s.failOnce(tags, http.StatusBadGateway)
		s.Fail(sourceHost, fake.Hang())
		ctx, cancel := context.WithTimeout(context.Background(), 16*time.Second)
		defer cancel()
		for i := range tags {
			ref := fmt.Sprint(source, ":", i)
			wait := meanwhile(func() { g.Expect(s.getManifestOf(ref, time.Hour)).To(Succeed()) })
			time.Sleep(time.Millisecond)
			g.Expect(errorOf(s.client.GetManifest(ctx, ref, nil))).To(Succeed())
			wait()
		}
	})

	inBubble(t, "unless hurrying does not help, as under a real rate limit", func(_ *testing.T, g *WithT) {
		const tags, perSecond = 800, 20
		s := newSiteWithTags(tags)
		limiter := &testnet.Limiter{Next: s.Transport(), Limit: testnet.TokenBucket(perSecond, 10), Status: http.StatusTooManyRequests, Latency: latency}
		s.client = s.Client(registryclient.WithTransport(limiter))
		s.readTags(m1, tags, 16, tags/perSecond*time.Second*3/2)
		g.Expect(limiter.Refused.Load()).To(BeNumerically("<", tags/2))
	})
}

func TestABulkCallDoesNotStarveAnotherAtAHealthyRegistry(t *testing.T) {
	inBubble(t, "though it has been queued for over half of its time", func(_ *testing.T, g *WithT) {
		const tags = 3000
		s := newSiteWithTags(tags)
		s.Delay(m1Host, 500*time.Millisecond)
		defer meanwhile(func() { s.readTags(m1, tags, 150, 30*time.Second) })()
		time.Sleep(16 * time.Second)
		took := timed(func() { g.Expect(s.getManifest(":v1", time.Hour)).To(Succeed()) })
		g.Expect(took).To(BeNumerically("<=", 2*time.Second))
	})
}
