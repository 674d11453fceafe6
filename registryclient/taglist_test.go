package registryclient_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
)

func TestListingTags(t *testing.T) {
	inBubble(t, "all the pages come from the first place that has the repository, once for a herd", func(t *testing.T, g *WithT) {
		s, want := newSite(), []string{}
		s.Delete(m1)
		for i := range 250 {
			want = append(want, fmt.Sprintf("t%03d", i))
			s.Tag(m2+":"+want[i], s.index)
		}
		s.Delay(m2Host, time.Millisecond)
		var herd sync.WaitGroup
		for range 20 {
			herd.Go(func() {
				g.Expect(metadata.Tags(t.Context(), s.client, source, nil)).To(Equal(append(want[:250:250], "v1")))
			})
		}
		herd.Wait()
		g.Expect(summaryOf(s.Requests())).To(Equal([]string{"GET tags 404", "GET tags 200", "GET tags 200", "GET tags 200"}))
	})

	inBubble(t, "the list is cached for the TTL, is the caller's to change, and goes stale in an outage", func(t *testing.T, g *WithT) {
		s := newSite(onlyM1())
		must(s.client.Tags(t.Context(), source, nil))[0] = "changed"
		s.Tag(m1+":v2", s.index)
		g.Expect(s.client.Tags(t.Context(), source, nil)).To(Equal([]string{"v1"}))
		g.Expect(s.client.Tags(t.Context(), source, nil, metadata.Fresh())).To(HaveLen(2))
		s.Tag(m1+":v3", s.index)
		time.Sleep(ttl)
		g.Expect(s.client.Tags(t.Context(), source, nil)).To(HaveLen(3))

		s.Fail(m1Host, fake.Status(503))
		time.Sleep(ttl)
		g.Expect(s.client.Tags(t.Context(), source, nil)).To(HaveLen(3))
		g.Expect(errorOf(s.client.Tags(t.Context(), source, nil, metadata.Fresh()))).To(MatchError(metadata.ErrUnavailable))
		s.Heal(m1Host)
		s.Delete(m1)
		g.Expect(errorOf(s.client.Tags(t.Context(), source, nil))).To(MatchError(metadata.ErrNotFound))
		s.Fail(m1Host, fake.Status(503))
		g.Expect(errorOf(s.client.Tags(t.Context(), source, nil))).To(MatchError(metadata.ErrUnavailable), "a list that is gone does not come back")
	})

	inBubble(t, "nobody gets a list that the registry would refuse them", func(t *testing.T, g *WithT) {
		s := newSite(onlyM1())
		secret := s.RequireLogin(m1Host)
		g.Expect(s.client.Tags(t.Context(), source, secret)).To(HaveLen(1))
		g.Expect(errorOf(s.client.Tags(t.Context(), source, nil))).To(MatchError(metadata.ErrUnauthorized))
		s.RevokeLogin(secret)
		g.Expect(errorOf(s.servedBy(t, tagged, secret))).To(MatchError(metadata.ErrUnauthorized))
		g.Expect(errorOf(s.client.Tags(t.Context(), source, secret))).To(MatchError(metadata.ErrUnauthorized))
	})

	inBubble(t, "a list that hangs is hedged, and does not hold up the repository's images", func(t *testing.T, g *WithT) {
		s := newSite()
		s.Fail(m1, fake.Hang().When(func(r fake.Request) bool { return r.Kind == fake.TagsRequest }))
		g.Expect(timed(func() { must(s.client.Tags(t.Context(), source, nil)) })).To(Equal(time.Second))
		g.Expect(s.client.GetMetadata(t.Context(), tagged, nil)).To(HaveField("Manifest.Location.Registry", m1Host))
		g.Expect(hostsOf(ofKind(fake.BlobRequest, s.Requests()))).To(HaveEach(m1Host))
	})

	inBubble(t, "a digest-only mirror is not asked, and the error says so", func(t *testing.T, g *WithT) {
		rules := must(mirror.New(mirror.Rule{Source: source, Mirrors: []mirror.Mirror{{Location: m1, Mode: mirror.DigestsOnly}}}))
		s := newSite(registryclient.WithMirrors(rules))
		g.Expect(errorOf(s.client.Tags(t.Context(), source, nil))).To(HaveField("DigestOnlyRule", source))
		g.Expect(s.client.ForMirrors(rules.WithTags()).Tags(t.Context(), source, nil)).To(HaveLen(1))
	})

	inBubble(t, "only a repository can be listed, and only by a provider that can", func(t *testing.T, g *WithT) {
		s := newSite()
		for _, name := range []string{tagged, source + ":latest", source + "@" + string(s.index), "NOT VALID"} {
			g.Expect(errorOf(s.client.Tags(t.Context(), name, nil))).To(MatchError(metadata.ErrInvalidReference), name)
		}
		g.Expect(errorOf(metadata.Tags(t.Context(), &fake.Provider{}, source, nil))).To(MatchError(errors.ErrUnsupported))
		g.Expect(metadata.Tags(t.Context(), &fake.Provider{Base: s.client}, source, nil)).To(HaveLen(1))
	})
}
