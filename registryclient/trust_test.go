package registryclient_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"
	xhttp2 "golang.org/x/net/http2"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/testnet"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
)

// listening starts a registry on loopback, with an image at <host>/app:v1.
func listening(t testing.TB, names ...string) (*fake.Registry, *fake.Server) {
	r := fake.NewRegistry()
	server := must(r.Listen("127.0.0.1:0", names...))
	t.Cleanup(func() { server.Close() })
	r.AddImage(server.Host+"/app:v1", fake.Image{})
	return r, server
}

// serving starts another kind of server on loopback, with the same image. A nil config is plain HTTP.
func serving(t *testing.T, config *tls.Config) (host string) {
	r := fake.NewRegistry()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { relay(r.Transport(), w, req) }))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	if server.TLS = config; config == nil {
		server.Start()
	} else {
		server.StartTLS()
	}
	t.Cleanup(server.Close)
	r.AddImage(server.Listener.Addr().String()+"/app:v1", fake.Image{})
	return server.Listener.Addr().String()
}

func realClient(t testing.TB, opts ...registryclient.Option) *registryclient.Client {
	client := must(registryclient.New(opts...))
	t.Cleanup(client.CloseIdleConnections)
	return client
}

func reach(t *testing.T, host string, opts ...registryclient.Option) error {
	return errorOf(realClient(t, opts...).ImageMetadata(t.Context(), host+"/app:v1", nil))
}

// dialling returns a transport that can reach nothing but the loopback addresses that routes gives.
func dialling(routes map[string]string) *http.Transport {
	return &http.Transport{DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		if routes[address] == "" {
			return nil, fmt.Errorf("the test has no route to %s", address)
		}
		return new(net.Dialer).DialContext(ctx, network, routes[address])
	}}
}

