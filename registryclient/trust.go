package registryclient

import (
	"crypto/tls"
	"fmt"
	"maps"
	"slices"

	"github.com/releasemeta/releasemeta/internal/sitefile"
	"github.com/releasemeta/releasemeta/registryclient/internal/transport"
)

// Trust is a client's TLS configuration: the CAs it trusts and the certificates it presents. Hosts are host[:port],
// and match only with the same port.
//
// A registry's CAs and its insecure setting also apply to its token service and blob store, in addition to
// those hosts' own settings, but only for requests made for that registry. Its client certificate goes to its
// token service too, but never to the target of a redirect.
type Trust struct {
	// CABundle is PEM that adds to the system's roots, for every host.
	CABundle []byte
	// HostCABundles is PEM that adds to the roots for one host each. A key may also be
	// host..port, so the Data of OpenShift's additionalTrustedCA ConfigMap fits as it is. Every
	// key is a host: the ca-bundle.crt of other ConfigMaps belongs in CABundle.
	HostCABundles map[string]string
	// ClientCertificates are shown to one host each.
	ClientCertificates map[string]tls.Certificate
	// CertsDirs are directories like /etc/containers/certs.d, with a subdirectory for each host:
	// its *.crt files are authorities, and X.cert with X.key is a client certificate. The first
	// directory that has a host wins. They are read once, and need not exist. A file that cannot be
	// used affects only its own host.
	CertsDirs []string
	// InsecureHosts are reached with unverified TLS, and failing that with plain HTTP. "*" is every host.
	InsecureHosts []string
}

// WithTrust adds to the client's trust. [Client.SetTrust] replaces it later.
func WithTrust(trust Trust) Option {
	return func(c *config) error {
		// Checked on its own, since a good bundle before it would hide a bad one.
		if err := transport.CheckBundle(trust.CABundle); err != nil {
			return fmt.Errorf("CA bundle: %w", err)
		}
		t := &c.trust
		t.CABundle = slices.Concat(t.CABundle, []byte("\n"), sitefile.Text(trust.CABundle))
		t.CertsDirs = append(t.CertsDirs, trust.CertsDirs...)
		t.InsecureHosts = append(t.InsecureHosts, trust.InsecureHosts...)
		if t.HostCABundles == nil {
			t.HostCABundles, t.ClientCertificates = map[string]string{}, map[string]tls.Certificate{}
		}
		for host, pem := range trust.HostCABundles {
			t.HostCABundles[host] += pem + "\n"
		}
		maps.Copy(t.ClientCertificates, trust.ClientCertificates)
		return nil
	}
}

// WithCABundle adds PEM certificates to the system's roots, for every host. The proxy settings
// stay. An empty bundle adds nothing.
func WithCABundle(pem []byte) Option { return WithTrust(Trust{CABundle: pem}) }

// WithInsecureHosts lets each host[:port] be reached with unverified TLS, and failing that with
// plain HTTP. Logins go to it either way. "*" is every host.
func WithInsecureHosts(hosts ...string) Option { return WithTrust(Trust{InsecureHosts: hosts}) }
