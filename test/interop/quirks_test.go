//go:build interop

package interop_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/testnet"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
	"github.com/releasemeta/releasemeta/release"
)

type requestKind string

const (
	pingRequest       requestKind = "ping"
	tokenRequest      requestKind = "token"
	manifestRequest   requestKind = "manifest"
	blobRequest       requestKind = "blob"
	redirectedRequest requestKind = "redirected blob"
)

// quirk is one way to misbehave, on one kind of request.
type quirk struct {
	method string
	kind   requestKind
	// withLogin picks the requests that have an Authorization header, or those that have none.
	withLogin bool
	name      string
	apply     func(*http.Response)
}

func (q quirk) String() string {
	return fmt.Sprintf("%s %s with login %t: %s", q.method, q.kind, q.withLogin, q.name)
}

// misbehaviours returns the ways to spoil a response, by name.
func misbehaviours() map[string]func(*http.Response) {
	ways := map[string]func(*http.Response){}
	for _, status := range []int{400, 401, 403, 404, 405} {
		ways[fmt.Sprint(status)] = func(resp *http.Response) { replace(resp, status, nil) }
		ways[fmt.Sprint(status, " with the same headers")] = func(resp *http.Response) { replace(resp, status, resp.Header) }
	}
	edit := func(name, header string, change func(string) string) {
		ways[name] = func(resp *http.Response) {
			if old := resp.Header.Get(header); old != "" {
				resp.Header.Set(header, change(old))
			}
		}
	}
	const challenge, digestHeader = "WWW-Authenticate", "Docker-Content-Digest"
	for _, header := range []string{challenge, digestHeader, "Content-Type", "Content-Length", "Location"} {
		ways["no "+header] = func(resp *http.Response) { resp.Header.Del(header) }
	}
	for _, contentType := range []string{"text/plain", "application/json; charset=utf-8", oci.DockerList, oci.DockerManifest, ocispec.MediaTypeImageIndex, ocispec.MediaTypeImageManifest} {
		edit("Content-Type "+contentType, "Content-Type", func(string) string { return contentType })
	}
	edit("a wrong digest", digestHeader, func(string) string { return "sha256:" + strings.Repeat("0", 64) })
	edit("a respelt digest", digestHeader, strings.ToUpper)
	edit("a wrong length", "Content-Length", func(string) string { return "1" })
	edit("a wrong realm", challenge, strings.NewReplacer("/token", "/absent").Replace)
	edit("a wrong service", challenge, strings.NewReplacer(`service="`, `service="wrong-`).Replace)
	edit("a wrong scope", challenge, strings.NewReplacer("repository:", "repository:wrong/").Replace)
	edit("a wrong scheme", challenge, func(string) string { return `Basic realm="wrong"` })
	edit("a challenge in other case", challenge, strings.NewReplacer("Bearer", "bEARER", "realm=", "Realm=", "service=", "SERVICE=").Replace)
	edit("a challenge with spaces", challenge, strings.NewReplacer(`",`, `" ,  `).Replace)
	edit("a challenge with an empty value first", challenge, strings.NewReplacer("Bearer ", `Bearer note="",`).Replace)
	edit("a challenge with a bare token", challenge, func(old string) string {
		return regexp.MustCompile(`service="(\w+)"`).ReplaceAllString(old, "service=$1")
	})
	return ways
}

func replace(resp *http.Response, status int, header http.Header) {
	resp.StatusCode, resp.Header, resp.Body = status, http.Header{}, http.NoBody
	maps.Copy(resp.Header, header)
	resp.Header.Del("Content-Length")
}

// quirkyProxy stands before a real registry and its token service, and sends blobs by way of a store
// on another host if a quirk is for that.
type quirkyProxy struct {
	host, store string
	ca          []byte
	upstream    *realRegistry
	tokens      *tokenService
	transport   *http.Transport

	mu     sync.Mutex
	quirk  quirk
	counts counts
}

// counts has the number of all requests, of those that the quirk is for, and of the responses that it has changed.
type counts struct{ requests, matched, changed int }

