package registryclient_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/testnet"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
)

// newPipedFleet returns a fleet whose client has real connections, on a network in memory.
func newPipedFleet(t *testing.T, network *pipeNetwork, p protocol, opts ...registryclient.Option) *fleet {
	f := newFleet()
	network.registry = f
	f.client = f.Client(append([]registryclient.Option{registryclient.WithMirrors(mirrorsOf(m1, m2)), registryclient.WithTransport(network.start(t, p))}, opts...)...)
	return f
}

func TestConnections(t *testing.T) {
	for _, p := range []protocol{http1, http2} {
		for name, mirrors := range map[string][]string{"one mirror": {m1}, "two mirrors": {m1, m2}} {
			inBubble(t, fmt.Sprintf("on %s with %s, a firewall that forgets the idle connections costs one hedge delay", p, name), func(t *testing.T, g *WithT) {
				network := &pipeNetwork{connectTime: 2 * latency}
				f := newPipedFleet(t, network, p, registryclient.WithMirrors(mirrorsOf(mirrors...)))
				g.Expect(f.lookUpAtOnce(t, f.addImages(20), f.tenant())).To(HaveEach(Succeed()))
				synctest.Wait()
				network.forget(m1Host)

				g.Expect(f.get(tagged, f.tenant(), 0)).To(beFreshWithin(2 * hedgeDelay))
				for range 20 {
					synctest.Wait()
					g.Expect(f.get(tagged, f.tenant(), 0)).To(And(beFreshWithin(hedgeDelay/2), HaveField("Host()", m1Host)))
				}
			})
		}

		inBubble(t, fmt.Sprintf("on %s, a distant mirror stays first while one tenant's repository hangs there", p), func(t *testing.T, g *WithT) {
			f := newPipedFleet(t, &pipeNetwork{connectTime: 400 * time.Millisecond}, p)
			f.Delay(m1Host, 200*time.Millisecond)
			f.Fail(stuck, fake.Hang())
			unlucky := f.tenant()
			defer meanwhile(func() { every(time.Second, 3*time.Minute, func() { f.get(stuck+":v1", unlucky, 5*time.Second) }) })()
			for range 25 {
				time.Sleep(6300 * time.Millisecond)
				g.Expect(f.get(tagged, f.tenant(), 0)).To(HaveField("Host()", m1Host))
			}
		})

		inBubble(t, fmt.Sprintf("on %s, no connection stays after SetTrust during a request, and then CloseIdleConnections", p), func(t *testing.T, g *WithT) {
			network, ca := &pipeNetwork{}, must(testnet.SelfSigned("ca.example")).CertPEM
			f := newPipedFleet(t, network, p, registryclient.WithCABundle(ca))
			time.AfterFunc(latency/2, func() { must(0, f.client.SetTrust(registryclient.Trust{CABundle: ca})) })
			g.Expect(f.get(tagged, nil, 0).Err).To(Succeed())
			synctest.Wait()
			g.Expect(network.pipes()).NotTo(BeEmpty())
			f.client.CloseIdleConnections()
			time.Sleep(time.Second)
			g.Expect(network.pipes()).To(BeEmpty())
		})
	}

	inBubble(t, "a cold burst on HTTP/2 shares one connection", func(t *testing.T, g *WithT) {
		network := &pipeNetwork{connectTime: 2 * latency}
		f := newPipedFleet(t, network, http2)
		g.Expect(f.lookUpAtOnce(t, f.addImages(50), nil)).To(HaveEach(Succeed()))
		dials, _ := network.counts()
		g.Expect(dials).To(Equal(1))
	})

	for name, proxy := range map[string]string{"handshake": "", "proxy": "http://proxy.example:3128"} {
		inBubble(t, "2,000 calls with 700 ms deadlines to a host whose "+name+" hangs stay within the cap", func(t *testing.T, g *WithT) {
			network := &pipeNetwork{hangHandshakes: true}
			f := newPipedFleet(t, network, http1, registryclient.WithProxy(proxy, ""))
			tenants := f.tenants(100)
			var calls atomic.Int32
			every(5*time.Millisecond, 10*time.Second, func() {
				i := int(calls.Add(1))
				f.get(fmt.Sprint(m1, ":v", i), tenants[i%len(tenants)], 700*time.Millisecond)
			})
			_, mostOpen := network.counts()
			g.Expect(mostOpen).To(And(BeNumerically(">", 1), BeNumerically("<=", 128)))
		})
	}

	inBubble(t, "one tenant's open layers leave connections for the others", func(t *testing.T, g *WithT) {
		f := newPipedFleet(t, &pipeNetwork{}, noTLS, onlyM1(), registryclient.WithMaxRequestsPerHost(4))
		blobs, blob := f.withBlob(t)
		for range 20 {
			defer must(blobs.Open(t.Context(), blob)).Close()
		}
		g.Expect(f.get(tagged, f.tenant(), 0, metadata.Fresh())).To(beFreshWithin(hedgeDelay))
	})
}
