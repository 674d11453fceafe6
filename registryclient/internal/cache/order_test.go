package cache_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
)

func TestStickyLocation(t *testing.T) {
	for phase := range 2 {
		inBubble(t, fmt.Sprintf("a mirror that fails every other request, from request %d, moves it once at most", phase), func(t *testing.T, g *WithT) {
			s, requests := newSite(m1, m2), phase
			s.Fail(m1Host, fake.Status(503).When(func(fake.Request) bool { requests++; return requests%2 == 0 }))
			var pins, hosts []string
			for range 20 {
				m := must(s.client.GetManifest(t.Context(), tagged, nil))
				pins, hosts = append(pins, m.Ref.String()), append(hosts, m.Location.Registry)
				time.Sleep(ttl)
			}
			g.Expect(pins).To(HaveEach(source + "@" + string(s.index)))
			g.Expect(slices.Compact(hosts)).To(Equal([]string{m1Host, m2Host}[phase:]))
		})
	}

	inBubble(t, "the source never sticks", func(t *testing.T, g *WithT) {
		s := newSite(m1)
		s.Copy(m1, source)
		s.Fail(m1Host, fake.Status(503))
		g.Expect(s.servedBy(t, tagged, nil, metadata.ForPlatform(ocispec.Platform{OS: "linux", Architecture: "arm64"}))).To(Equal(sourceHost))
		s.Heal(m1Host)
		g.Expect(s.servedBy(t, tagged, nil, metadata.ForPlatform(ocispec.Platform{OS: "linux", Architecture: "s390x"}))).To(Equal(m1Host), "not even for the rest of its image")
		time.Sleep(ttl)
		g.Expect(s.servedBy(t, tagged, nil, metadata.ForPlatform(ocispec.Platform{OS: "linux", Architecture: "arm64"}))).To(Equal(m1Host))
	})
}
