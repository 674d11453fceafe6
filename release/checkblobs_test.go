package release_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	. "github.com/onsi/gomega"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/fake"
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

func TestACheckOfARegistryThatIgnoresRange(t *testing.T) {
	inBubble(t, "starts to download one blob, asks for the others with HEAD, and warns", func(t *testing.T, g *WithT) {
		m := newMirrored(t, numbered(50)...)
		m.Delay("m1.example", latency)
		report := m.checkThrough(t, ignoringRange(m.Transport()), false)
		g.Expect(report.Status()).To(Equal(release.Present))
		g.Expect(report.Warnings).To(ConsistOf(HavePrefix("m1.example ignores Range")))
		downloads := map[string]bool{}
		for _, r := range m.Requests() {
			if r.Kind == fake.BlobRequest && r.Method == http.MethodGet {
				downloads[r.Name] = true
			}
		}
		g.Expect(downloads).To(HaveLen(1+3), "and the release's two configs, and its payload")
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
