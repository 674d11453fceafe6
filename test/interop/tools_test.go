//go:build interop

package interop_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

// tools runs oc and releasemeta with the same login and CA.
type tools struct {
	tb                          testing.TB
	oc, releasemeta, secret, ca string
	// proxy refuses everything, since oc reaches for the internet unasked.
	proxy string
}

func newTools(tb testing.TB, secret, ca []byte) *tools {
	dir := tb.TempDir()
	built := filepath.Join(dir, "releasemeta")
	output, err := exec.CommandContext(tb.Context(), "go", "build", "-o", built, "../../cmd/releasemeta").CombinedOutput() //nolint:gosec // The test's own path.
	NewWithT(tb).Expect(err).To(Succeed(), "%s", output)
	proxy := httptest.NewServer(http.NotFoundHandler())
	tb.Cleanup(proxy.Close)
	return &tools{tb, program(tb, "oc"), built, writeFile(tb, dir, "secret.json", secret), writeFile(tb, dir, "ca.pem", ca), proxy.URL}
}

func (t *tools) command(path string, args ...string) *exec.Cmd {
	command := exec.CommandContext(t.tb.Context(), path, append(args, "-a", t.secret)...) //nolint:gosec // The test's own arguments.
	command.Env = []string{"HOME=" + filepath.Dir(t.ca), "SSL_CERT_FILE=" + t.ca, "HTTPS_PROXY=" + t.proxy, "HTTP_PROXY=" + t.proxy}
	return command
}

func (t *tools) run(path string, args ...string) string {
	var stderr strings.Builder
	command := t.command(path, args...)
	command.Stderr = &stderr
	output, err := command.Output()
	NewWithT(t.tb).Expect(err).To(Succeed(), "%v: %s%s", args, output, &stderr)
	return string(output)
}

// peakMemory runs a program and returns the most that it had resident, in MiB. It asks Linux while the
// program runs, since the figure that comes with the exit status includes the memory of its parent.
func (t *tools) peakMemory(path string, args ...string) float64 {
	command, exited := t.command(path, args...), make(chan error)
	must(0, command.Start())
	go func() { exited <- command.Wait() }()
	var peakKiB float64
	for {
		select {
		case err := <-exited:
			NewWithT(t.tb).Expect(err).To(Succeed(), "%v", args)
			return peakKiB / 1024
		case <-time.After(5 * time.Millisecond):
			// Once the program has ended there is nothing to read, and the last figure stands.
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", command.Process.Pid))
			_, line, _ := strings.Cut(string(status), "VmHWM:")
			_, _ = fmt.Sscan(line, &peakKiB)
		}
	}
}
