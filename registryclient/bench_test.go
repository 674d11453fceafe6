package registryclient_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
)

const (
	benchLatency = 20 * time.Millisecond
	benchRelease = "quay.io/openshift-release-dev/ocp-release"
	benchTag     = ":4.18.3-multi"
)

// bench is a token-protected registry on loopback TLS, with 20 ms added to each request.
type bench struct {
	*fake.Registry
	server     *fake.Server
	repository string
	secret     []byte
	dials      atomic.Int64
}

func newBench(b *testing.B) *bench {
	r, server := listening(b)
	r.Delay(server.Host, benchLatency)
	r.AddIndex(server.Host+"/ocp/release"+benchTag, multiArch("1")...)
	return &bench{Registry: r, server: server, repository: server.Host + "/ocp/release", secret: r.RequireLogin(server.Host)}
}

// transport is the same for both libraries: Go's default, with room for 64 idle connections.
func (s *bench) transport(http2 bool) *http.Transport {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(s.server.CABundle)
	return &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}, ForceAttemptHTTP2: http2, MaxIdleConnsPerHost: 64,
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			s.dials.Add(1)
			return new(net.Dialer).DialContext(ctx, network, s.server.Host)
		},
	}
}

func (s *bench) client(transport http.RoundTripper, mirrors ...string) *registryclient.Client {
	rules := must(mirror.New(mirror.FromMap(map[string][]string{benchRelease: append(mirrors, s.repository)})...))
	return must(registryclient.New(registryclient.WithMirrors(rules), registryclient.WithTransport(transport)))
}

// contenders each return a new client's way to get a tag's config. go-containerregistry is given
// the mirror's own name, and one Puller for all its calls.
func (s *bench) contenders(ctx context.Context) []contender {
	var parsed struct{ Auths map[string]authn.AuthConfig }
	must(0, json.Unmarshal(s.secret, &parsed))
	return []contender{
		{"releasemeta", func(transport http.RoundTripper) func(string) error {
			client := s.client(transport)
			return func(tag string) error { return errorOf(client.ImageMetadata(ctx, benchRelease+tag, s.secret)) }
		}},
		{"go-containerregistry", func(transport http.RoundTripper) func(string) error {
			puller := must(remote.NewPuller(remote.WithTransport(transport), remote.WithAuth(authn.FromConfig(parsed.Auths[s.server.Host])),
				remote.WithJobs(64), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH})))
			return func(tag string) error {
				return errorOf(must(must(puller.Get(ctx, must(name.ParseReference(s.repository+tag)))).Image()).ConfigFile())
			}
		}},
	}
}

type contender struct {
	name  string
	start func(http.RoundTripper) (getConfig func(tag string) error)
}

// race has each contender, cold, get the configs of tags, 64 at a time.
func (s *bench) race(b *testing.B, http2 bool, tags ...string) {
	for _, c := range s.contenders(b.Context()) {
		b.Run(c.name, func(b *testing.B) {
			s.TakeRequests()
			s.dials.Store(0)
			for b.Loop() {
				transport := s.transport(http2)
				getConfig := c.start(transport)
				var jobs errgroup.Group
				if c.name != "releasemeta" { // Which is handed them all at once, and has its own cap.
					jobs.SetLimit(64)
				}
				for _, tag := range tags {
					jobs.Go(func() error { return getConfig(tag) })
				}
				must(0, jobs.Wait())
				transport.CloseIdleConnections()
			}
			b.ReportMetric(float64(len(s.Requests()))/float64(b.N), "requests/op")
			b.ReportMetric(float64(s.dials.Load())/float64(b.N), "connections/op")
		})
	}
}

func BenchmarkCold(b *testing.B) { newBench(b).race(b, true, benchTag) }

func Benchmark190Images(b *testing.B) {
	s, tags := newBench(b), make([]string, 190)
	for i := range tags {
		tags[i] = fmt.Sprintf(":component-%d", i)
		s.AddIndex(s.repository+tags[i], multiArch(tags[i])...)
	}
	b.Run("HTTP1", func(b *testing.B) { s.race(b, false, tags...) })
	b.Run("HTTP2", func(b *testing.B) { s.race(b, true, tags...) })
}

// BenchmarkNext measures one look-up on a client that has made another.
func BenchmarkNext(b *testing.B) {
	s := newBench(b)
	s.AddIndex(s.repository+":other", multiArch("2")...)
	s.AddIndex(s.server.Host+"/other:v1", multiArch("3")...)
	for _, next := range []struct {
		name, imageRef string
		secret         []byte
		ttl            time.Duration
	}{
		{"another tag", s.repository + ":other", s.secret, ttl},
		{"another repository", s.server.Host + "/other:v1", s.secret, ttl},
		{"a second tenant", s.repository + benchTag, s.RequireLogin(s.server.Host), ttl},
		{"after the TTL", s.repository + benchTag, s.secret, time.Nanosecond},
	} {
		b.Run(next.name, func(b *testing.B) {
			requests := 0
			for b.Loop() {
				b.StopTimer()
				client := realClient(b, registryclient.WithCABundle(s.server.CABundle), registryclient.WithTTL(next.ttl))
				must(client.ImageMetadata(b.Context(), s.repository+benchTag, s.secret))
				s.TakeRequests()
				b.StartTimer()
				must(client.ImageMetadata(b.Context(), next.imageRef, next.secret))
				requests += len(s.Requests())
			}
			b.ReportMetric(float64(requests)/float64(b.N), "requests/op")
		})
	}
}

