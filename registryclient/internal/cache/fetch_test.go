package cache_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
)

// errHook is a context that calls a function whenever it is asked for its error.
type errHook struct {
	context.Context
	hook func()
}

func (c errHook) Err() error {
	c.hook()
	return c.Context.Err()
}

func TestSharedFetches(t *testing.T) {
	for _, kind := range []fake.RequestKind{fake.ManifestRequest, fake.TokenRequest, fake.BlobRequest} {
		inBubble(t, "the first caller's cancellation during a "+string(kind)+" request does not fail the second", func(t *testing.T, g *WithT) {
			s := newSite(m1, m2)
			secret := s.RequireLogin(m1Host)
			s.Fail(m1Host, fake.Hang().When(func(r fake.Request) bool { return r.Kind == kind }))
			ctx, cancel := context.WithCancel(t.Context())
			first, second := make(chan error, 1), make(chan error, 1)
			go func() { first <- errorOf(s.client.ImageMetadata(ctx, tagged, secret)) }()
			synctest.Wait()
			go func() { second <- errorOf(s.client.ImageMetadata(t.Context(), tagged, secret)) }()
			synctest.Wait()

			cancel()
			g.Expect(<-first).To(MatchError(context.Canceled))
			s.Heal(m1Host)
			g.Expect(<-second).To(Succeed())
			g.Expect(s.Requests()).To(HaveLen(5))
		})
	}

	inBubble(t, "a caller who misses the cache just before another's fetch ends sends nothing", func(t *testing.T, g *WithT) {
		for pauseAt := range 3 {
			s := newSite(m1, m2)
			asked := 0
			// A caller's context is checked as the call begins, and then before it joins each fetch:
			// for the index, the manifest and the config.
			ctx := errHook{t.Context(), func() {
				if asked++; asked == pauseAt+2 {
					must(s.client.ImageMetadata(t.Context(), tagged, nil))
				}
			}}
			g.Expect(s.client.ImageMetadata(ctx, tagged, nil)).NotTo(BeNil())
			g.Expect(asked).To(Equal(pauseAt + 2))
			g.Expect(s.Requests()).To(HaveLen(3))
		}
	})

	inBubble(t, "each caller keeps its own deadline", func(t *testing.T, g *WithT) {
		s := newSite(m1, m2)
		s.Delay(m1Host, 500*time.Millisecond)
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		patient := make(chan error, 1)
		time.AfterFunc(time.Millisecond, func() { patient <- errorOf(s.client.GetManifest(t.Context(), tagged, nil)) })
		g.Expect(timed(func() {
			g.Expect(errorOf(s.client.GetManifest(ctx, tagged, nil))).To(MatchError(context.DeadlineExceeded))
		})).To(Equal(100 * time.Millisecond))
		g.Expect(<-patient).To(Succeed())
		g.Expect(s.Requests()).To(HaveLen(1))
	})

	inBubble(t, "failures are not cached", func(t *testing.T, g *WithT) {
		s := newSite(m1, m2)
		g.Expect(errorOf(s.servedBy(t, source+":v2", nil))).To(MatchError(metadata.ErrNotFound))
		s.AddImage(m2+":v2", fake.Image{})
		g.Expect(s.servedBy(t, source+":v2", nil)).To(Equal(m2Host))
	})
}
