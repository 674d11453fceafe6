//go:build interop

package interop_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/testnet"
)

const (
	user, password = "interop", "interop-password"
	passwordHash   = "$2a$04$k8H8rvlmQAD2W6J9qC7KdOj0XvoTwSlXrIdEF./D0XVGaMzO1VYce" // bcrypt of the above.
	// mirrorName is in no DNS: only the tests' dialer knows it.
	mirrorName = "mirror.invalid"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func program(tb testing.TB, name string) string {
	path, err := exec.LookPath(name)
	NewWithT(tb).Expect(err).To(Succeed(), "the interop tests need %s: .ci/run installs it", name)
	return path
}

func writeFile(tb testing.TB, dir, name string, content []byte) string {
	path := filepath.Join(dir, name)
	NewWithT(tb).Expect(os.MkdirAll(filepath.Dir(path), 0o700)).To(Succeed())
	NewWithT(tb).Expect(os.WriteFile(path, content, 0o600)).To(Succeed())
	return path
}

func secretFor(host, password string) []byte {
	return fmt.Appendf(nil, `{"auths":{%q:{"auth":%q}}}`, host, base64.StdEncoding.EncodeToString([]byte(user+":"+password)))
}

// transportTo trusts ca, and leads every name to one loopback address.
func transportTo(address string, ca []byte) *http.Transport {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	return &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}, ForceAttemptHTTP2: true,
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, address)
		},
	}
}

// realRegistry is docker-registry, with TLS and a login.
type realRegistry struct {
	t      *testing.T
	host   string
	ca     []byte
	config string
	// env overrides config: the registry takes REGISTRY_* variables for settings.
	env  []string
	kill func()
}

func startRegistry(t *testing.T, loopbackIP string, env ...string) *realRegistry {
	return startRegistryWith(t, loopbackIP, func(dir string) string {
		return fmt.Sprintf("htpasswd: {realm: interop, path: %q}", writeFile(t, dir, "htpasswd", []byte(user+":"+passwordHash+"\n")))
	}, env...)
}

// startRegistryWith takes a function that returns the registry's auth setting, and may put files in dir.
func startRegistryWith(t *testing.T, loopbackIP string, auth func(dir string) string, env ...string) *realRegistry {
	dir, pair := t.TempDir(), must(testnet.SelfSigned(loopbackIP, mirrorName))
	r := &realRegistry{t: t, host: freeAddress(t, loopbackIP), ca: pair.CertPEM, env: env}
	r.config = writeFile(t, dir, "config.yml", fmt.Appendf(nil, `version: 0.1
storage: {filesystem: {rootdirectory: %q}}
http: {addr: %q, secret: interop, tls: {certificate: %q, key: %q}}
auth: {%s}
`, filepath.Join(dir, "data"), r.host, writeFile(t, dir, "tls.crt", pair.CertPEM), writeFile(t, dir, "tls.key", pair.KeyPEM), auth(dir)))
	r.start()
	return r
}

func (r *realRegistry) command(subcommand string) *exec.Cmd {
	command := exec.CommandContext(r.t.Context(), program(r.t, "docker-registry"), subcommand, r.config) //nolint:gosec // The test's own file.
	command.Env = append([]string{}, r.env...)
	return command
}

func (r *realRegistry) start() { r.kill = serve(r.t, r.command("serve"), r.host) }

func (r *realRegistry) restart() {
	r.kill()
	r.start()
}

// push has go-containerregistry copy tags, with all that they list, from the fake to the same names here.
func (r *realRegistry) push(from *fake.Registry, tags ...string) {
	pushThrough(r.t, r.host, r.ca, from, tags...)
}

func pushThrough(t *testing.T, host string, ca []byte, from *fake.Registry, tags ...string) {
	transport := transportTo(host, ca)
	defer transport.CloseIdleConnections()
	puller := must(remote.NewPuller(remote.WithTransport(from.Transport())))
	pusher := must(remote.NewPusher(remote.WithTransport(transport), remote.WithAuth(&authn.Basic{Username: user, Password: password})))
	for _, tag := range tags {
		ref := must(name.NewTag(host + "/" + tag))
		NewWithT(t).Expect(pusher.Push(t.Context(), ref, must(puller.Get(t.Context(), ref)))).To(Succeed())
	}
}
