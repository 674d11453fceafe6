package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/releasemeta/releasemeta/signature"
)

const storeTimeout = 30 * time.Second

// openStore returns the signature store that one --signatures names.
func (a *app) openStore(name string, client *http.Client) (signature.Store, error) {
	if path := strings.TrimPrefix(name, "file://"); !strings.Contains(path, "://") {
		return signature.LoadStore(path)
	}
	if a.disk != nil {
		return nil, errors.New("with --from nothing uses the network, so want a file or a directory")
	}
	return signature.URLStore(name, client)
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