func BenchmarkFirstMirrorHangs(b *testing.B) {
	s := newBench(b)
	s.AddIndex(s.repository+":next", multiArch("2")...)
	s.Fail("localhost", fake.Hang())
	var first, next time.Duration
	for b.Loop() {
		transport := s.transport(true)
		transport.TLSClientConfig.ServerName = "127.0.0.1"
		client := s.client(transport, "localhost/hangs")
		first += timed(func() { must(client.ImageMetadata(b.Context(), benchRelease+benchTag, s.secret)) })
		next += timed(func() { must(client.ImageMetadata(b.Context(), benchRelease+":next", s.secret)) })
		client.CloseIdleConnections()
	}
	b.ReportMetric(first.Seconds()*1000/float64(b.N), "ms/first-image")
	b.ReportMetric(next.Seconds()*1000/float64(b.N), "ms/next-image")
}

// padded returns a pull secret of about 3 kB, as Red Hat's are, that is unlike any other with that n.
func padded(secret []byte, n int) []byte {
	secrets := [][]byte{secret}
	for _, host := range []string{"cloud.openshift.com", "quay.io", "registry.connect.redhat.com", "registry.redhat.io"} {
		secrets = append(secrets, secretFor(host, fmt.Sprint("tenant-", n), strings.Repeat("p", 520)))
	}
	return must(registryclient.MergePullSecrets(secrets...))
}

// warmCalls returns a warm GetDigest and a warm reconcile, under 500 rules and a 3 kB pull secret.
func warmCalls(tb testing.TB) (getDigest, threeCalls func()) {
	r, server := listening(tb)
	images := multiArch("4.18.3")
	for i := range images {
		images[i].Labels["io.openshift.release.base-image-digest"] = "sha256:" + strings.Repeat("0", 64)
	}
	r.AddIndex(server.Host+"/ocp/release"+benchTag, images...)
	overrides := map[string][]string{benchRelease: {server.Host + "/ocp/release"}}
	for i := range 499 {
		overrides[fmt.Sprintf("registry.redhat.io/team-%d", i)] = []string{server.Host + "/operators"}
	}
	client := realClient(tb, registryclient.WithMirrors(must(mirror.New(mirror.FromMap(overrides)...))), registryclient.WithCABundle(server.CABundle))
	ctx, secret := tb.Context(), padded(r.RequireLogin(server.Host), 0)
	must(0, reconcile(ctx, client, benchRelease+benchTag, secret))
	getDigest = func() {
		if _, _, err := client.GetDigest(ctx, benchRelease+benchTag, secret); err != nil {
			tb.Fatal(err)
		}
	}
	return getDigest, func() { must(0, reconcile(ctx, client, benchRelease+benchTag, secret)) }
}

func BenchmarkWarm(b *testing.B) {
	getDigest, threeCalls := warmCalls(b)
	for _, c := range []struct {
		name string
		call func()
	}{
		{"GetDigest", getDigest},
		{"name.ParseReference", func() { must(name.ParseReference(benchRelease + benchTag)) }},
		{"three calls", threeCalls},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				c.call()
			}
		})
	}
}

func TestWarmAllocations(t *testing.T) {
	getDigest, threeCalls := warmCalls(t)
	g := NewWithT(t)
	g.Expect(testing.AllocsPerRun(100, getDigest)).To(BeNumerically("<=", 1))
	g.Expect(testing.AllocsPerRun(100, threeCalls)).To(BeNumerically("<=", 30))
}

// heapOfClient returns the heap that a client holds after reading images under many pull secrets.
func heapOfClient(tb testing.TB, budget int64, images, secrets int) float64 {
	r := fake.NewRegistry()
	names, pullSecrets, login := make([]string, images), make([][]byte, secrets), r.RequireLogin("mirror.example")
	for i := range names {
		names[i] = fmt.Sprintf("mirror.example/team-%d/app:v%d", i%100, i)
		r.AddImage(names[i], fake.Image{Labels: map[string]string{"name": names[i]}})
	}
	for i := range pullSecrets {
		pullSecrets[i] = padded(login, i)
	}
	client := r.Client(registryclient.WithCacheSize(budget))
	for i, imageRef := range names {
		must(client.ImageMetadata(tb.Context(), imageRef, pullSecrets[i%secrets]))
	}
	// The fake grows too, so the client's share is what goes when the client does.
	with := liveHeap()
	runtime.KeepAlive(client)
	without := liveHeap()
	runtime.KeepAlive([]any{r, names, pullSecrets})
	return with - without
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func BenchmarkMemory(b *testing.B) {
	const budget = 4 << 20
	for b.Loop() {
		b.ReportMetric(heapOfClient(b, budget, 20000, 2000)/budget, "heap/budget")
	}
}

func TestMemoryStaysWithinTheBudget(t *testing.T) {
	const budget = 1 << 20
	NewWithT(t).Expect(heapOfClient(t, budget, 1500, 500) / budget).To(BeNumerically("~", 0.9, 0.6))
}
