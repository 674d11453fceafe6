package transport

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/sitefile"
)

// addCertsDirs reads <root>/<host[:port]>/. As for podman, the first root that has a host wins,
// and a root need not exist.
func (l *loadedTrust) addCertsDirs(roots []string) error {
	seen := map[string]bool{}
	for _, root := range roots {
		entries, err := os.ReadDir(root)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for _, entry := range entries {
			host, dir := entry.Name(), filepath.Join(root, entry.Name())
			if info, err := os.Stat(dir); err != nil || !info.IsDir() || address.CheckHost(host) != nil || seen[trustKey(host)] {
				continue
			}
			seen[trustKey(host)] = true
			if l.hosts[trustKey(host)] == nil {
				l.hosts[trustKey(host)] = &material{}
			}
			l.hosts[trustKey(host)].addDirectory(dir)
		}
	}
	return nil
}

func (m *material) addDirectory(dir string) {
	entries, err := os.ReadDir(dir)
	m.skipped = cmp.Or(m.skipped, err)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch err := m.addFile(path); {
		case err == nil:
		case filepath.Ext(path) == ".crt":
			m.skipped = cmp.Or(m.skipped, fmt.Errorf("%s: %w", path, err))
		default:
			m.broken = cmp.Or(m.broken, fmt.Errorf("%s: %w", path, err))
		}
	}
}

func (m *material) addFile(path string) error {
	extension := filepath.Ext(path)
	stem := strings.TrimSuffix(path, extension)
	switch extension {
	case ".crt":
		pem, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		return m.addAuthorities(pem)
	case ".cert":
		certificate, certificateErr := os.ReadFile(path)
		key, keyErr := os.ReadFile(stem + ".key")
		if err := errors.Join(certificateErr, keyErr); err != nil {
			return fmt.Errorf("a client certificate needs its .key (a CA's file ends in .crt): %w", err)
		}
		pair, err := tls.X509KeyPair(sitefile.Text(certificate), sitefile.Text(key))
		if err != nil {
			return err
		}
		return m.addCertificate(pair)
	case ".key":
		if _, err := os.Stat(stem + ".cert"); err != nil {
			return fmt.Errorf("a client key needs its .cert: %w", err)
		}
	}
	return nil
}
