package registryclient_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
)

// TestWhereOneTenantCanAffectAnother keeps the numbers in docs/limits.md true.
func TestWhereOneTenantCanAffectAnother(t *testing.T) {
	for hanging, wait := range map[int]time.Duration{7: 0, 8: timeout - hedgeDelay} {
		inBubble(t, fmt.Sprintf("%d tenants with 64 hanging calls each hold another up for %v", hanging, wait), func(_ *testing.T, g *WithT) {
			f := newFleet(onlyM1())
			f.Fail(stuck, fake.Hang().When(forKind(fake.ManifestRequest)))
			var calls sync.WaitGroup
			for _, tenant := range f.tenants(hanging) {
				for i := range 64 {
					calls.Go(func() { f.get(fmt.Sprint(stuck, ":", i), tenant, timeout) })
				}
				time.Sleep(hedgeDelay / 8)
			}
			g.Expect(f.get(m1+":v1", f.tenant(), 0)).To(And(HaveField("Fresh()", true), HaveField("Took", BeNumerically("~", wait, hedgeDelay))))
			calls.Wait()
		})
	}

	inBubble(t, "where /v2/ hangs, one hanging tenant keeps another out for the cooldown", func(_ *testing.T, g *WithT) {
		f := newFleet(onlyM1())
		f.Fail(stuck, fake.Hang())
		f.Fail(m1Host, fake.Hang().When(forKind("")))
		g.Expect(f.get(stuck+":v1", nil, 0).Err).To(MatchError(metadata.ErrUnavailable))
		g.Expect(f.get(m1+":v1", f.tenant(), 0).Err).To(MatchError(metadata.ErrUnavailable))
		time.Sleep(cooldown)
		g.Expect(f.get(m1+":v1", f.tenant(), 0)).To(beFreshWithin(hedgeDelay))
	})

	inBubble(t, "a tenant whose answers are slow delays another's hedge by up to 15 s, for a cooldown", func(t *testing.T, g *WithT) {
		s := newSite()
		s.AddIndex(stuck+":v1", multiArch("1")...)
		s.client = intercepting(s.Registry, func(_ http.ResponseWriter, req *http.Request) bool {
			if strings.Contains(req.URL.Path, "stuck") {
				time.Sleep(20 * time.Second)
			}
			return false
		}, registryclient.WithMirrors(mirrorsOf(m1, m2)))
		hedgeOf := func(user string) time.Duration {
			s.Fail(m1, fake.Hang().Times(1))
			return timed(func() { must(s.client.GetManifest(t.Context(), tagged, secretFor(m1Host, user, "password"))) })
		}
		must(s.client.GetManifest(t.Context(), stuck+":v1", nil))
		g.Expect(hedgeOf("soon")).To(Equal(15 * time.Second))
		time.Sleep(cooldown)
		must(s.client.GetManifest(t.Context(), tagged, nil))
		g.Expect(hedgeOf("later")).To(Equal(hedgeDelay))
	})
}