func startQuirkyProxy(t *testing.T) *quirkyProxy {
	p, pair := &quirkyProxy{tokens: newTokenService()}, must(testnet.SelfSigned("127.0.0.1", "::1"))
	start := func(address string) string {
		server := &httptest.Server{Listener: must(new(net.ListenConfig).Listen(t.Context(), "tcp", address)), Config: &http.Server{Handler: p, ReadHeaderTimeout: time.Minute}}
		server.Config.ErrorLog, server.TLS = log.New(io.Discard, "", 0), &tls.Config{Certificates: []tls.Certificate{pair.TLS}, MinVersion: tls.VersionTLS12}
		server.StartTLS()
		t.Cleanup(server.Close)
		return server.Listener.Addr().String()
	}
	// skopeo would pass its token on to another port of the same host, which we never do.
	p.host, p.store, p.ca = start("127.0.0.1:0"), start("[::1]:0"), pair.CertPEM
	p.upstream = startRegistryWith(t, "127.0.0.1", func(dir string) string {
		return fmt.Sprintf("token: {realm: 'https://%s/token', service: interop, issuer: interop, rootcertbundle: %q}", p.host, writeFile(t, dir, "issuer.crt", p.tokens.pair.CertPEM))
	})
	p.transport = transportTo(p.upstream.host, p.upstream.ca)
	t.Cleanup(p.transport.CloseIdleConnections)
	return p
}

// set changes the quirk, and returns the counts since the last time.
func (p *quirkyProxy) set(q quirk) counts {
	p.mu.Lock()
	defer p.mu.Unlock()
	soFar := p.counts
	p.quirk, p.counts = q, counts{}
	return soFar
}

func (p *quirkyProxy) spoil(req *http.Request, kind requestKind, resp *http.Response) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.counts.requests++
	if q := p.quirk; q.kind == kind && q.method == req.Method && q.withLogin == (req.Header.Get("Authorization") != "") {
		p.counts.matched++
		before := fmt.Sprint(resp.StatusCode, resp.Header)
		if q.apply(resp); fmt.Sprint(resp.StatusCode, resp.Header) != before {
			p.counts.changed++
		}
	}
}

func (p *quirkyProxy) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	p.mu.Lock()
	redirectBlobs := p.quirk.kind == redirectedRequest
	p.mu.Unlock()
	kind, resp := p.answer(req, redirectBlobs)
	defer resp.Body.Close()
	p.spoil(req, kind, resp)
	w.Header()["Content-Type"] = nil // Or net/http would guess one.
	maps.Copy(w.Header(), resp.Header)
	w.WriteHeader(resp.StatusCode)
	_ = http.NewResponseController(w).Flush() // Or it would add a length.
	_, _ = io.Copy(w, resp.Body)
}

func (p *quirkyProxy) answer(req *http.Request, redirectBlobs bool) (requestKind, *http.Response) {
	kind, forward := manifestRequest, req.Clone(req.Context())
	switch {
	case req.Host == p.store:
		kind = redirectedRequest
		forward.Header.Set("Authorization", req.FormValue("signature"))
	case req.URL.Path == "/token":
		w := httptest.NewRecorder()
		p.tokens.ServeHTTP(w, req)
		return tokenRequest, w.Result()
	case req.URL.Path == "/v2/":
		kind = pingRequest
	case strings.Contains(req.URL.Path, "/blobs/"):
		kind = blobRequest
	}
	forward.RequestURI, forward.URL.Scheme, forward.URL.Host = "", "https", p.upstream.host
	resp, err := p.transport.RoundTrip(forward)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	if kind == blobRequest && redirectBlobs && resp.StatusCode == http.StatusOK {
		resp.Body.Close()
		signed := "https://" + p.store + req.URL.Path + "?signature=" + strings.ReplaceAll(req.Header.Get("Authorization"), " ", "+")
		replace(resp, http.StatusTemporaryRedirect, http.Header{"Location": {signed}})
	}
	return kind, resp
}

