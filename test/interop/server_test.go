//go:build interop

package interop_test

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

// freeAddress is for a server that cannot pick a port and tell it.
func freeAddress(t *testing.T, loopbackIP string) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", net.JoinHostPort(loopbackIP, "0"))
	NewWithT(t).Expect(err).To(Succeed())
	defer listener.Close()
	return listener.Addr().String()
}

// serve starts a server and waits until it listens. It runs until kill is called, or the test ends.
func serve(t *testing.T, server *exec.Cmd, address string) (kill func()) {
	g, output := NewWithT(t), must(os.Create(filepath.Join(t.TempDir(), "output")))
	defer output.Close()
	server.Stdout, server.Stderr = output, output
	g.Expect(server.Start()).To(Succeed())
	kill = sync.OnceFunc(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	t.Cleanup(kill)
	g.Eventually(func() error {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
		if err == nil {
			conn.Close()
		}
		return err
	}).WithTimeout(time.Minute).Should(Succeed(), func() string { return string(must(os.ReadFile(output.Name()))) })
	return kill
}
