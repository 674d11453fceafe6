package registryclient_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
)

func TestStaleAnswers(t *testing.T) {
	// expired returns a site with one mirror, whose answer to the secret has just outlived the TTL.
	expired := func(t *testing.T) (*site, []byte) {
		s := newSite(onlyM1())
		secret := s.RequireLogin(m1Host)
		must(s.client.GetMetadata(t.Context(), tagged, secret))
		time.Sleep(ttl)
		return s, secret
	}
	beWhollyStale := And(HaveField("Manifest.Stale", true), HaveField("Index.Stale", true), HaveField("Manifest.Location.Registry", m1Host))

	for name, fault := range map[string]fake.Fault{
		"answers 503": fake.Status(503), "refuses connections": fake.Refuse(), "hangs": fake.Hang(), "rate-limits": fake.RateLimit(time.Minute),
	} {
		inBubble(t, "they are served for 12 hours while the mirror "+name, func(t *testing.T, g *WithT) {
			s, secret := expired(t)
			s.Fail(m1Host, fault)
			g.Expect(s.client.GetMetadata(t.Context(), tagged, secret)).To(beWhollyStale)
			g.Expect(timed(func() { g.Expect(s.client.GetMetadata(t.Context(), tagged, secret)).To(beWhollyStale) })).To(BeZero(), "the next caller does not wait")
			g.Expect(errorOf(s.client.GetMetadata(t.Context(), tagged, secret, metadata.Fresh()))).To(Satisfy(metadata.Retryable))
			g.Expect(errorOf(s.client.GetMetadata(t.Context(), tagged, nil))).To(Satisfy(metadata.Retryable), "another credential has none")

			time.Sleep(11*time.Hour + 50*time.Minute)
			g.Expect(reconcile(t.Context(), s.client, tagged, secret)).To(Succeed())
			time.Sleep(5 * time.Minute)
			g.Expect(errorOf(s.client.GetMetadata(t.Context(), tagged, secret))).To(Satisfy(metadata.Retryable))

			s.Heal(m1Host)
			time.Sleep(time.Minute)
			g.Expect(s.client.GetMetadata(t.Context(), tagged, secret)).To(HaveField("Manifest.Stale", false))
		})
	}
}

func TestRetriesThatOverlapEarnNoFurtherTry(t *testing.T) {
	inBubble(t, "so two mirrors with a Retry-After delay a stale answer by two of them", func(_ *testing.T, g *WithT) {
		s := newServingSite()
		must(0, s.getManifestOf(tagged, time.Minute))
		time.Sleep(ttl)
		s.Delay(m2Host, latency)
		s.Fail(m1Host, fake.RateLimit(3*time.Second))
		s.Fail(m2Host, fake.RateLimit(3*time.Second))
		g.Expect(timed(func() { g.Expect(s.getManifestOf(tagged, 10*time.Second)).To(Succeed()) })).To(BeNumerically("<", 7*time.Second))
	})
}
