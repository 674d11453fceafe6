package main

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"time"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/pullsecret"
	"github.com/releasemeta/releasemeta/internal/safeyaml"
	"github.com/releasemeta/releasemeta/internal/userfile"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
)

const (
	maxCAFileSize = 16 << 20
	storeTimeout  = 30 * time.Second
)

func (f *flags) loadRules(reader *mirror.Reader) (*mirror.Set, error) {
	rules, err := reader.Load(f.mirrors...)
	if err != nil {
		return nil, badInput("--mirrors: %w", err)
	}
	for _, overrides := range f.registryOverrides {
		forced, err := mirror.ParseRegistryOverrides(overrides)
		if err != nil {
			return nil, badInput("--registry-overrides: %w", err)
		}
		rules = append(rules, forced...)
	}
	set, err := mirror.New(rules...)
	if err != nil {
		return nil, inputError{err}
	}
	return set, nil
}

func (f *flags) loadPullSecret() ([]byte, error) {
	var secrets [][]byte
	for _, path := range f.registryConfigs {
		data, err := userfile.Read(path, pullsecret.MaxFileSize)
		if err != nil {
			return nil, badInput("--registry-config: %w", err)
		}
		secret, err := registryclient.ParsePullSecretFile(data)
		if err != nil {
			return nil, badInput("--registry-config: %s: %w", path, err)
		}
		secrets = append(secrets, secret)
	}
	return registryclient.MergePullSecrets(secrets...)
}

func (f *flags) newClient(rules *mirror.Set, logger *slog.Logger) (*registryclient.Client, error) {
	opts := []registryclient.Option{registryclient.WithMirrors(rules), registryclient.WithLogger(logger)}
	if len(f.registryConfigs) == 0 {
		opts = append(opts, registryclient.WithLocalLogins())
	}
	for _, path := range f.caFiles {
		pem, err := readCAFile(path)
		if err != nil {
			return nil, badInput("--ca-file: %w", err)
		}
		opts = append(opts, registryclient.WithCABundle(pem))
	}
	for _, host := range f.insecureHosts {
		if err := address.CheckHost(host); err != nil {
			return nil, badInput("--insecure-host %q: %w", address.Redact(host), err)
		}
	}
	for _, dir := range f.certsDirs {
		if _, err := os.Stat(dir); err != nil {
			return nil, badInput("--certs-dir: %w", err)
		}
	}
	opts = append(opts, registryclient.WithTrust(registryclient.Trust{CertsDirs: f.certsDirs, InsecureHosts: f.insecureHosts}))
	client, err := registryclient.New(opts...)
	if err != nil {
		return nil, badInput("--certs-dir: %w", err) // All else has been checked.
	}
	return client, nil
}

// newStoreClient returns the client for a signature store's URL. It trusts --ca-file, and follows
// the proxy variables.
func (f *flags) newStoreClient() (*http.Client, error) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	for _, path := range f.caFiles {
		pem, err := readCAFile(path)
		if err != nil {
			return nil, badInput("--ca-file: %w", err)
		}
		roots.AppendCertsFromPEM(pem)
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}}
	return &http.Client{Transport: transport, Timeout: storeTimeout}, nil
}

// readCAFile returns the certificates in a PEM file, or in an install-config.yaml.
func readCAFile(path string) ([]byte, error) {
	data, err := userfile.Read(path, maxCAFileSize)
	if err != nil {
		return nil, err
	}
	if len(data) > maxCAFileSize {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", path, maxCAFileSize>>20)
	}
	data = userfile.Text(data)
	if holdsCertificate(data) {
		return data, nil
	}
	configs, err := safeyaml.Decode[struct {
		BaseDomain string `yaml:"baseDomain"`
		Bundle     string `yaml:"additionalTrustBundle"`
	}](data, maxCAFileSize)
	for _, config := range configs {
		switch bundle := []byte(config.Bundle); {
		case holdsCertificate(bundle):
			return bundle, nil
		case config.BaseDomain != "" && config.Bundle == "":
			return nil, fmt.Errorf("%s has no additionalTrustBundle", path)
		case config.Bundle != "":
			return nil, fmt.Errorf("%s has no PEM certificate in additionalTrustBundle: want a | after the key, and the certificate's lines indented under it", path)
		}
	}
	switch {
	case len(bytes.TrimSpace(data)) == 0:
		return nil, fmt.Errorf("%s is empty", path)
	case err != nil && bytes.Contains(data, []byte("additionalTrustBundle")):
		return nil, fmt.Errorf("%s is not YAML: %w", path, err)
	case bytes.Contains(data, []byte("BEGIN CERTIFICATE")):
		return nil, fmt.Errorf("%s has a certificate that does not parse: want its lines whole, each ended by LF or CRLF, with no indent or quotes", path)
	}
	return nil, fmt.Errorf("%s is neither PEM certificates nor an install-config.yaml; convert DER with openssl x509 -inform der", path)
}

func holdsCertificate(pem []byte) bool { return x509.NewCertPool().AppendCertsFromPEM(pem) }
