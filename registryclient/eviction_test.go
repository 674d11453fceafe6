package registryclient_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/registryclient"
	"github.com/releasemeta/releasemeta/release"
)

const (
	defaultCacheSize = 64 << 20
	fleetRelease     = source + ":4.18.3"
	fleetOperator    = m1Host + "/team/operator:v1"
)

// hostedFleet is tenants who each read a release, and a config in another repository.
type hostedFleet struct {
	*fleet
	releases *release.Provider
	secrets  [][]byte
}

func newHostedFleet(tenants int, opts ...registryclient.Option) *hostedFleet {
	f := &hostedFleet{fleet: newFleet(append(opts, onlyM1())...)}
	f.AddRelease(m1+":4.18.3", fake.Release{Version: "4.18.3", Platforms: []string{"s390x", runtime.GOARCH}})
	f.AddIndex(fleetOperator, multiArch("1")...)
	f.releases, f.secrets = release.New(f.client), f.tenants(tenants)
	return f
}

// reconcileAll reads both images for every tenant, and returns how many did not get both.
func (f *hostedFleet) reconcileAll() int {
	var failed atomic.Int32
	async.For(len(f.secrets), 100, func(i int) {
		_, err := f.releases.Lookup(context.Background(), fleetRelease, f.secrets[i])
		if err != nil || f.get(fleetOperator, f.secrets[i], 0).Err != nil {
			failed.Add(1)
		}
	})
	return int(failed.Load())
}

// requestsPerTenantHour reconciles once a minute for a TTL, and then measures that over another.
func (f *hostedFleet) requestsPerTenantHour(minute time.Duration) float64 {
	const minutesInTTL = 5
	requests := 0
	for range 2 {
		for range minutesInTTL {
			// The passes are a little late, so that no grant is a moment short of the TTL.
			next := time.After(minute + minute/20)
			if failed := f.reconcileAll(); failed > 0 {
				panic(fmt.Sprint(failed, " tenants failed"))
			}
			<-next
		}
		requests = len(f.TakeRequests())
	}
	return float64(requests) * 60 / minutesInTTL / float64(len(f.secrets))
}

func TestEviction(t *testing.T) {
	inBubble(t, "10,000 tenants fit in the default cache, with their stale answers", func(_ *testing.T, g *WithT) {
		scale := 20
		if *full {
			scale = 1
		}
		f := newHostedFleet(10_000/scale, registryclient.WithCacheSize(defaultCacheSize/int64(scale)))
		g.Expect(f.requestsPerTenantHour(time.Minute)).To(BeNumerically("~", 48, 12))
		time.Sleep(ttl)
		f.Fail(m1Host, fake.Refuse())
		g.Expect(f.reconcileAll()).To(BeZero())
	})

	// The cache and the configs have a sixteenth of their real sizes.
	for name, configs := range map[string]struct{ count, size int }{"five 7 MiB": {5, 7 << 20 / 16}, "100 400 kB": {100, 400_000 / 16}} {
		inBubble(t, "nobody loses a stale answer when, in an outage, one tenant reads "+name+" configs elsewhere", func(_ *testing.T, g *WithT) {
			f := newHostedFleet(500, registryclient.WithCacheSize(defaultCacheSize/16))
			greedy := f.secrets[0]
			// It is the one that brings in the images that the others then depend on.
			must(0, f.get(fleetRelease, greedy, 0).Err)
			must(0, f.get(fleetOperator, greedy, 0).Err)
			g.Expect(f.reconcileAll()).To(BeZero())
			time.Sleep(ttl)
			f.Fail(m1Host, fake.Refuse())
			for i := range configs.count {
				name := fmt.Sprint("elsewhere.example/large:v", i)
				f.AddImage(name, fake.Image{Labels: map[string]string{name: strings.Repeat("x", configs.size)}})
				g.Expect(f.get(name, greedy, 0).Err).To(Succeed())
			}
			g.Expect(f.reconcileAll()).To(BeZero())
		})
	}

	inBubble(t, "a tenant needs one token for 20 images when old grants fill the cache", func(_ *testing.T, g *WithT) {
		f := newFleet(onlyM1(), registryclient.WithCacheSize(256<<10))
		names := f.addImages(20)
		f.pass(f.tenants(400), 0)
		time.Sleep(time.Hour)
		tenant := f.tenant()
		f.TakeRequests()
		for _, name := range names {
			g.Expect(f.get(name, tenant, 0).Err).To(Succeed())
		}
		g.Expect(ofKind(fake.TokenRequest, f.Requests())).To(HaveLen(1))
	})
}

// BenchmarkFleet cannot use synctest's clock, so its minutes, its TTL and its tokens' life are all
// shortened alike, and its registry answers at once.
func BenchmarkFleet(b *testing.B) {
	for tenants, minute := range map[int]time.Duration{1000: time.Second, 10_000: 6 * time.Second} {
		b.Run(fmt.Sprint(tenants, " tenants"), func(b *testing.B) {
			for b.Loop() {
				f := newHostedFleet(tenants, registryclient.WithTTL(5*minute))
				f.tokenLife = 5 * minute
				f.Delay(m1Host, 0)
				b.ReportMetric(f.requestsPerTenantHour(minute), "requests/tenant-hour")
				with := liveHeap()
				f.client, f.releases = nil, nil
				b.ReportMetric((with-liveHeap())/(1<<20), "MiB")
				runtime.KeepAlive(f)
			}
		})
	}
}
