package registryclient_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
)

func TestAMirrorThatLags(t *testing.T) {
	// lagging moves the tag at the first mirror alone, and returns what reads it for some tenants.
	lagging := func(t *testing.T) (f *fleet, newest digest.Digest, pins func() []digest.Digest) {
		f = newFleet()
		tenants := f.tenants(5)
		return f, f.AddIndex(m1+":v1", multiArch("2")...), func() (digests []digest.Digest) {
			for _, tenant := range tenants {
				digests = append(digests, must(metadata.Pin(t.Context(), f.client, tagged, tenant)).Digest)
			}
			return digests
		}
	}

	inBubble(t, "gets no tag because the first once takes 1.2 s over another tenant's repository", func(t *testing.T, g *WithT) {
		f, newest, pins := lagging(t)
		pins()
		time.Sleep(ttl)
		f.Fail(stuck, fake.Hang())
		time.AfterFunc(1200*time.Millisecond, func() { f.Heal(stuck) })
		defer meanwhile(func() { f.get(stuck+":v1", f.tenant(), 0) })()
		time.Sleep(1100 * time.Millisecond)
		for range 3 {
			g.Expect(pins()).To(HaveEach(newest))
			time.Sleep(ttl)
		}
	})

	inBubble(t, "may serve a caller whose deadline is too short for the first, but no other tenant on its account", func(t *testing.T, g *WithT) {
		f, newest, _ := lagging(t)
		tenant := f.tenant()
		f.Delay(m1Host, 800*time.Millisecond)
		for range 4 {
			f.get(tagged, tenant, 500*time.Millisecond)
			synctest.Wait()
		}
		g.Expect(f.get(tagged, tenant, 500*time.Millisecond).Host()).To(Equal(m2Host))
		g.Expect(metadata.Pin(t.Context(), f.client, tagged, f.tenant())).To(HaveField("Digest", newest))
		time.Sleep(ttl)
		g.Expect(metadata.Pin(t.Context(), f.client, tagged, tenant)).To(HaveField("Digest", newest), "nor the same one after the TTL")
	})

	for name, fault := range map[string]fake.Fault{"hangs": fake.Hang(), "refuses connections": fake.Refuse(), "answers 503": fake.Status(503)} {
		inBubble(t, "has lost the tag again seven minutes after the first no longer "+name, func(t *testing.T, g *WithT) {
			f, newest, pins := lagging(t)
			eachMinute := func(minutes int) {
				for range minutes {
					pins()
					time.Sleep(time.Minute)
				}
			}
			pins()
			f.Fail(m1Host, fault)
			eachMinute(6)
			g.Expect(pins()).To(HaveEach(f.index))
			f.Heal(m1Host)
			eachMinute(7)
			g.Expect(pins()).To(HaveEach(newest))
		})
	}
}

func TestALocationAtTheSecondMirror(t *testing.T) {
	for name, imageRef := range map[string]func(*fleet) string{
		"tag":    func(*fleet) string { return tagged },
		"digest": func(f *fleet) string { return source + "@" + string(f.index) },
	} {
		moved := func(g *WithT) (f *fleet, tenant []byte) {
			f = newFleet()
			tenant = f.tenant()
			f.Fail(m1Host, fake.Status(503))
			g.Expect(f.get(imageRef(f), tenant, 0).Host()).To(Equal(m2Host))
			f.Heal(m1Host)
			time.Sleep(ttl)
			return f, tenant
		}

		inBubble(t, "stays there for a "+name+" while that mirror agrees", func(_ *testing.T, g *WithT) {
			f, tenant := moved(g)
			g.Expect(f.get(imageRef(f), tenant, 0)).To(And(beFreshWithin(hedgeDelay), HaveField("Host()", m2Host)))
		})

		inBubble(t, "moves back for a "+name+" after one hedge delay when that mirror hangs", func(_ *testing.T, g *WithT) {
			f, tenant := moved(g)
			f.Fail(m2Host, fake.Hang())
			g.Expect(f.get(imageRef(f), tenant, 0)).To(And(beFreshWithin(hedgeDelay+hedgeDelay/2), HaveField("Host()", m1Host)))
		})
	}
}

func TestALateAnswerDoesNotReplaceANewerOne(t *testing.T) {
	inBubble(t, "when it is a tag list whose last page was asked for again", func(t *testing.T, g *WithT) {
		s, pages := newSite(), 0
		for i := range 150 {
			s.Tag(fmt.Sprint(m1, ":t", i), s.index)
		}
		s.Fail(m1Host, fake.RateLimit(5*time.Second).Times(1).When(func(r fake.Request) bool {
			if r.Kind == fake.TagsRequest {
				pages++
			}
			return pages == 2
		}))
		wait := meanwhile(func() { must(s.client.Tags(t.Context(), m1, nil)) })
		time.Sleep(time.Second)
		s.Tag(m1+":a", s.index)
		g.Expect(s.client.Tags(t.Context(), m1, nil, metadata.Fresh())).To(ContainElement("a"))
		wait()
		g.Expect(s.client.Tags(t.Context(), m1, nil)).To(ContainElement("a"))
	})

	inBubble(t, "but a tag list that was read on a later try is the newer one", func(t *testing.T, g *WithT) {
		s := newServingSite()
		s.Fail(m1Host, fake.RateLimit(2*time.Second).Times(1))
		wait := meanwhile(func() { must(s.client.Tags(t.Context(), m1, nil)) })
		time.Sleep(latency / 2)
		must(s.client.Tags(t.Context(), m1, nil, metadata.Fresh()))
		s.Tag(m1+":new", s.index)
		wait()
		g.Expect(s.client.Tags(t.Context(), m1, nil)).To(ContainElement("new"))
	})

	inBubble(t, "when the tag has moved in between", func(t *testing.T, g *WithT) {
		s, first := newSite(), make(chan struct{}, 1)
		first <- struct{}{}
		s.client = editing(s.Registry, func(req *http.Request, _ *http.Response) {
			if !strings.HasSuffix(req.URL.Path, "/v1") {
				return
			}
			select {
			case <-first:
				time.Sleep(5 * time.Second)
			default:
			}
		}, onlyM1())
		late := meanwhile(func() { must(s.servedBy(t, tagged, nil)) })
		synctest.Wait()
		moved := s.AddIndex(m1+":v1", multiArch("2")...)
		g.Expect(metadata.Pin(t.Context(), s.client, tagged, nil, metadata.Fresh())).To(HaveField("Digest", moved))
		late()
		g.Expect(metadata.Pin(t.Context(), s.client, tagged, nil)).To(HaveField("Digest", moved))
	})
}

func TestGetOverrideForAPlatform(t *testing.T) {
	inBubble(t, "gives the place that has the index, and not the one that has the platform's manifest", func(t *testing.T, g *WithT) {
		s := newSite(registryclient.WithTries(1))
		s.Delete(m2 + ":v1")
		s.Fail(m1Host, fake.Status(404).When(func(r fake.Request) bool { return r.Name != "v1" }))
		g.Expect(s.servedBy(t, tagged, nil, forPlatform("arm64"))).To(Equal(m2Host))
		g.Expect(s.client.GetOverride(t.Context(), tagged, nil, forPlatform("arm64"))).To(HaveField("String()", m1+":v1"))
	})
}
