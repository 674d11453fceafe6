package registryclient_test

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
)

func TestRegistryQuirks(t *testing.T) {
	onHead := func(edit func(*http.Response)) func(*http.Request, *http.Response) {
		return func(req *http.Request, resp *http.Response) {
			if req.Method == http.MethodHead {
				edit(resp)
			}
		}
	}
	header := func(name string, value func(old string) string) func(*http.Request, *http.Response) {
		return func(_ *http.Request, resp *http.Response) { resp.Header.Set(name, value(resp.Header.Get(name))) }
	}
	for name, quirk := range map[string]func(*http.Request, *http.Response){
		"HEAD answers 405":           onHead(func(resp *http.Response) { resp.StatusCode = http.StatusMethodNotAllowed }),
		"HEAD has no digest":         onHead(func(resp *http.Response) { resp.Header.Del("Docker-Content-Digest") }),
		"a type has a charset":       header("Content-Type", func(old string) string { return old + "; charset=utf-8" }),
		"everything is text/plain":   header("Content-Type", func(string) string { return "text/plain" }),
		"the digest header is wrong": header("Docker-Content-Digest", func(string) string { return string(digest.FromString("other")) }),
		"the digest header is junk":  header("Docker-Content-Digest", func(string) string { return "../../junk" }),
		"no length is given":         func(_ *http.Request, resp *http.Response) { resp.ContentLength = -1 },
	} {
		t.Run(name, func(t *testing.T) {
			g, s := NewWithT(t), newSite()
			client := editing(s.Registry, quirk)
			for _, version := range []string{"1", "1", "2"} {
				index := s.AddIndex(m1+":v1", multiArch(version)...)
				g.Expect(client.GetMetadata(t.Context(), m1+":v1", nil, metadata.Fresh())).To(And(
					HaveField("Index.Descriptor.Digest", index), HaveField("Config.Config.Labels", HaveKeyWithValue("version", version))))
			}
		})
	}

	for _, test := range []struct {
		status int
		body   string
		want   error
	}{
		{404, `{"errors":[{"code":"FOREIGN","message":"foreign"}]}`, metadata.ErrNotFound},
		{403, "<html>foreign\x1b[2J</html>", metadata.ErrUnauthorized},
		{200, "<html>foreign</html>", metadata.ErrInvalidContent},
		{302, "foreign", metadata.ErrInvalidContent},
	} {
		t.Run(fmt.Sprintf("%d %q is classed by its status, and not quoted", test.status, test.body), func(t *testing.T) {
			client := intercepting(fake.NewRegistry(), func(w http.ResponseWriter, _ *http.Request) bool {
				w.WriteHeader(test.status)
				fmt.Fprint(w, test.body)
				return true
			})
			NewWithT(t).Expect(errorOf(client.GetManifest(t.Context(), tagged, nil))).To(And(MatchError(test.want), Not(MatchError(MatchRegexp("(?i)foreign")))))
		})
	}
}

