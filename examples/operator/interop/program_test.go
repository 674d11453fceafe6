//go:build interop

package interop

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/releasemeta/releasemeta/fake"
)

func TestTheProgramServesItsProbeAndMetricsAndStopsCleanly(t *testing.T) {
	c := startCluster(t, allKinds...)
	registry := fake.NewRegistry()
	server, err := registry.Listen("127.0.0.1:0")
	c.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { _ = server.Close() })
	image := server.Host + "/ocp/release:4.18"
	registry.AddRelease(image, multiArch)
	c.create(&corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: caKey.Namespace, Name: caKey.Name},
		Data:       map[string]string{"ca-bundle.crt": string(server.CABundle)},
	})
	bad := c.addMirrors(digestMirrorSet, "bad", "not a place")
	c.addTenant("tenant", image, nil)

	probes, metrics := c.freeAddress(), c.freeAddress()
	operator := c.startProgram("--health-probe-bind-address", probes, "--metrics-bind-address", metrics)
	c.Eventually(c.get).WithArguments("http://" + probes + "/readyz").Should(ContainSubstring("mirror-rules failed"))

	c.remove(bad)
	c.Eventually(c.get).WithArguments("http://" + probes + "/readyz").Should(Equal("ok"))
	c.Expect(c.await("tenant", "Resolved").Version).To(Equal("4.18.3"))
	c.Expect(c.get("http://" + metrics + "/metrics")).To(MatchRegexp(`releasemeta_lookups_total\{.*result="Success"\} [1-9]`))

	c.Expect(operator.Process.Signal(syscall.SIGTERM)).To(Succeed())
	c.Expect(operator.Wait()).To(Succeed())
}

// startProgram builds the operator, and starts it as its service account.
func (c *cluster) startProgram(args ...string) *exec.Cmd {
	dir := c.t.TempDir()
	program, kubeconfig := filepath.Join(dir, "operator"), filepath.Join(dir, "kubeconfig")
	output, err := exec.CommandContext(c.t.Context(), "go", "build", "-o", program, "..").CombinedOutput() //nolint:gosec // The test's own path.
	c.Expect(err).NotTo(HaveOccurred(), "%s", output)
	login, err := c.serviceAccount().KubeConfig()
	c.Expect(err).NotTo(HaveOccurred())
	c.Expect(os.WriteFile(kubeconfig, login, 0o600)).To(Succeed())

	var log bytes.Buffer
	operator := exec.CommandContext(c.t.Context(), program, append(args, "--kubeconfig", kubeconfig)...) //nolint:gosec // The test's own arguments.
	operator.Stderr = &log
	c.Expect(operator.Start()).To(Succeed())
	c.t.Cleanup(func() {
		_ = operator.Wait() // The context has killed it, if the test did not stop it.
		if c.t.Failed() {
			c.t.Log(log.String())
		}
	})
	return operator
}

func (c *cluster) freeAddress() string {
	listener, err := new(net.ListenConfig).Listen(c.t.Context(), "tcp", "127.0.0.1:0")
	c.Expect(err).NotTo(HaveOccurred())
	defer listener.Close()
	return listener.Addr().String()
}

func (c *cluster) get(url string) (string, error) {
	request, err := http.NewRequestWithContext(c.t.Context(), http.MethodGet, url, http.NoBody)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}
