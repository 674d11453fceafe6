package cache_test

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
)

func TestWhenAStaleAnswerIsServed(t *testing.T) {
	// expired returns a site with one mirror, whose answer to the secret has just outlived the TTL.
	expired := func(t *testing.T) (*site, []byte) {
		s := newSite(m1)
		secret := s.RequireLogin(m1Host)
		must(s.client.GetMetadata(t.Context(), tagged, secret))
		time.Sleep(ttl)
		return s, secret
	}
	beWhollyStale := And(HaveField("Manifest.Stale", true), HaveField("Index.Stale", true), HaveField("Manifest.Location.Registry", m1Host))

	inBubble(t, "one is served to a caller whose deadline comes before the timeout", func(t *testing.T, g *WithT) {
		s, secret := expired(t)
		s.Fail(m1Host, fake.Hang())
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		g.Expect(s.client.GetMetadata(ctx, tagged, secret)).To(beWhollyStale)
	})

	inBubble(t, "none is served because a deadline is too short for a healthy mirror", func(t *testing.T, g *WithT) {
		s, secret := expired(t)
		s.Delay(m1Host, 50*time.Millisecond)
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		g.Expect(errorOf(s.client.GetMetadata(ctx, tagged, secret))).To(MatchError(context.DeadlineExceeded))
	})

	inBubble(t, "none is served after one passing failure, or while another place answers", func(t *testing.T, g *WithT) {
		s, secret := expired(t)
		s.Fail(m1Host, fake.Status(503).Times(1))
		g.Expect(s.client.GetManifest(t.Context(), tagged, secret)).To(HaveField("Stale", false))
		time.Sleep(ttl)
		s.Copy(m1, source)
		s.Fail(m1Host, fake.Status(503))
		g.Expect(s.client.GetManifest(t.Context(), tagged, secret)).To(And(HaveField("Stale", false), HaveField("Location.Registry", sourceHost)))
	})

	inBubble(t, "a refusal by the token service, or of a blob, erases it too", func(t *testing.T, g *WithT) {
		s, secret := expired(t)
		s.RevokeLogin(secret)
		s.Fail(m1Host, fake.Status(503).When(func(r fake.Request) bool { return r.Kind != fake.TokenRequest }))
		g.Expect(errorOf(s.client.GetManifest(t.Context(), tagged, secret))).To(MatchError(metadata.ErrUnauthorized))

		s, secret = expired(t)
		image := must(s.client.GetMetadata(t.Context(), tagged, secret))
		s.RevokeLogin(secret)
		g.Expect(image.Manifest.Blobs.Stat(t.Context(), image.Manifest.Config)).To(MatchError(metadata.ErrUnauthorized))
		s.Fail(m1Host, fake.Status(503))
		g.Expect(errorOf(s.client.GetManifest(t.Context(), tagged, secret))).To(MatchError(metadata.ErrUnavailable))
	})

	for name, test := range map[string]struct {
		fault  fake.Fault
		class  error
		erases bool
	}{
		"a refusal":       {fake.Status(403), metadata.ErrUnauthorized, true},
		"a 404":           {fake.Status(404).When(func(r fake.Request) bool { return r.Kind == fake.ManifestRequest }), metadata.ErrNotFound, true},
		"a TLS error":     {fake.UnknownCA(), metadata.ErrTLS, false},
		"a content error": {fake.Status(400), metadata.ErrInvalidContent, false},
	} {
		inBubble(t, "none is served for "+name, func(t *testing.T, g *WithT) {
			s, secret := expired(t)
			s.Fail(m1Host, test.fault)
			g.Expect(errorOf(s.client.GetMetadata(t.Context(), tagged, secret))).To(MatchError(test.class))
			s.Heal(m1Host)
			s.Fail(m1Host, fake.Status(503))
			_, err := s.client.GetMetadata(t.Context(), tagged, secret)
			g.Expect(err != nil).To(Equal(test.erases), "whether the answer is gone in a later outage")
		})
	}
}