// read has a new client read the image cold, past the TTL and under Fresh, and check it.
func (p *quirkyProxy) read(t *testing.T, imageRef string, secret []byte) error {
	// The CA is the registry's alone, as in certs.d.
	trust := registryclient.WithTrust(registryclient.Trust{HostCABundles: map[string]string{p.host: string(p.ca)}})
	client := must(registryclient.New(trust, registryclient.WithTTL(time.Nanosecond), registryclient.WithStaleFor(0)))
	defer client.CloseIdleConnections()
	for _, opts := range [][]metadata.Option{{on("amd64")}, {on("amd64")}, {on("amd64"), metadata.Fresh()}} {
		if _, err := release.New(client).Lookup(t.Context(), imageRef, secret, opts...); err != nil {
			return err
		}
	}
	report, err := release.Check(t.Context(), client, nil, imageRef, secret, release.CheckOptions{})
	if err == nil && report.Status() != release.Present {
		return fmt.Errorf("the check says %s: %+v", report.Status(), *report)
	}
	return err
}

func TestWhereverSkopeoCopiesAnImageWeReadIt(t *testing.T) {
	t.Parallel()
	g, skopeo, p, origin := NewWithT(t), program(t, "skopeo"), startQuirkyProxy(t), fake.NewRegistry()
	imageRef, secret := p.host+"/ocp/release:v1", secretFor(p.host, password)
	origin.AddRelease(imageRef, fake.Release{Version: "4.18.3", Platforms: []string{"amd64"}, Components: []string{"cli"}})
	pushThrough(t, p.host, p.ca, origin, "ocp/release:v1", "ocp/release:4.18.3-cli")

	home := t.TempDir()
	authFile := writeFile(t, home, "auth.json", secret)
	writeFile(t, home, ".config/containers/certs.d/"+p.host+"/ca.crt", p.ca)
	refusing := httptest.NewServer(http.NotFoundHandler())
	defer refusing.Close()
	skopeoCopies := func() bool {
		command := exec.CommandContext(t.Context(), skopeo, "--insecure-policy", "--override-arch", "amd64", "copy", "--authfile", authFile, "docker://"+imageRef, "dir:"+t.TempDir()) //nolint:gosec // The test's own arguments.
		command.Env = []string{"HOME=" + home, "HTTPS_PROXY=" + refusing.URL, "HTTP_PROXY=" + refusing.URL}
		return command.Run() == nil
	}
	g.Expect(skopeoCopies()).To(BeTrue(), "with no quirk")

	p.set(quirk{})
	usual := must(registryclient.New(registryclient.WithCABundle(p.ca)))
	defer usual.CloseIdleConnections()
	must(usual.ImageMetadata(t.Context(), imageRef, secret))
	g.Expect(p.set(quirk{}).requests).To(Equal(5), "the usual path")

	var tried, survived, neither int
	for _, method := range []string{http.MethodGet, http.MethodHead} {
		for _, kind := range []requestKind{pingRequest, tokenRequest, manifestRequest, blobRequest, redirectedRequest} {
			for _, withLogin := range []bool{false, true} {
				for name, apply := range misbehaviours() {
					q := quirk{method, kind, withLogin, name, apply}
					p.set(q)
					err := p.read(t, imageRef, secret)
					seen := p.set(q)
					if err == nil && seen.matched == 0 {
						break // We send no such request, so no way to spoil it can matter.
					}
					// skopeo is asked only where we fail, since that is all that could be wrong.
					switch tried++; {
					case err == nil:
						survived += min(seen.changed, 1)
					case skopeoCopies():
						t.Errorf("%v: skopeo copies the image, but: %v", q, err)
					default:
						neither++
					}
				}
			}
		}
	}
	t.Logf("of %d quirks on requests that we send, %d changed a response that we then coped with, and %d stop skopeo too", tried, survived, neither)
	g.Expect([]int{survived, neither}).To(HaveEach(BeNumerically(">", 20)))
}
