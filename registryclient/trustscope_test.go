package registryclient_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/testnet"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
)

// splitSite is a registry, its token service and its blob store, on three loopback ports with one
// certificate, as GitLab or Quay on MinIO has them.
type splitSite struct {
	registry, tokens, store string
	ca                      []byte
	secret                  []byte

	mu sync.Mutex
	// shown has the hosts that were shown a client certificate, and loggedIn those that got a password.
	shown, loggedIn map[string]bool
	// realm is what the registry names as its token service.
	realm string
}

func newSplitSite(t *testing.T, othersUsePlainHTTP bool) *splitSite {
	r, pair := fake.NewRegistry(), must(testnet.SelfSigned("127.0.0.1"))
	s, scheme := &splitSite{ca: pair.CertPEM, shown: map[string]bool{}, loggedIn: map[string]bool{}}, "https://"
	if othersUsePlainHTTP {
		scheme = "http://"
	}
	upstream := roundTripFunc(func(req *http.Request) (*http.Response, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		_, _, hasPassword := req.BasicAuth()
		s.shown[req.Host] = s.shown[req.Host] || req.TLS != nil && len(req.TLS.PeerCertificates) > 0
		s.loggedIn[req.Host] = s.loggedIn[req.Host] || hasPassword
		if req.URL.Path == "/token" {
			req.Host = s.registry
		}
		resp := must(r.Transport().RoundTrip(req))
		resp.Header.Set("WWW-Authenticate", fmt.Sprintf("Bearer realm=%q", s.realm))
		resp.Header.Set("Location", strings.Replace(resp.Header.Get("Location"), "https://", scheme, 1))
		return resp, nil
	})
	start := func(plain bool) string {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { relay(upstream, w, req) }))
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		server.TLS = &tls.Config{Certificates: []tls.Certificate{pair.TLS}, ClientAuth: tls.RequestClientCert, MinVersion: tls.VersionTLS12}
		if plain {
			server.Start()
		} else {
			server.StartTLS()
		}
		t.Cleanup(server.Close)
		return server.Listener.Addr().String()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.registry, s.tokens, s.store = start(false), start(othersUsePlainHTTP), start(othersUsePlainHTTP)
	s.realm = scheme + s.tokens + "/token"
	r.AddImage(s.registry+"/app:v1", fake.Image{})
	r.AddImage(s.store+"/app:v1", fake.Image{})
	r.RedirectBlobs(s.registry, s.store)
	s.secret = r.RequireLogin(s.registry)
	return s
}

func (s *splitSite) read(t *testing.T, client *registryclient.Client) error {
	return errorOf(client.ImageMetadata(t.Context(), s.registry+"/app:v1", s.secret, metadata.Fresh()))
}

func TestTrustFollowsARegistry(t *testing.T) {
	insecureRule := func(s *splitSite) registryclient.Option {
		return registryclient.WithMirrors(must(mirror.New(mirror.Rule{Source: s.registry, Insecure: true})))
	}
	insecureHost := func(s *splitSite) registryclient.Option { return registryclient.WithInsecureHosts(s.registry) }
	hostCA := func(s *splitSite) registryclient.Option {
		return trusting(registryclient.Trust{HostCABundles: map[string]string{s.registry: string(s.ca)}})
	}
	for name, test := range map[string]struct {
		plainHTTP bool
		trust     func(*splitSite) registryclient.Option
	}{
		"its CA": {false, hostCA},
		"its CA in certs.d": {false, func(s *splitSite) registryclient.Option {
			return trusting(registryclient.Trust{CertsDirs: []string{writeFiles(t, map[string][]byte{s.registry + "/ca.crt": s.ca})}})
		}},
		"an insecure rule": {false, insecureRule}, "an insecure rule, to plain HTTP": {true, insecureRule},
		"an insecure host": {false, insecureHost}, "an insecure host, to plain HTTP": {true, insecureHost},
	} {
		t.Run(name+" covers its token service and its blob store, on its behalf alone", func(t *testing.T) {
			g, s := NewWithT(t), newSplitSite(t, test.plainHTTP)
			client := realClient(t, test.trust(s))
			g.Expect(s.read(t, client)).To(Succeed())
			g.Expect(errorOf(client.GetManifest(t.Context(), s.store+"/app:v1", nil))).To(MatchError(metadata.ErrTLS))
			g.Expect(s.loggedIn).To(Equal(map[string]bool{s.registry: false, s.tokens: true, s.store: false}))
		})
	}

	t.Run("a CA does not allow plain HTTP", func(t *testing.T) {
		g, s := NewWithT(t), newSplitSite(t, true)
		g.Expect(s.read(t, realClient(t, hostCA(s)))).To(MatchError(ContainSubstring("plain HTTP to " + s.tokens + " is refused")))
		g.Expect(s.loggedIn).NotTo(ContainElement(true))
	})

	t.Run("its client certificate goes to the token service, and not to the blob store", func(t *testing.T) {
		g, s := NewWithT(t), newSplitSite(t, false)
		certificates := map[string]tls.Certificate{s.registry: must(testnet.SelfSigned("client")).TLS}
		g.Expect(s.read(t, realClient(t, hostCA(s), trusting(registryclient.Trust{ClientCertificates: certificates})))).To(Succeed())
		g.Expect(s.shown).To(Equal(map[string]bool{s.registry: true, s.tokens: true, s.store: false}))
	})

	t.Run("a TLS error names the host that failed, whose own CA then mends it", func(t *testing.T) {
		g, s := NewWithT(t), newSplitSite(t, false)
		r, other := listening(t)
		r.AddHost(s.registry)
		s.mu.Lock()
		s.realm = "https://" + other.Host + "/token"
		s.mu.Unlock()
		err := s.read(t, realClient(t, hostCA(s)))
		g.Expect(err).To(And(MatchError(metadata.ErrTLS), MatchError(ContainSubstring("token service at "+other.Host+": its certificate is signed"))))
		g.Expect(errors.As(lookupError(err).Attempts[0].Err, new(x509.UnknownAuthorityError))).To(BeTrue())
		ownCA := trusting(registryclient.Trust{HostCABundles: map[string]string{other.Host: string(other.CABundle)}})
		g.Expect(s.read(t, realClient(t, hostCA(s), ownCA))).To(MatchError(metadata.ErrUnauthorized), "that service is reached, and does not know the login")
	})

	t.Run("a realm that was learnt without verification gets no password once the host is verified", func(t *testing.T) {
		g, s := NewWithT(t), newSplitSite(t, false)
		honest := s.realm
		setRealm := func(realm string) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.realm = realm
			clear(s.loggedIn)
		}
		setRealm("https://" + s.store + "/token")
		client := realClient(t, insecureHost(s))
		g.Expect(errorOf(client.GetManifest(t.Context(), s.registry+"/app:v1", nil))).To(MatchError(metadata.ErrUnauthorized))
		setRealm(honest)
		g.Expect(client.SetTrust(registryclient.Trust{CABundle: s.ca})).To(Succeed())
		g.Expect(s.read(t, client)).To(Succeed())
		g.Expect(s.loggedIn).To(HaveKeyWithValue(s.store, false))
	})
}

