package main

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/synctest"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/internal/testnet"
)

func (s *site) content(path string) string {
	data, err := os.ReadFile(path)
	NewWithT(s.t).Expect(err).To(Succeed())
	return string(data)
}

func TestOneInstallConfigServesForRulesLoginAndCA(t *testing.T) {
	g, s := NewWithT(t), newSite(t)
	text := fmt.Sprintf("apiVersion: v1\nbaseDomain: lab\npullSecret: '%s'\n%s\nadditionalTrustBundle: |\n  %s",
		s.content(s.secret), s.content(s.rules), strings.ReplaceAll(s.content(s.ca), "\n", "\n  "))
	for _, saved := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")} {
		config := s.file(saved)
		g.Expect(succeeded(g, s.bare("digest", tagged, "--mirror-tags", "--mirrors", config, "-a", config, "--ca-file", config))).To(Equal(source + "@" + string(s.index) + "\n"))
	}
}

func TestWarningsGoToStandardError(t *testing.T) {
	g, s := NewWithT(t), &site{t: t}
	rules := s.file("unqualified-search-registries = ['q.example']\n[[registry]]\nlocation = 's.example'\nblock = true")
	got := s.bare("mirrors", "s.example/app:1", "--mirrors", rules)
	g.Expect(got).To(Equal(result{0, "s.example/app:1\n", "releasemeta: warning: " + rules + `: the key "registry.block" is unknown, and has no effect` + "\n"}))
	g.Expect(s.bare("mirrors", "docker.io/team/app", "--mirrors", rules).Stderr).NotTo(ContainSubstring("search registries"))
	for _, name := range []string{"tool", "team/app:1"} {
		g.Expect(s.bare("mirrors", name, "--mirrors", rules).Stderr).To(ContainSubstring("search registries is not applied"))
	}
}

func TestEachFailureGetsItsOwnAdvice(t *testing.T) {
	s := newSite(t)
	newPair := func(name string) testnet.Certificate {
		pair, err := testnet.SelfSigned(name)
		NewWithT(t).Expect(err).To(Succeed())
		return pair
	}
	// serving returns the arguments that name an image on a server with a certificate, which is trusted.
	serving := func(pair testnet.Certificate, config *tls.Config) []string {
		server := httptest.NewUnstartedServer(http.NotFoundHandler())
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		if config == nil {
			server.Start()
		} else {
			config.Certificates, server.TLS = []tls.Certificate{pair.TLS}, config
			server.StartTLS()
		}
		t.Cleanup(server.Close)
		return []string{server.Listener.Addr().String() + "/app:v1", "--ca-file", s.file(string(pair.CertPEM))}
	}
	var expired testnet.Certificate
	synctest.Test(t, func(*testing.T) { expired = newPair("127.0.0.1") }) // Its clock is in 2000.
	der, _ := pem.Decode(expired.CertPEM)
	direct, wrongLogin := s.mirrored+":v1", s.file(fmt.Sprintf(`{"auths":{%q:{"username":"u","password":"x"}}}`, s.host))

	for name, test := range map[string]struct {
		args      []string
		want, not string
	}{
		"an unknown CA":             {[]string{direct}, "trust its CA with --ca-file", "brackets"},
		"an expired certificate":    {serving(expired, &tls.Config{MinVersion: tls.VersionTLS12}), "renew the certificate", "--ca-file"},
		"a wrong host name":         {serving(newPair("other.example"), &tls.Config{MinVersion: tls.VersionTLS12}), "use a name that the certificate has", "--ca-file"},
		"plain HTTP":                {serving(expired, nil), "plain HTTP, name it in --insecure-host", "--ca-file"},
		"no client certificate":     {serving(newPair("127.0.0.1"), &tls.Config{ClientAuth: tls.RequireAnyClientCert, MinVersion: tls.VersionTLS12, MaxVersion: tls.VersionTLS12}), "client certificate", "--ca-file"}, //nolint:gosec // In TLS 1.3 the refusal races with the request.
		"no login":                  {[]string{direct, "--ca-file", s.ca}, "add a login for that host", "refused"},
		"a wrong login":             {[]string{direct, "--ca-file", s.ca, "-a", wrongLogin}, "it is wrong or has expired", "add a login"},
		"a URL for a host":          {[]string{direct, "--insecure-host", "https://m.example:5000"}, "no scheme or path", "brackets"},
		"a CA in DER":               {[]string{direct, "--ca-file", s.file(string(der.Bytes))}, "convert DER", "YAML"},
		"an indented CA":            {[]string{direct, "--ca-file", s.file("  " + strings.ReplaceAll(s.content(s.ca), "\n", "\n  "))}, "no indent", "DER"},
		"an empty CA file":          {[]string{direct, "--ca-file", s.file("\n")}, "is empty", "DER"},
		"a config without a CA":     {[]string{direct, "--ca-file", s.file("baseDomain: lab")}, "has no additionalTrustBundle", "DER"},
		"a config with a folded CA": {[]string{direct, "--ca-file", s.file("additionalTrustBundle: >\n  a\n  b")}, "want a | after the key", "DER"},
		"unquoted logins":           {[]string{direct, "-a", s.file(`pullSecret: {"auths": {"m.lab": {"auth": "c2VjcmV0"}}}`)}, "put single quotes", "c2VjcmV0"},
		"logins in double braces":   {[]string{direct, "--mirrors", s.file(`pullSecret: {{"auths": {"m.lab": {"auth": "c2VjcmV0"}}}}`)}, "invalid map key", "c2VjcmV0"},
		"a password with a star":    {[]string{direct, "--mirrors", s.file("password: *hunter2")}, "starts with *", "hunter2"},
		"a config in JSON":          {[]string{direct, "-a", s.file(`{"baseDomain": "lab", "pullSecret": "<paste it here>"}`)}, "its pullSecret: it is not JSON", "paste"},
		"a placeholder for logins":  {[]string{direct, "-a", s.file("baseDomain: lab\npullSecret: '<paste it here>'")}, "its pullSecret: it is not JSON", "paste"},
		"--idms-file":               {[]string{direct, "--idms-file", "x"}, "use --mirrors FILE", "warning"},
		"--icsp-file":               {[]string{direct, "--icsp-file=x"}, "use --mirrors FILE", "warning"},
		"--authfile":                {[]string{direct, "--authfile", "x"}, "use --registry-config FILE", "warning"},
		"--filter-by-os":            {[]string{direct, "--filter-by-os", "linux/arm64"}, "use --platform", "warning"},
		"--insecure":                {[]string{direct, "--insecure"}, "use --insecure-host HOST", "warning"},
	} {
		got := s.bare(append([]string{"digest"}, test.args...)...)
		NewWithT(t).Expect(got.Stderr).To(And(ContainSubstring(test.want), Not(ContainSubstring(test.not))), name)
		NewWithT(t).Expect(got.Status).NotTo(BeZero(), name)
	}
}
