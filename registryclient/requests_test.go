package registryclient_test

import (
	"context"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
)

// reconcile makes the three calls that a hosted control plane makes.
func reconcile(ctx context.Context, p metadata.ImageMetadataProvider, imageRef string, pullSecret []byte) error {
	pinned, err := registryclient.GetCorrectArchImage(ctx, "cvo", imageRef, pullSecret, p)
	if err != nil {
		return err
	}
	if _, _, err := p.GetDigest(ctx, pinned, pullSecret); err != nil {
		return err
	}
	return errorOf(p.ImageMetadata(ctx, pinned, pullSecret))
}

func TestRequestCounts(t *testing.T) {
	cold := []string{"GET manifest 401", "GET token 200", "GET manifest 200", "GET manifest 200", "GET blob 200"}

	inBubble(t, "a cold reconcile costs 5, all to the mirror, and a second one none", func(t *testing.T, g *WithT) {
		s := newSite()
		secret := s.RequireLogin(m1Host)
		g.Expect(reconcile(t.Context(), s.client, tagged, secret)).To(Succeed())
		g.Expect(hostsOf(s.Requests())).To(HaveEach(m1Host))
		g.Expect(summaryOf(s.TakeRequests())).To(Equal(cold))

		g.Expect(reconcile(t.Context(), s.client, tagged, secret)).To(Succeed())
		g.Expect(s.client.ImageMetadata(t.Context(), tagged, secret)).NotTo(BeNil())
		g.Expect(s.Requests()).To(BeEmpty())
	})

	for name, delay := range map[string]time.Duration{"an instant": 0, "a distant": 20 * time.Millisecond} {
		inBubble(t, "200 cold callers of "+name+" mirror cost 5", func(t *testing.T, g *WithT) {
			s := newSite()
			secret := s.RequireLogin(m1Host)
			s.Delay(m1Host, delay)
			errs := make([]error, 200)
			var callers sync.WaitGroup
			for i := range errs {
				callers.Go(func() { errs[i] = reconcile(t.Context(), s.client, tagged, secret) })
			}
			callers.Wait()
			g.Expect(errs).To(HaveEach(Succeed()))
			g.Expect(summaryOf(s.Requests())).To(Equal(cold))
		})
	}

	inBubble(t, "later look-ups reuse what they can", func(t *testing.T, g *WithT) {
		s := newSite(registryclient.WithTTL(time.Minute))
		secret, secondTenant := s.RequireLogin(m1Host), s.RequireLogin(m1Host)
		s.AddIndex(m1+":v2", multiArch("2")...)
		s.AddIndex(m1Host+"/other:v1", multiArch("3")...)
		cost := func(imageRef string, pullSecret []byte) []string {
			g.Expect(reconcile(t.Context(), s.client, imageRef, pullSecret)).To(Succeed())
			return summaryOf(s.TakeRequests())
		}
		cost(tagged, secret)

		g.Expect(cost(source+":v2", secret)).To(Equal(cold[2:]), "another tag")
		g.Expect(cost(m1Host+"/other:v1", secret)).To(Equal(cold[1:]), "another repository")
		g.Expect(cost(tagged, secondTenant)).To(Equal(cold[1:3]), "a second tenant")
		time.Sleep(time.Minute)
		g.Expect(cost(tagged, secret)).To(Equal([]string{"HEAD manifest 200"}), "after the TTL")
		time.Sleep(time.Hour)
		g.Expect(cost(tagged, secret)).To(Equal([]string{"GET token 200", "HEAD manifest 200"}), "after the token's life")
	})

	inBubble(t, "a Basic registry is challenged once", func(t *testing.T, g *WithT) {
		s := newSite()
		g.Expect(reconcile(t.Context(), s.client, tagged, s.RequireBasicLogin(m1Host))).To(Succeed())
		g.Expect(summaryOf(s.Requests())).To(Equal([]string{"GET manifest 401", "GET manifest 200", "GET manifest 200", "GET blob 200"}))
	})

	inBubble(t, "GetOverride keeps the tag, and asks nothing when no rule matches", func(t *testing.T, g *WithT) {
		s := newSite()
		g.Expect(s.client.GetOverride(t.Context(), "other.example/app:v1", nil)).To(HaveField("String()", "other.example/app:v1"))
		g.Expect(s.Requests()).To(BeEmpty())

		s.Fail(m1Host, fake.Status(404))
		g.Expect(s.client.GetOverride(t.Context(), tagged, nil)).To(HaveField("String()", m2+":v1"))
		both := ":gone@" + string(s.index)
		g.Expect(s.client.GetOverride(t.Context(), source+both, nil)).To(HaveField("String()", m2+both))
	})
}