func TestABadFileInCertsDAffectsOnlyItsHost(t *testing.T) {
	_, server := listening(t)
	pair := must(testnet.SelfSigned("x"))
	for name, test := range map[string]struct {
		file    string
		content []byte
		want    string
	}{
		"a dangling link":             {"ca.crt", nil, "ca.crt"},
		"a CA file that is not PEM":   {"ca.crt", []byte("junk"), "ca.crt: it holds no PEM"},
		"a certificate without a key": {"me.cert", pair.CertPEM, "me.cert: a client certificate needs"},
		"a key without a certificate": {"me.key", pair.KeyPEM, "me.key: a client key needs"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			withBadFileAt := func(host string, files map[string][]byte) registryclient.Option {
				files[host+"/"+test.file] = test.content
				dir := writeFiles(t, files)
				if path := filepath.Join(dir, host, test.file); test.content == nil {
					g.Expect(errors.Join(os.Remove(path), os.Symlink("gone", path))).To(Succeed())
				}
				return trusting(registryclient.Trust{CertsDirs: []string{dir}})
			}
			g.Expect(reach(t, server.Host, withBadFileAt("other.example", map[string][]byte{server.Host + "/ca.crt": server.CABundle}))).To(Succeed())
			g.Expect(reach(t, server.Host, withBadFileAt(server.Host, map[string][]byte{}))).To(And(MatchError(metadata.ErrTLS), MatchError(ContainSubstring(test.want))))
		})
	}
}

func TestWrappersAndTheUserAgent(t *testing.T) {
	g, s := NewWithT(t), newSplitSite(t, false)
	var seen []string
	wrapper := func(name string) registryclient.Option {
		return registryclient.WithTransportWrapper(func(next http.RoundTripper) http.RoundTripper {
			seen = append(seen, "made "+name)
			return roundTripFunc(func(req *http.Request) (*http.Response, error) {
				seen = append(seen, name+" "+req.UserAgent())
				return next.RoundTrip(req.Clone(req.Context()))
			})
		})
	}
	ca := trusting(registryclient.Trust{HostCABundles: map[string]string{s.registry: string(s.ca)}})
	client := realClient(t, wrapper("inner"), wrapper("outer"), registryclient.WithUserAgent("operator/1.0"), ca)
	g.Expect(s.read(t, client)).To(Succeed())
	const requests = 5 // A challenge, a token, the manifest, and the config with its redirect.
	g.Expect(seen).To(Equal(append([]string{"made inner", "made outer"}, slices.Repeat([]string{"outer operator/1.0", "inner operator/1.0"}, requests)...)))

	g.Expect(client.SetTrust(registryclient.Trust{})).To(Succeed())
	g.Expect(s.read(t, client)).To(MatchError(metadata.ErrTLS))
}
