package cache_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
)

func TestCacheAbsence(t *testing.T) {
	inBubble(t, "only calls that ask for it, with that pull secret, are given a cached absence", func(t *testing.T, g *WithT) {
		s, absent := newSite(m1, m2), source+":v2"
		g.Expect(errorOf(s.servedBy(t, absent, nil, metadata.CacheAbsence()))).To(MatchError(metadata.ErrNotFound))
		s.Tag(m1+":v2", s.index)
		g.Expect(errorOf(s.servedBy(t, absent, nil, metadata.CacheAbsence()))).To(MatchError(metadata.ErrNotFound))
		g.Expect(s.servedBy(t, absent, s.RequireLogin("other.example"), metadata.CacheAbsence())).To(Equal(m1Host))
		g.Expect(s.servedBy(t, absent, nil)).To(Equal(m1Host))
		g.Expect(s.servedBy(t, absent, nil, metadata.CacheAbsence())).To(Equal(m1Host), "once it has been seen")
	})

	inBubble(t, "an outage is no absence", func(t *testing.T, g *WithT) {
		s := newSite(m1)
		s.Fail(m1, fake.Status(500))
		g.Expect(errorOf(s.servedBy(t, tagged, nil, metadata.CacheAbsence()))).To(MatchError(metadata.ErrUnavailable))
		s.Heal(m1)
		g.Expect(s.servedBy(t, tagged, nil, metadata.CacheAbsence())).To(Equal(m1Host))
	})
}
