//go:build interop

package interop_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/testnet"
)

const giteaConfig = `WORK_PATH = %[1]s
[server]
PROTOCOL = https
HTTP_ADDR = %[2]s
HTTP_PORT = %[3]s
ROOT_URL = https://%[2]s:%[3]s/
CERT_FILE = %[1]s/tls.crt
KEY_FILE = %[1]s/tls.key
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
[service]
REQUIRE_SIGNIN_VIEW = true
[cron.update_checker]
ENABLED = false
[proxy]
PROXY_ENABLED = true
`

// gitea is a registry with its own token service, which lists its blobs in a database. Its repositories
// are named for their owner, who is also its administrator.
type gitea struct {
	host, dir string
	ca        []byte
}

func startGitea(t *testing.T) *gitea {
	pair := must(testnet.SelfSigned("127.0.0.1"))
	dir := must(os.MkdirTemp("", "gitea")) //nolint:usetesting // Another user could not enter the parent of t.TempDir.
	t.Cleanup(func() { must(0, os.RemoveAll(dir)) })
	s := &gitea{host: freeAddress(t, "127.0.0.1"), dir: dir, ca: pair.CertPEM}
	ip, port, _ := net.SplitHostPort(s.host)
	config := writeFile(t, dir, "app.ini", fmt.Appendf(nil, giteaConfig, dir, ip, port))
	writeFile(t, dir, "tls.crt", pair.CertPEM)
	writeFile(t, dir, "tls.key", pair.KeyPEM)

	path, env, attributes := program(t, "gitea"), offlineEnv(t, dir), new(syscall.SysProcAttr)
	if os.Getuid() == 0 { // Gitea will not run as root.
		const nobody = 65534
		// It may be installed in root's home, which is closed to others.
		path = writeFile(t, dir, "gitea", must(os.ReadFile(path)))
		must(0, os.Chmod(path, 0o700)) //nolint:gosec // It is a program.
		for _, name := range append(must(filepath.Glob(filepath.Join(dir, "*"))), dir) {
			must(0, os.Lchown(name, nobody, nobody))
		}
		attributes.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	command := func(args ...string) *exec.Cmd {
		c := exec.CommandContext(t.Context(), path, append(args, "--config", config)...) //nolint:gosec // The test's own arguments.
		c.Env, c.Dir, c.SysProcAttr = env, dir, attributes
		return c
	}
	serve(t, command("web"), s.host)
	output, err := command("admin", "user", "create", "--admin", "--username", user, "--password", password, "--email", user+"@"+mirrorName).CombinedOutput()
	NewWithT(t).Expect(err).To(Succeed(), "%s", output)
	return s
}

func (s *gitea) blobFile(d digest.Digest) string {
	return filepath.Join(s.dir, "data/packages", d.Encoded()[:2], d.Encoded()[2:4], d.Encoded())
}