func TestBadContent(t *testing.T) {
	const emptyObject = "sha256:44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a"
	longHistory := `{"author":"\"","history":[{}` + strings.Repeat(",{}", 1<<18) + `]}`
	image := func(configType, d string, size int) string {
		return fmt.Sprintf(`{"schemaVersion":2,"config":{"mediaType":%q,"digest":%q,"size":%d}}`, configType, d, size)
	}
	for _, test := range []struct{ name, servedAs, manifest, want string }{
		{"schema 1", "application/vnd.docker.distribution.manifest.v1+prettyjws", `{"schemaVersion":1,"fsLayers":[]}`, "schema 1, which is unsupported"},
		{"not a manifest", "application/json", `{}`, "not a manifest"},
		{"null", "application/json", `null`, "not a manifest"},
		{"an unknown type", "application/json", `{"schemaVersion":2,"mediaType":"x/\u001b"}`, `"x/\x1b", is unsupported`},
		{"an index and an image", "application/json", `{"schemaVersion":2,"manifests":[],"layers":[]}`, "both an index and an image"},
		{"no config", ocispec.MediaTypeImageManifest, `{"schemaVersion":2}`, "has no config"},
		{"a path for a digest", "application/json", image(ocispec.MediaTypeImageConfig, "sha256:../../x", 2), "not a valid digest"},
		{"a huge config", "application/json", image(ocispec.MediaTypeImageConfig, emptyObject, 8<<20+1), "limit of 8 MiB"},
		{"a Helm chart", "application/json", image("application/vnd.cncf.helm.config.v1+json", emptyObject, 2), "not an image"},
		{"a config that is a list", "application/json", image(ocispec.MediaTypeImageConfig, string(digest.FromString("[]")), 2), "not an image config"},
		{"a manifest of many values", "application/json", `{"schemaVersion":2,"layers":[{}` + strings.Repeat(",{}", 1<<20) + `]}`, "131072 JSON values"},
		{"a config of many values", "application/json", image(ocispec.MediaTypeImageConfig, string(digest.FromString(longHistory)), len(longHistory)), "131072 JSON values"},
		{"a huge manifest", "application/json", `{"schemaVersion":2,"manifests":[]}` + strings.Repeat(" ", 4<<20), "limit of 4 MiB"},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := fake.NewRegistry()
			r.AddBlob(source, "", []byte("{}"))
			r.AddBlob(source, "", []byte("[]"))
			r.AddBlob(source, "", []byte(longHistory))
			r.AddManifest(tagged, test.servedAs, []byte(test.manifest))
			NewWithT(t).Expect(errorOf(r.Client().ImageMetadata(t.Context(), tagged, nil))).To(And(MatchError(metadata.ErrInvalidContent), MatchError(ContainSubstring(test.want))))
		})
	}

	t.Run("an endless manifest is refused at the limit", func(t *testing.T) {
		client := editing(newSite().Registry, func(_ *http.Request, resp *http.Response) {
			resp.ContentLength, resp.Body = -1, io.NopCloser(zeros{})
		})
		NewWithT(t).Expect(errorOf(client.GetManifest(t.Context(), m1+":v1", nil))).To(MatchError(ContainSubstring("limit of 4 MiB")))
	})
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestRedirects(t *testing.T) {
	redirecting := func(to func(hop int, req *http.Request) string, opts ...registryclient.Option) (*registryclient.Client, *[]string) {
		var hosts []string
		return intercepting(newSite().Registry, func(w http.ResponseWriter, req *http.Request) bool {
			hosts = append(hosts, req.URL.Host)
			location := to(len(hosts), req)
			w.Header().Set("Location", location)
			w.WriteHeader(http.StatusFound)
			return location != ""
		}, opts...), &hosts
	}

	for hops, want := range map[int]OmegaMatcher{10: Succeed(), 11: MatchError(metadata.ErrInvalidContent)} {
		t.Run(strconv.Itoa(hops)+" redirects", func(t *testing.T) {
			client, _ := redirecting(func(hop int, _ *http.Request) string {
				if hop > hops {
					return ""
				}
				return "?hop=" + strconv.Itoa(hop)
			})
			NewWithT(t).Expect(errorOf(client.GetManifest(t.Context(), m1+":v1", nil))).To(want)
		})
	}

	for _, target := range []string{
		"http://m1.example/v2/", "ftp://m2.example/", "https://169.254.169.254/", "https://[fe80::1%25eth0]/", "https://[::ffff:169.254.0.1]/",
		"https://denied.example/", "https://DENIED.example/", "https://ｄenied.example/", "https://:443/", "https://%zz",
	} {
		t.Run("a redirect to "+target+" is refused before it is sent", func(t *testing.T) {
			g := NewWithT(t)
			client, hosts := redirecting(func(int, *http.Request) string { return target + "?signature=s3cr3t" },
				registryclient.WithHostFilter(func(host string) bool { return host != "denied.example" }))
			g.Expect(errorOf(client.GetManifest(t.Context(), m1+":v1", nil))).To(And(MatchError(metadata.ErrInvalidContent), Not(MatchError(ContainSubstring("s3cr3t")))))
			g.Expect(*hosts).To(Equal([]string{m1Host}))
		})
	}

	for _, realm := range []string{"http://auth.example/auth", "https://169.254.169.254/auth", "https://denied.example/auth", "/auth", "file:///auth"} {
		t.Run("a token service at "+realm+" is refused before it is asked", func(t *testing.T) {
			g := NewWithT(t)
			client, gate, _ := gated(tagged, registryclient.WithHostFilter(func(host string) bool { return host != "denied.example" }))
			gate.realm = realm
			g.Expect(errorOf(client.GetManifest(t.Context(), tagged, secretFor(sourceHost, "user", password)))).To(MatchError(metadata.ErrInvalidContent))
			g.Expect(gate.seen).To(HaveLen(1))
		})
	}

	t.Run("a host that the filter refuses is passed by", func(t *testing.T) {
		g, s := NewWithT(t), newSite(registryclient.WithHostFilter(func(host string) bool { return host == m2Host }))
		g.Expect(s.servedBy(t, tagged, nil)).To(Equal(m2Host))
		g.Expect(errorOf(s.servedBy(t, m1+":v1", nil))).To(MatchError(HaveSuffix("the host m1.example is not allowed")))
		g.Expect(hostsOf(s.Requests())).To(Equal([]string{m2Host}))
	})
}