func writeFiles(t *testing.T, files map[string][]byte) string {
	dir := t.TempDir()
	for name, content := range files {
		must(0, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must(0, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	return dir
}

func trusting(trust registryclient.Trust) registryclient.Option {
	return registryclient.WithTrust(trust)
}

func TestAuthorities(t *testing.T) {
	_, server := listening(t)
	host, ca, other := server.Host, server.CABundle, must(testnet.SelfSigned("other.example")).CertPEM
	windows := []byte("\ufeff" + strings.ReplaceAll(string(ca), "\n", "\r\n") + "\r\n")
	untrusted := And(MatchError(metadata.ErrTLS), MatchError(HaveSuffix("signed by an unknown authority")))
	certsDirs := func(dirs ...string) registryclient.Option { return trusting(registryclient.Trust{CertsDirs: dirs}) }
	forHost := func(key string) registryclient.Option {
		return trusting(registryclient.Trust{HostCABundles: map[string]string{key: string(ca)}})
	}
	for name, test := range map[string]struct {
		opts []registryclient.Option
		want OmegaMatcher
	}{
		"none":                        {nil, untrusted},
		"a bundle":                    {[]registryclient.Option{registryclient.WithCABundle(ca)}, Succeed()},
		"two bundles, one from a PC":  {[]registryclient.Option{registryclient.WithCABundle(other), registryclient.WithCABundle(windows)}, Succeed()},
		"the host's":                  {[]registryclient.Option{forHost(host)}, Succeed()},
		"the host's, as host..port":   {[]registryclient.Option{forHost(strings.Replace(host, ":", "..", 1))}, Succeed()},
		"another port's":              {[]registryclient.Option{forHost("127.0.0.1")}, untrusted},
		"certs.d":                     {[]registryclient.Option{certsDirs("/absent", writeFiles(t, map[string][]byte{host + "/ca.crt": windows, "README": nil}))}, Succeed()},
		"an earlier certs.d wins":     {[]registryclient.Option{certsDirs(writeFiles(t, map[string][]byte{host + "/ca.crt": other}), writeFiles(t, map[string][]byte{host + "/ca.crt": ca}))}, untrusted},
		"none, for an insecure host":  {[]registryclient.Option{registryclient.WithInsecureHosts(host)}, Succeed()},
		"none, for another such host": {[]registryclient.Option{registryclient.WithInsecureHosts("127.0.0.1")}, untrusted},
	} {
		t.Run(name, func(t *testing.T) { NewWithT(t).Expect(reach(t, host, test.opts...)).To(test.want) })
	}

	t.Run("a wrong name is told from an unknown CA, and a private address gets no plain HTTP", func(t *testing.T) {
		r, server := listening(t)
		route := registryclient.WithTransport(dialling(map[string]string{"10.1.2.3:5000": server.Host}))
		g := NewWithT(t)
		g.Expect(reach(t, "10.1.2.3:5000", route, registryclient.WithCABundle(server.CABundle))).To(
			And(MatchError(metadata.ErrTLS), MatchError(HaveSuffix("not valid for this host name or address"))))
		g.Expect(r.Requests()).To(BeEmpty())
	})

	t.Run("trust is replaced on a running client, and bad trust changes nothing", func(t *testing.T) {
		g, client := NewWithT(t), realClient(t)
		tenant := client.ForMirrors(nil)
		ask := func() error { return errorOf(tenant.GetManifest(t.Context(), host+"/app:v1", nil, metadata.Fresh())) }
		g.Expect(ask()).To(untrusted)
		g.Expect(client.SetTrust(registryclient.Trust{CABundle: ca})).To(Succeed())
		g.Expect(ask()).To(Succeed())
		g.Expect(client.SetTrust(registryclient.Trust{CABundle: []byte("junk")})).To(HaveOccurred())
		g.Expect(ask()).To(Succeed())
		g.Expect(client.SetTrust(registryclient.Trust{})).To(Succeed())
		g.Expect(ask()).To(untrusted, "the open connection is not used")
	})
}

func TestATransportWithItsOwnHTTP2PoolSharesNoUnverifiedConnection(t *testing.T) {
	_, server := listening(t)
	g, transport := NewWithT(t), &http.Transport{}
	must(xhttp2.ConfigureTransports(transport)) // client-go still does this.
	client := realClient(t, registryclient.WithTransport(transport))
	insecure := must(mirror.New(mirror.Rule{Source: source, NeverContactSource: true, Mirrors: []mirror.Mirror{{Location: server.Host + "/app", Insecure: true}}}))
	g.Expect(client.ForMirrors(insecure).GetManifest(t.Context(), tagged, nil)).NotTo(BeNil())
	g.Expect(errorOf(client.GetManifest(t.Context(), server.Host+"/app:v1", nil))).To(MatchError(metadata.ErrTLS))
}

func TestClientCertificates(t *testing.T) {
	own, client := must(testnet.SelfSigned("127.0.0.1")), must(testnet.SelfSigned("client"))
	clients := x509.NewCertPool()
	clients.AppendCertsFromPEM(client.CertPEM)
	host := serving(t, &tls.Config{ //nolint:gosec // In TLS 1.3 the refusal races with the request.
		Certificates: []tls.Certificate{own.TLS}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: clients,
		MinVersion: tls.VersionTLS12, MaxVersion: tls.VersionTLS12,
	})
	g, ca := NewWithT(t), registryclient.WithCABundle(own.CertPEM)
	shownTo := func(host string) registryclient.Option {
		return trusting(registryclient.Trust{ClientCertificates: map[string]tls.Certificate{host: client.TLS}})
	}
	g.Expect(reach(t, host, ca, shownTo(host))).To(Succeed())
	g.Expect(reach(t, host, registryclient.WithInsecureHosts(host), shownTo(host))).To(Succeed())
	g.Expect(reach(t, host, ca, shownTo("other.example"))).To(And(MatchError(metadata.ErrTLS), MatchError(ContainSubstring("it ended the handshake"))))
	g.Expect(reach(t, host, registryclient.WithInsecureHosts(host))).To(MatchError(metadata.ErrTLS))
	dir := writeFiles(t, map[string][]byte{host + "/ca.crt": own.CertPEM, host + "/me.cert": client.CertPEM, host + "/me.key": client.KeyPEM})
	g.Expect(reach(t, host, trusting(registryclient.Trust{CertsDirs: []string{dir}}))).To(Succeed())
}

func TestPlainHTTP(t *testing.T) {
	g, host := NewWithT(t), serving(t, nil)
	g.Expect(reach(t, host)).To(And(MatchError(metadata.ErrTLS), MatchError(ContainSubstring("not declared insecure"))))
	g.Expect(reach(t, host, registryclient.WithInsecureHosts(host))).To(Succeed())

	client := realClient(t)
	tenant := client.ForMirrors(must(mirror.New(mirror.Rule{Source: source, NeverContactSource: true, Mirrors: []mirror.Mirror{{Location: host + "/app", Insecure: true}}})))
	g.Expect(tenant.ImageMetadata(t.Context(), tagged, nil)).NotTo(BeNil())
	g.Expect(tenant.ImageMetadata(t.Context(), host+"/app:v1", nil, metadata.Direct())).NotTo(BeNil())
	g.Expect(errorOf(client.ImageMetadata(t.Context(), host+"/app:v1", nil))).To(MatchError(metadata.ErrTLS), "one tenant's rule is not another's")
}

func TestAnotherServerOnPort80IsNotRemembered(t *testing.T) {
	g, s, down := NewWithT(t), newSite(), true
	client := s.Client(registryclient.WithInsecureHosts(m1Host), registryclient.WithTransport(roundTripFunc(func(req *http.Request) (*http.Response, error) {
		switch {
		case req.URL.Scheme == "http":
			return &http.Response{StatusCode: http.StatusNotFound}, nil
		case down:
			return nil, syscall.ECONNREFUSED
		}
		return s.Transport().RoundTrip(req)
	})))
	g.Expect(errorOf(client.GetManifest(t.Context(), m1+":v1", nil))).To(HaveOccurred())
	down = false
	g.Expect(client.GetManifest(t.Context(), m1+":v1", nil)).NotTo(BeNil())
}

// proxyTo starts a proxy on loopback that tunnels every CONNECT to one loopback address.
func proxyTo(t *testing.T, address string) (host string, tunnelled func() []string) {
	var mu sync.Mutex
	var targets []string
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("Proxy-Authorization") == "" {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		mu.Lock()
		targets = append(targets, req.Host)
		mu.Unlock()
		testnet.Tunnel(address)(w, req)
	}))
	t.Cleanup(proxy.Close)
	return proxy.Listener.Addr().String(), func() []string {
		mu.Lock()
		defer mu.Unlock()
		return targets
	}
}

func TestProxies(t *testing.T) {
	t.Run("a CA bundle, a proxy and an IPv6 CIDR in NO_PROXY apply to registry, token and blob hosts", func(t *testing.T) {
		const registry, store = "registry.example:443", "[fd00:1::6]:9000"
		g := NewWithT(t)
		r, server := listening(t, "registry.example", "fd00:1::6", "fd00:2::6")
		proxy, tunnelled := proxyTo(t, server.Host)
		r.AddImage("registry.example/app:v1", fake.Image{})
		secret := r.RequireLogin("registry.example")
		client := realClient(t, registryclient.WithTransport(dialling(map[string]string{proxy: proxy, store: server.Host})),
			registryclient.WithCABundle(server.CABundle), registryclient.WithProxy("http://user:pw@"+proxy, ".lab,fd00:1::/64"), registryclient.WithCacheSize(0))

		r.RedirectBlobs("registry.example", store)
		g.Expect(client.ImageMetadata(t.Context(), "registry.example/app:v1", secret)).NotTo(BeNil())
		g.Expect(tunnelled()).To(HaveEach(registry))
		r.RedirectBlobs("registry.example", "[fd00:2::6]:9000")
		g.Expect(client.ImageMetadata(t.Context(), "registry.example/app:v1", secret)).NotTo(BeNil())
		g.Expect(tunnelled()).To(ContainElement("[fd00:2::6]:9000"))
	})

	t.Run("the environment's proxy is used beside a CA bundle", func(t *testing.T) {
		g := NewWithT(t)
		r, server := listening(t, "registry.invalid")
		r.AddImage("registry.invalid/app:v1", fake.Image{})
		proxy, tunnelled := proxyTo(t, server.Host)
		t.Setenv("NO_PROXY", "fd00::/8")
		t.Setenv("HTTPS_PROXY", "user:pw@"+proxy)
		g.Expect(reach(t, "registry.invalid", registryclient.WithCABundle(server.CABundle))).To(Succeed())
		g.Expect(tunnelled()).To(Equal([]string{"registry.invalid:443"}))

		t.Setenv("HTTPS_PROXY", proxy)
		g.Expect(reach(t, "registry.invalid", registryclient.WithTries(1))).To(And(MatchError(metadata.ErrUnavailable), MatchError(ContainSubstring("the proxy answered 407"))))
	})
}

func TestAClosedPortGivesAStableError(t *testing.T) {
	_, server := listening(t)
	server.Close()
	NewWithT(t).Expect(reach(t, server.Host, registryclient.WithTries(1))).To(
		MatchError(fmt.Sprintf("%[1]s/app:v1: registry unavailable: %[1]s/app: connection refused", server.Host)))
}

func TestBadOptions(t *testing.T) {
	pair := must(testnet.SelfSigned("x"))
	opaque := registryclient.WithTransport(roundTripFunc(nil))
	for want, opts := range map[string][]registryclient.Option{
		"the TTL must be at least 0s":          {registryclient.WithTTL(-1)},
		"the age of stale answers":             {registryclient.WithStaleFor(-1)},
		"the cache size":                       {registryclient.WithCacheSize(-1)},
		"the connect timeout":                  {registryclient.WithConnectTimeout(0)},
		"the response timeout":                 {registryclient.WithResponseTimeout(0)},
		"the hedge delay":                      {registryclient.WithOvertakeAfter(0)},
		"the cooldown":                         {registryclient.WithPassOverFor(-1)},
		"the number of tries":                  {registryclient.WithTries(0)},
		"the requests per host":                {registryclient.WithMaxRequestsPerHost(0)},
		"the transport is nil":                 {registryclient.WithTransport(nil)},
		"the transport wrapper is nil":         {registryclient.WithTransportWrapper(nil)},
		"a transport wrapper returned nil":     {registryclient.WithTransportWrapper(func(http.RoundTripper) http.RoundTripper { return nil })},
		"the user agent is empty, or":          {registryclient.WithUserAgent("a\r\nX: s3cr3t")},
		"the host filter is nil":               {registryclient.WithHostFilter(nil)},
		"the login function is nil":            {registryclient.WithLoginFunc(nil)},
		"the proxy is not":                     {registryclient.WithProxy("ftp://user:s3cr3t@proxy", "")},
		"CA bundle: it holds no PEM":           {registryclient.WithCABundle(pair.CertPEM), registryclient.WithCABundle(pair.KeyPEM)},
		`CA bundle for "h..5000"`:              {trusting(registryclient.Trust{HostCABundles: map[string]string{"h..5000": "junk"}})},
		`client certificate for "h"`:           {trusting(registryclient.Trust{ClientCertificates: map[string]tls.Certificate{"h": {}}})},
		`insecure host "https://***@h.io"`:     {registryclient.WithInsecureHosts("https://user:s3cr3t@h.io")},
		"certificates and proxies can be":      {opaque, registryclient.WithCABundle(pair.CertPEM)},
		"transport that is an *http.Transport": {opaque, registryclient.WithProxy("proxy.example:3128", "")},
	} {
		NewWithT(t).Expect(errorOf(registryclient.New(opts...))).To(MatchError(And(ContainSubstring(want), Not(ContainSubstring("s3cr3t")))))
	}
}

func TestARefusedHostCanBeToldFromBadContent(t *testing.T) {
	for _, refused := range []string{m1Host, "store.example"} {
		inBubble(t, refused+" is refused", func(t *testing.T, g *WithT) {
			s := newSite(onlyM1(), registryclient.WithHostFilter(func(host string) bool { return host != refused }))
			s.RedirectBlobs(m1Host, "store.example")
			_, err := s.client.GetMetadata(t.Context(), tagged, nil)
			g.Expect(err).To(And(MatchError(metadata.ErrHostRefused), MatchError(metadata.ErrInvalidContent)))
			g.Expect(metadata.Reason(err)).To(Equal("InvalidContent"))
		})
	}
	inBubble(t, "content is corrupt", func(t *testing.T, g *WithT) {
		s := newSite(onlyM1())
		s.Fail(m1, fake.CorruptBody())
		g.Expect(errorOf(s.client.GetMetadata(t.Context(), tagged, nil))).To(And(MatchError(metadata.ErrInvalidContent), Not(MatchError(metadata.ErrHostRefused))))
	})
}

func TestAProxyThatRefusesPlainHTTP(t *testing.T) {
	for _, c := range []struct {
		name        string
		status      int
		contentType string
		want        OmegaMatcher
	}{
		{"with 407 is named", 407, "text/html", And(MatchError(metadata.ErrUnavailable), MatchError(ContainSubstring("the proxy answered 407")))},
		{"with 403 is named", 403, "text/html", And(MatchError(metadata.ErrUnavailable), MatchError(ContainSubstring("the proxy answered 403")))},
		{"is not blamed for the registry's own 403", 403, "application/json", And(MatchError(metadata.ErrUnauthorized), Not(MatchError(ContainSubstring("proxy"))))},
	} {
		t.Run(c.name, func(t *testing.T) {
			proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				if req.Method == http.MethodConnect {
					w.WriteHeader(http.StatusBadGateway) // The registry has no TLS.
					return
				}
				w.Header().Set("Content-Type", c.contentType)
				w.WriteHeader(c.status)
			}))
			defer proxy.Close()
			address := proxy.Listener.Addr().String()
			NewWithT(t).Expect(reach(t, "registry.example:5000", registryclient.WithTransport(dialling(map[string]string{address: address})),
				registryclient.WithProxy(proxy.URL, ""), registryclient.WithInsecureHosts("registry.example:5000"), registryclient.WithTries(1))).To(c.want)
		})
	}
}
