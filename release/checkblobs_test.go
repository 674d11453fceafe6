package release_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	. "github.com/onsi/gomega"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/testnet"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
	"github.com/releasemeta/releasemeta/release"
)

// checkThrough checks the first mirror with a new client, which reaches it through transport.
func (m *mirrored) checkThrough(t *testing.T, transport http.RoundTripper, deep bool) *release.Report {
	return must(release.Check(t.Context(), m.Client(registryclient.WithTransport(transport)), mirrorsOf(m1), tagged, nil, release.CheckOptions{Deep: deep}))
}

// losing is a registry that still lists a blob whose file is gone: it sends the headers, and no bytes.
func losing(blob ocispec.Descriptor, registry http.RoundTripper) http.RoundTripper {
	return roundTripFunc(func(req *http.Request) (*http.Response, error) {
		resp, err := registry.RoundTrip(req)
		if err == nil && req.Method == http.MethodGet && strings.HasSuffix(req.URL.Path, string(blob.Digest)) {
			must(0, resp.Body.Close())
			resp.Body = io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF))
		}
		return resp, err
	})
}

func ignoringRange(registry http.RoundTripper) http.RoundTripper {
	return roundTripFunc(func(req *http.Request) (*http.Response, error) {
		req = req.Clone(req.Context())
		req.Header.Del("Range")
		return registry.RoundTrip(req)
	})
}

func TestABlobThatIsListedButCannotBeDownloaded(t *testing.T) {
	for part, blobOf := range map[string]func(*metadata.Manifest) ocispec.Descriptor{
		"layer":  func(m *metadata.Manifest) ocispec.Descriptor { return m.Layers[1] },
		"config": func(m *metadata.Manifest) ocispec.Descriptor { return m.Config },
	} {
		for damage, damaged := range map[string]func(*mirrored, ocispec.Descriptor) http.RoundTripper{
			"is gone": func(m *mirrored, blob ocispec.Descriptor) http.RoundTripper { return losing(blob, m.Transport()) },
			"is cut short": func(m *mirrored, blob ocispec.Descriptor) http.RoundTripper {
				m.Fail(m1, fake.CutBody().When(func(r fake.Request) bool { return r.Name == string(blob.Digest) }))
				return m.Transport()
			},
		} {
			for _, deep := range []bool{false, true} {
				inBubble(t, fmt.Sprintf("a %s whose file %s is missing (deep: %v)", part, damage, deep), func(t *testing.T, g *WithT) {
					m := newMirrored(t, "damaged", "whole")
					report := m.checkThrough(t, damaged(m, blobOf(m.arm["damaged"].Manifest)), deep)
					g.Expect(findings(report)).To(And(
						HaveKeyWithValue("damaged", And(HavePrefix("missing"), HaveSuffix("linux/arm64 "+part+" at m1.example"))),
						HaveKeyWithValue("whole", "present")))
					g.Expect(report.Components[0].Problems).To(HaveEach(HaveField("Err", MatchError(ContainSubstring("does not send all of its bytes")))))
				})
			}
		}
	}
}

func TestAConfigThatIsDamagedIsMissingAtOnce(t *testing.T) {
	for damage, fault := range map[string]fake.Fault{"gone": fake.CutBodyAfter(0), "cut short": fake.CutBody()} {
		inBubble(t, "though it is the first blob that is read, and its file is "+damage, func(t *testing.T, g *WithT) {
			f := newFleet(t, 1, "a")
			config := must(f.client.GetManifest(t.Context(), tagged, f.secrets[0])).Config
			f.Fail(m1, fault.When(func(r fake.Request) bool { return r.Name == string(config.Digest) }))
			started := time.Now()
			g.Expect(f.check(t, f.Transport(), release.CheckOptions{}).Status()).To(Equal(release.Missing))
			g.Expect(time.Since(started)).To(BeNumerically("<", 5*time.Second))
		})
	}
}

func TestBlobsThatAreAllCutShortForATimeAreNotMissing(t *testing.T) {
	inBubble(t, "at a registry that ignores Range and states no lengths", func(t *testing.T, g *WithT) {
		f := newFleet(t, 1, "a")
		f.failMidway(4, fake.CutBody(), 10*time.Second)
		withoutLengths := roundTripFunc(func(req *http.Request) (*http.Response, error) {
			resp, err := ignoringRange(f.Transport()).RoundTrip(req)
			if err == nil && req.Method == http.MethodGet {
				resp.ContentLength = -1
			}
			return resp, err
		})
		g.Expect(f.check(t, withoutLengths, release.CheckOptions{Deep: true}).Status()).To(Equal(release.Present))
	})
}

