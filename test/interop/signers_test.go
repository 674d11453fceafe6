//go:build interop

package interop_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
	"github.com/releasemeta/releasemeta/signature"
)

// signingSite is a real registry, and a home directory from which gpg, skopeo and cosign use it.
type signingSite struct {
	*realRegistry
	home string
	env  []string
}

func newSigningSite(t *testing.T) *signingSite {
	// cosign reaches for the internet unasked. Go sends no request for loopback to a proxy.
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	t.Cleanup(proxy.Close)
	s := &signingSite{realRegistry: startRegistry(t, "127.0.0.1"), home: t.TempDir()}
	s.env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + s.home, "HTTPS_PROXY=" + proxy.URL, "HTTP_PROXY=" + proxy.URL, "COSIGN_PASSWORD=" + password,
		"SSL_CERT_FILE=" + writeFile(t, s.home, "ca.pem", s.ca),
		"REGISTRY_AUTH_FILE=" + writeFile(t, s.home, ".docker/config.json", secretFor(s.host, password)),
	}
	writeFile(t, s.home, "passphrase", []byte(password))
	writeFile(t, s.home, ".config/containers/registries.conf", nil)
	writeFile(t, s.home, ".config/containers/registries.d/default.yaml",
		fmt.Appendf(nil, "default-docker: {use-sigstore-attachments: true, lookaside: %q}", "file://"+s.path("lookaside")))
	return s
}

func (s *signingSite) path(name string) string { return filepath.Join(s.home, name) }

func (s *signingSite) try(name string, args ...string) (string, error) {
	// The test's context has ended by the time that a cleanup runs.
	command := exec.CommandContext(context.WithoutCancel(s.t.Context()), program(s.t, name), args...) //nolint:gosec // The test's own arguments.
	var stderr strings.Builder
	command.Env, command.Dir, command.Stderr = s.env, s.home, &stderr
	output, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s %v: %w: %s", name, args, err, &stderr)
	}
	return string(output), err
}

func (s *signingSite) gpg(args ...string) string {
	return must(s.try("gpg", append([]string{"--batch", "--pinentry-mode=loopback", "--passphrase="}, args...)...))
}

// gpgSign signs a claim that the image named identity has a digest.
func (s *signingSite) gpgSign(identity string, d digest.Digest, args ...string) []byte {
	claim := writeFile(s.t, s.home, "claim.json", fmt.Appendf(nil,
		`{"critical":{"type":"atomic container signature","image":{"docker-manifest-digest":%q},"identity":{"docker-reference":%q}},"optional":{}}`, d, identity))
	return []byte(s.gpg(append(args, "--output=-", claim)...))
}

// expectVerdict checks that the library gives the reason, and that skopeo copies the image under a
// policy of one requirement just if that is empty.
func (s *signingSite) expectVerdict(t *testing.T, imageRef string, options signature.Options, requirement, reason string) {
	g := NewWithT(t)
	client := must(registryclient.New(registryclient.WithCABundle(s.ca)))
	_, err := signature.Verify(t.Context(), client, imageRef, secretFor(s.host, password), options)
	g.Expect(metadata.Reason(err)).To(Equal(reason), "%v", err)

	policy := writeFile(t, s.home, "policy.json", []byte(`{"default":[`+requirement+`]}`))
	_, skopeoErr := s.try("skopeo", "--policy", policy, "copy", "--all", "--remove-signatures", "docker://"+imageRef, "dir:"+t.TempDir())
	switch reason {
	case "":
		g.Expect(skopeoErr).To(Succeed())
	case "Unsigned":
		g.Expect(skopeoErr).To(MatchError(ContainSubstring("no signature exists")))
	default:
		g.Expect(skopeoErr).To(MatchError(And(ContainSubstring("Source image rejected"), Not(ContainSubstring("no signature exists")))))
	}
}
