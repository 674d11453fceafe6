package transport

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/sitefile"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failure"
)

// Trust is documented as registryclient.Trust.
type Trust struct {
	CABundle           []byte
	HostCABundles      map[string]string
	ClientCertificates map[string]tls.Certificate
	CertsDirs          []string
	InsecureHosts      []string
}

// everyHost may stand among the insecure hosts.
const everyHost = "*"

// loadedTrust is Trust, checked and with its files read. Its maps are by trustKey.
type loadedTrust struct {
	all      material
	hosts    map[string]*material
	insecure map[string]bool
}

type material struct {
	authorities [][]byte // PEM.
	// authorityDER has the same certificates, each on its own.
	authorityDER map[string]bool
	certificates []tls.Certificate
	// skipped is why a CA file in the host's certs.d directory was left out, and broken why its client
	// certificate cannot be used. As on a node, neither matters until the host is contacted.
	skipped, broken error
}

func (t Trust) load() (*loadedTrust, error) {
	loaded := &loadedTrust{hosts: map[string]*material{}, insecure: map[string]bool{}}
	if err := loaded.all.addAuthorities(t.CABundle); err != nil {
		return nil, fmt.Errorf("CA bundle: %w", err)
	}
	for _, host := range slices.Sorted(maps.Keys(t.HostCABundles)) {
		err := loaded.forHost(host, func(m *material) error { return m.addAuthorities([]byte(t.HostCABundles[host])) })
		if err != nil {
			return nil, fmt.Errorf("CA bundle for %w", err)
		}
	}
	for _, host := range slices.Sorted(maps.Keys(t.ClientCertificates)) {
		err := loaded.forHost(host, func(m *material) error { return m.addCertificate(t.ClientCertificates[host]) })
		if err != nil {
			return nil, fmt.Errorf("client certificate for %w", err)
		}
	}
	if err := loaded.addCertsDirs(t.CertsDirs); err != nil {
		return nil, err
	}
	for _, host := range t.InsecureHosts {
		if err := address.CheckHost(host); err != nil && host != everyHost {
			return nil, fmt.Errorf("insecure host %s: %w", printable.Quote(address.Redact(host)), err)
		}
		loaded.insecure[trustKey(host)] = true
	}
	return loaded, nil
}

func (l *loadedTrust) isInsecure(host string) bool {
	return len(l.insecure) > 0 && (l.insecure[everyHost] || l.insecure[trustKey(host)])
}

// unusableFor returns a failure if a registry has a client certificate that cannot be used.
func (l *loadedTrust) unusableFor(registry string) error {
	if m := l.hosts[trustKey(registry)]; m != nil && m.broken != nil {
		return &failure.Error{Class: metadata.ErrTLS, Cause: errclass.ErrBadCertsDir, Text: printable.Text(m.broken.Error()), Contact: failure.NotAsked}
	}
	return nil
}

// explain adds to a TLS failure the file that may have been meant to prevent it.
func (l *loadedTrust) explain(f *failure.Error, hop Hop) *failure.Error {
	for _, host := range []string{hop.URL.Host, hop.Registry.Host} {
		if m := l.hosts[trustKey(host)]; m != nil && cmp.Or(m.skipped, m.broken) != nil {
			explained := *f
			explained.Text += " (left out: " + printable.Text(cmp.Or(m.skipped, m.broken).Error()) + ")"
			return &explained
		}
	}
	return f
}

// forHost takes host[:port], or host..port since a ConfigMap's keys cannot hold a colon.
func (l *loadedTrust) forHost(name string, add func(*material) error) error {
	host := strings.Replace(name, "..", ":", 1)
	err := address.CheckHost(host)
	if key := trustKey(host); err == nil {
		if l.hosts[key] == nil {
			l.hosts[key] = &material{}
		}
		err = add(l.hosts[key])
	}
	if err != nil {
		return fmt.Errorf("%s: %w", printable.Quote(address.Redact(name)), err)
	}
	return nil
}

// CheckBundle returns an error unless pem is blank or holds a certificate.
func CheckBundle(pem []byte) error { return new(material).addAuthorities(pem) }

func (m *material) addAuthorities(pem []byte) error {
	pem = sitefile.Text(pem)
	if len(bytes.TrimSpace(pem)) == 0 {
		return nil
	}
	if !x509.NewCertPool().AppendCertsFromPEM(pem) {
		return errors.New("it holds no PEM certificate")
	}
	m.authorities, m.authorityDER = append(m.authorities, pem), withCertificates(m.authorityDER, pem)
	return nil
}

func (m *material) addCertificate(certificate tls.Certificate) error {
	if len(certificate.Certificate) == 0 || certificate.PrivateKey == nil {
		return errors.New("it needs a certificate and a private key")
	}
	m.certificates = append(m.certificates, certificate)
	return nil
}

func (m *material) addTo(config *tls.Config) {
	config.Certificates = slices.Concat(m.certificates, config.Certificates)
	if len(m.authorities) == 0 {
		return
	}
	if config.RootCAs != nil {
		config.RootCAs = config.RootCAs.Clone()
	} else if system, err := x509.SystemCertPool(); err == nil {
		config.RootCAs = system
	} else {
		config.RootCAs = x509.NewCertPool() // A scratch container has no roots of its own.
	}
	for _, pem := range m.authorities {
		config.RootCAs.AppendCertsFromPEM(pem)
	}
}
