package release_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
	"github.com/releasemeta/releasemeta/release"
)

const latency = 20 * time.Millisecond

// fleet is a release on two mirrors that are 20 ms away, and tenants who may read both.
type fleet struct {
	*fake.Registry
	client  *registryclient.Client
	secrets [][]byte
	// layer is the digest of the payload's layer.
	layer string
}

func newFleet(t *testing.T, tenants int, components ...string) *fleet {
	f := &fleet{Registry: fake.NewRegistry()}
	f.AddRelease(m1+":v1", fake.Release{Version: "4.18.3", Components: components})
	f.Copy(m1, m2)
	f.layer = string(must(f.Client().GetManifest(t.Context(), m1+":v1", nil)).Layers[1].Digest)
	for range tenants {
		f.secrets = append(f.secrets, must(registryclient.MergePullSecrets(f.RequireLogin(m1), f.RequireLogin(m2))))
	}
	f.Delay("m1.example", latency)
	f.Delay("m2.example", latency)
	f.client = f.Client(registryclient.WithMirrors(mirrorsOf(m1, m2)))
	return f
}

// downloads returns how often the payload's layer has been served since it was last called.
func (f *fleet) downloads() (n int) {
	for _, r := range f.TakeRequests() {
		if r.Name == f.layer && r.Method == http.MethodGet && r.Status == http.StatusOK {
			n++
		}
	}
	return n
}

// lookUpAtOnce has every tenant look the release up, each through the provider that it is given.
func (f *fleet) lookUpAtOnce(ctx context.Context, providerFor func(tenant int) *release.Provider) error {
	errs := make([]error, len(f.secrets))
	async.For(len(errs), len(errs), func(i int) { errs[i] = errorOf(providerFor(i).Lookup(ctx, tagged, f.secrets[i])) })
	return errors.Join(errs...)
}

func always(p *release.Provider) func(int) *release.Provider {
	return func(int) *release.Provider { return p }
}

