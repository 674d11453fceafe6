package sitefile

import (
	"bytes"
	"crypto/x509"
	"fmt"
)

const maxCAFileSize = 16 << 20

// ReadCertificates returns the certificates in a PEM file, or in an install-config.yaml.
func ReadCertificates(path string) ([]byte, error) {
	data, err := Read(path, maxCAFileSize)
	if err != nil {
		return nil, err
	}
	if len(data) > maxCAFileSize {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", path, maxCAFileSize>>20)
	}
	data = Text(data)
	if holdsCertificate(data) {
		return data, nil
	}
	configs, err := DecodeYAML[struct {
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
