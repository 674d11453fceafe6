//go:build interop

package interop_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"testing"

	"github.com/releasemeta/releasemeta/registryclient"
)

// workstation is where an administrator runs programs. Its home has secret.json, with a login for each registry.
type workstation struct {
	secret, ca []byte
	home       string
	env        []string
}

func newWorkstation(t *testing.T, ca []byte, hosts ...string) *workstation {
	var secrets [][]byte
	for _, host := range hosts {
		secrets = append(secrets, secretFor(host, password))
	}
	w := &workstation{secret: must(registryclient.MergePullSecrets(secrets...)), ca: ca, home: t.TempDir()}
	w.env = append(offlineEnv(t, w.home), "SSL_CERT_FILE="+writeFile(t, w.home, "ca.pem", ca))
	writeFile(t, w.home, "secret.json", w.secret)
	return w
}

// offlineEnv has a proxy that refuses everything, for programs that reach for the internet unasked.
func offlineEnv(t *testing.T, home string) []string {
	proxy := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(proxy.Close)
	return []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "HTTPS_PROXY=" + proxy.URL, "HTTP_PROXY=" + proxy.URL}
}

func (w *workstation) run(t *testing.T, path string, args ...string) (output string, status int) {
	command := exec.CommandContext(t.Context(), path, args...) //nolint:gosec // The test's own arguments.
	command.Env, command.Dir = w.env, w.home
	combined, _ := command.CombinedOutput()
	return string(combined), command.ProcessState.ExitCode()
}

// skopeoCopy returns an error unless skopeo gets from one place to another, each named with its transport.
func (w *workstation) skopeoCopy(t *testing.T, from, to string) error {
	output, status := w.run(t, program(t, "skopeo"), "--insecure-policy", "copy", "--preserve-digests", "--authfile=secret.json", from, to)
	if status != 0 {
		return fmt.Errorf("skopeo exited with %d: %s", status, output)
	}
	return nil
}

// pull is the judge of whether a node could pull an image, since skopeo shares that code with nodes.
func (w *workstation) pull(t *testing.T, imageRef string) error {
	return w.skopeoCopy(t, "docker://"+imageRef, "dir:"+t.TempDir())
}