func TestALostBlobIsToldFromAnOutageByAnotherRepositorysBlob(t *testing.T) {
	inBubble(t, "which takes a token of its own", func(t *testing.T, g *WithT) {
		const whole, damaged = "m1.example/whole", "m1.example/damaged"
		r := fake.NewRegistry()
		r.AddImage(whole+":v1", fake.Image{})
		r.AddImage(damaged+":v1", fake.Image{Files: map[string]string{"name": "damaged"}})
		r.Fail(damaged, fake.CutBodyAfter(0).When(func(r fake.Request) bool { return r.Kind == fake.BlobRequest }))
		pullSecret := must(registryclient.MergePullSecrets(r.RequireLogin(whole), r.RequireLogin(damaged)))
		images, options := []string{whole + ":v1", damaged + ":v1"}, release.CheckOptions{Concurrency: 1}
		report := must(release.CheckImages(t.Context(), r.Client(), nil, images, pullSecret, options))
		g.Expect(report.Components).To(ConsistOf(HaveField("Status", release.Present), HaveField("Status", release.Missing)))
		g.Expect(r.Requests()).NotTo(ContainElement(And(HaveField("Kind", fake.BlobRequest), HaveField("Status", http.StatusUnauthorized))))
	})
}

func TestACheckOfARegistryThatIgnoresRange(t *testing.T) {
	inBubble(t, "starts to download one blob, asks for the others with HEAD, and warns", func(t *testing.T, g *WithT) {
		m := newMirrored(t, numbered(50)...)
		m.Delay("m1.example", latency)
		report := m.checkThrough(t, ignoringRange(m.Transport()), false)
		g.Expect(report.Status()).To(Equal(release.Present))
		g.Expect(report.Warnings).To(ConsistOf(HavePrefix("m1.example ignores Range")))
		downloads := slices.DeleteFunc(m.Requests(), func(r fake.Request) bool { return r.Kind != fake.BlobRequest || r.Method != http.MethodGet })
		g.Expect(downloads).To(HaveLen(1+4), "and the config and the payload of the release's two platforms")
	})

	inBubble(t, "finds a blob that is absent", func(t *testing.T, g *WithT) {
		m := newMirrored(t, numbered(5)...)
		m.remove(m1, m.arm[numbered(5)[4]].Manifest.Config)
		g.Expect(m.checkThrough(t, ignoringRange(m.Transport()), false).Status()).To(Equal(release.Missing))
	})

	inBubble(t, "finds a file that is cut short if it is deep, and then does not warn", func(t *testing.T, g *WithT) {
		m := newMirrored(t, "cut")
		m.Fail(m1, fake.CutBody().When(func(r fake.Request) bool { return r.Name == string(m.arm["cut"].Manifest.Layers[1].Digest) }))
		report := m.checkThrough(t, ignoringRange(m.Transport()), true)
		g.Expect(findings(report)).To(HaveKeyWithValue("cut", HavePrefix("missing")))
		g.Expect(report.Warnings).To(BeEmpty())
	})
}

func TestADeepCheckDoesNotTrustTheCache(t *testing.T) {
	for part, descriptorOf := range map[string]func(*metadata.Image) ocispec.Descriptor{
		"index":    func(i *metadata.Image) ocispec.Descriptor { return i.Index.Descriptor },
		"manifest": func(i *metadata.Image) ocispec.Descriptor { return i.Manifest.Descriptor },
		"config":   func(i *metadata.Image) ocispec.Descriptor { return i.Manifest.Config },
	} {
		for _, name := range []string{"", "a"} {
			inBubble(t, fmt.Sprintf("for the %s of %q, which the mirror has since corrupted", part, name), func(t *testing.T, g *WithT) {
				m := newMirrored(t, "a")
				check := func() *release.Report {
					return must(release.Check(t.Context(), m.client, mirrorsOf(m1), tagged, nil, release.CheckOptions{Deep: true}))
				}
				g.Expect(check().Status()).To(Equal(release.Present))
				asked := string(descriptorOf(m.arm[name]).Digest)
				if name == "" && part == "index" {
					asked = "v1"
				}
				m.Fail(m1, fake.CorruptBody().When(func(r fake.Request) bool { return r.Name == asked }))
				g.Expect(findings(check())).To(HaveKeyWithValue(name, HavePrefix("missing")))
			})
		}
	}
}

// failingOnce answers the first request that matches with a status.
func failingOnce(status int, matches func(*http.Request) bool, registry http.RoundTripper) http.RoundTripper {
	var failed atomic.Bool
	return roundTripFunc(func(req *http.Request) (*http.Response, error) {
		if matches(req) && failed.CompareAndSwap(false, true) {
			return &http.Response{StatusCode: status, Body: http.NoBody}, nil
		}
		return registry.RoundTrip(req)
	})
}