func TestTenantsShareADownload(t *testing.T) {
	inBubble(t, "1,000 who look up a new release at once", func(t *testing.T, g *WithT) {
		f := newFleet(t, 1000)
		g.Expect(f.lookUpAtOnce(t.Context(), always(release.New(f.client)))).To(Succeed())
		g.Expect(f.downloads()).To(Equal(1))
	})

	inBubble(t, "200 with rules of their own, through For", func(t *testing.T, g *WithT) {
		f := newFleet(t, 200)
		releases := release.New(f.client)
		g.Expect(f.lookUpAtOnce(t.Context(), func(tenant int) *release.Provider {
			rules := mirror.FromMap(map[string][]string{source: {m1, fmt.Sprintf("tenant-%d.example/ocp", tenant)}})
			return releases.For(f.client.ForMirrors(must(mirror.New(rules...))))
		})).To(Succeed())
		g.Expect(f.downloads()).To(Equal(1))
		g.Expect(errorOf(releases.For(f.Client()).Lookup(t.Context(), m1+":v1", nil))).To(MatchError(metadata.ErrUnauthorized), "the other provider decides")
	})

	inBubble(t, "100 whose layers come from the second mirror download nothing after the first pass", func(t *testing.T, g *WithT) {
		f := newFleet(t, 100, numbered(190)...)
		f.Fail(m1, fake.Status(503).When(func(r fake.Request) bool { return r.Kind == fake.BlobRequest }))
		releases := release.New(f.client, release.WithCacheSize(1<<20)) // That is room for two copies.
		g.Expect(f.lookUpAtOnce(t.Context(), always(releases))).To(Succeed())
		g.Expect(f.downloads()).To(Equal(100), "each has to show that the second mirror lets it in")
		for range 3 {
			time.Sleep(3 * time.Minute)
			g.Expect(f.lookUpAtOnce(t.Context(), always(releases))).To(Succeed())
			g.Expect(f.downloads()).To(BeZero())
		}
	})

	inBubble(t, "but not one from a mirror that would refuse them", func(t *testing.T, g *WithT) {
		f := newFleet(t, 1)
		f.Delete(m1 + "@" + f.layer)
		f.Delay("m2.example", 200*time.Millisecond)
		releases, stranger := release.New(f.client), f.RequireLogin(m1)
		var owner sync.WaitGroup
		owner.Go(func() { must(releases.Lookup(t.Context(), tagged, f.secrets[0])) })
		time.Sleep(10 * latency)
		g.Expect(errorOf(releases.Lookup(t.Context(), tagged, stranger))).To(MatchError(metadata.ErrUnauthorized))
		owner.Wait()
	})

	for name, fault := range map[string]fake.Fault{"is refused": fake.Status(400), "hangs": fake.Hang(), "stalls": fake.StallBody(), "trickles": fake.SlowBody(1)} {
		inBubble(t, "when the first one's "+name+", the others soon share another", func(t *testing.T, g *WithT) {
			f := newFleet(t, 100)
			f.client.SetMirrors(mirrorsOf(m1))
			f.Fail(m1, fault.Times(1).When(func(r fake.Request) bool { return r.Name == f.layer }))
			unlucky := f.RequireLogin(m1)
			must(f.client.GetMetadata(t.Context(), tagged, unlucky))
			releases, started := release.New(f.client), time.Now()
			var first sync.WaitGroup
			defer first.Wait()
			first.Go(func() { _, _ = releases.Lookup(t.Context(), tagged, unlucky) })
			time.Sleep(2 * latency)
			g.Expect(f.lookUpAtOnce(t.Context(), always(releases))).To(Succeed())
			g.Expect(time.Since(started)).To(BeNumerically("<", 2*time.Second))
			g.Expect(f.downloads()).To(BeNumerically("<=", 2))
		})
	}

	inBubble(t, "1,000 who queue for a distant registry's slots", func(t *testing.T, g *WithT) {
		f := newFleet(t, 1000)
		f.Delay("m1.example", 400*time.Millisecond)
		g.Expect(f.lookUpAtOnce(t.Context(), always(release.New(f.client)))).To(Succeed())
		g.Expect(f.downloads()).To(BeNumerically("<=", 2))
	})

	inBubble(t, "but do not wait for one that has moved to another mirror", func(t *testing.T, g *WithT) {
		f := newFleet(t, 2, numbered(190)...)
		f.Fail(m1, fake.RateLimit(time.Minute).Times(1).When(func(r fake.Request) bool { return r.Name == f.layer }))
		f.Fail(m2, fake.SlowBody(4<<10))
		releases := release.New(f.client)
		var limited sync.WaitGroup
		defer limited.Wait()
		limited.Go(func() { must(releases.Lookup(t.Context(), tagged, f.secrets[0])) })
		time.Sleep(15 * latency)
		soon, cancel := context.WithTimeout(t.Context(), 10*latency)
		defer cancel()
		g.Expect(releases.Lookup(soon, tagged, f.secrets[1])).NotTo(BeNil())
	})

	inBubble(t, "which is tried again for a patient caller, though a hasty one began it", func(t *testing.T, g *WithT) {
		f := newFleet(t, 1)
		f.client.SetMirrors(mirrorsOf(m1))
		must(f.client.GetMetadata(t.Context(), tagged, f.secrets[0]))
		f.Fail(m1, fake.Status(503).Times(1))
		releases := release.New(f.client)
		hasty, cancel := context.WithTimeout(t.Context(), 2*latency)
		defer cancel()
		go func() { _, _ = releases.Lookup(hasty, tagged, f.secrets[0]) }()
		time.Sleep(latency / 2)
		g.Expect(releases.Lookup(t.Context(), tagged, f.secrets[0])).NotTo(BeNil())
	})

	inBubble(t, "which goes on when the tenant that began it gives up", func(t *testing.T, g *WithT) {
		f := newFleet(t, 10)
		f.Fail(m1, fake.Hang().When(func(r fake.Request) bool { return r.Name == f.layer }))
		time.AfterFunc(900*time.Millisecond, func() { f.Heal(m1) })
		releases := release.New(f.client)
		hasty, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		defer cancel()
		go func() { _, _ = releases.Lookup(hasty, tagged, f.RequireLogin(m1)) }()
		time.Sleep(10 * latency)
		g.Expect(f.lookUpAtOnce(t.Context(), always(releases))).To(Succeed())
		g.Expect(f.Requests()).To(ContainElement(HaveField("Name", f.layer), new(fake.Request)), "exactly one")
	})
}
