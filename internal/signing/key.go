package signing

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/printable"
)

// maxRSABits bounds the time that a key from a payload can make one verification take.
const maxRSABits = 8192

// PublicKey is a public key.
type PublicKey struct {
	// fingerprint is the SHA-256 of the key's DER form.
	fingerprint string
	verifies    func(claim, signature []byte) bool
}

// ParsePublicKey reads the first PEM block of text, as a node does: an ECDSA, RSA or Ed25519 public key.
func ParsePublicKey(text []byte) (PublicKey, error) {
	block, _ := pem.Decode(text)
	var public crypto.PublicKey
	var err error
	switch {
	case block == nil:
		return PublicKey{}, errors.New("the key is not valid PEM")
	case block.Type == "PUBLIC KEY":
		public, err = x509.ParsePKIXPublicKey(block.Bytes)
	case block.Type == "RSA PUBLIC KEY":
		public, err = x509.ParsePKCS1PublicKey(block.Bytes)
	default:
		return PublicKey{}, fmt.Errorf("%w: want a public key, and not a %s", ErrUnsupported, printable.Short(block.Type))
	}
	if err != nil {
		return PublicKey{}, errors.New("the PEM public key is damaged, or of an unknown algorithm")
	}
	key := PublicKey{fingerprint: digest.FromBytes(block.Bytes).String()}
	// A node hashes with SHA-256 whatever the key's size.
	switch public := public.(type) {
	case *ecdsa.PublicKey:
		key.verifies = func(claim, signature []byte) bool { return ecdsa.VerifyASN1(public, sum(claim), signature) }
	case *rsa.PublicKey:
		if public.N.BitLen() > maxRSABits {
			return PublicKey{}, fmt.Errorf("%w: the RSA key has more than the limit of %d bits", ErrUnsupported, maxRSABits)
		}
		key.verifies = func(claim, signature []byte) bool {
			return rsa.VerifyPKCS1v15(public, crypto.SHA256, sum(claim), signature) == nil
		}
	case ed25519.PublicKey:
		key.verifies = func(claim, signature []byte) bool { return ed25519.Verify(public, claim, signature) }
	default:
		return PublicKey{}, fmt.Errorf("%w: the key is not ECDSA, RSA or Ed25519", ErrUnsupported)
	}
	return key, nil
}

func sum(data []byte) []byte {
	hash := sha256.Sum256(data)
	return hash[:]
}