func hasRange(req *http.Request) bool { return req.Header.Get("Range") != "" }

func TestALostBlobIsFoundThough(t *testing.T) {
	for name, front := range map[string]func(lost ocispec.Descriptor, registry http.RoundTripper) http.RoundTripper{
		"the first range gets a 500": func(_ ocispec.Descriptor, registry http.RoundTripper) http.RoundTripper {
			return failingOnce(http.StatusInternalServerError, hasRange, registry)
		},
		"its own range gets a 416": func(lost ocispec.Descriptor, registry http.RoundTripper) http.RoundTripper {
			isLost := func(req *http.Request) bool { return strings.HasSuffix(req.URL.Path, string(lost.Digest)) }
			return failingOnce(http.StatusRequestedRangeNotSatisfiable, isLost, registry)
		},
		"a rate limit lets no two requests through in a row": func(_ ocispec.Descriptor, registry http.RoundTripper) http.RoundTripper {
			return &testnet.Limiter{Next: registry, Limit: testnet.TokenBucket(10, 1), Status: http.StatusServiceUnavailable, Latency: latency}
		},
	} {
		inBubble(t, name, func(t *testing.T, g *WithT) {
			m := newMirrored(t, numbered(20)...)
			m.Delay("m1.example", latency)
			last := numbered(20)[19]
			lost := m.arm[last].Manifest.Layers[1]
			report := m.checkThrough(t, front(lost, losing(lost, m.Transport())), false)
			g.Expect(findings(report)).To(HaveKeyWithValue(last, HavePrefix("missing")))
			g.Expect(report.Warnings).To(BeEmpty())
		})
	}
}

func TestAnOutageThatCutsEveryBlobMakesNoneMissing(t *testing.T) {
	for _, c := range []struct {
		fromBlob int
		length   time.Duration
		tries    int
		want     release.Status
	}{
		{1, 10 * time.Second, 3, release.Present},
		{20, 10 * time.Second, 3, release.Present},
		{20, time.Hour, 3, release.Unknown},
		{20, 10 * time.Second, 1, release.Unknown},
	} {
		for _, deep := range []bool{false, true} {
			inBubble(t, fmt.Sprintf("%+v (deep: %v)", c, deep), func(t *testing.T, g *WithT) {
				f := newFleet(t, 1, numbered(100)...)
				var blobs atomic.Int64
				var began atomic.Pointer[time.Time]
				cutting := roundTripFunc(func(req *http.Request) (*http.Response, error) {
					resp, err := f.Transport().RoundTrip(req)
					if err != nil || !strings.Contains(req.URL.Path, "/blobs/") || blobs.Add(1) < int64(c.fromBlob) {
						return resp, err
					}
					began.CompareAndSwap(nil, new(time.Now()))
					if time.Since(*began.Load()) < c.length {
						resp.Body = io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF))
					}
					return resp, nil
				})
				g.Expect(f.check(t, cutting, release.CheckOptions{Deep: deep}, registryclient.WithTries(c.tries)).Status()).To(Equal(c.want))
			})
		}
	}
}

func TestAProxyThatRefusesEveryRangeIsAskedForThree(t *testing.T) {
	m := newMirrored(t, numbered(20)...)
	var mu sync.Mutex
	askedByRange := map[string]bool{}
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme = "https" },
		Transport: roundTripFunc(func(req *http.Request) (*http.Response, error) {
			mu.Lock()
			defer mu.Unlock()
			if hasRange(req) {
				askedByRange[req.URL.Path] = true
			}
			if req.Method == http.MethodConnect || hasRange(req) {
				return &http.Response{StatusCode: http.StatusForbidden, Header: http.Header{"Content-Type": {"text/html"}}, Body: http.NoBody}, nil
			}
			return m.Transport().RoundTrip(req)
		}),
	})
	defer proxy.Close()
	transport := &http.Transport{Proxy: http.ProxyURL(must(url.Parse(proxy.URL)))}
	client := must(registryclient.New(registryclient.WithTransport(transport), registryclient.WithInsecureHosts("m1.example")))
	defer client.CloseIdleConnections()

	g, report := NewWithT(t), must(release.Check(t.Context(), client, mirrorsOf(m1), tagged, nil, release.CheckOptions{Concurrency: 1}))
	g.Expect(report.Status()).To(Equal(release.Present))
	g.Expect(report.Warnings).To(ConsistOf(HavePrefix("m1.example ignores Range")))
	g.Expect(askedByRange).To(HaveLen(3))
}
