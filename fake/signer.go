package fake

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/signing"
)

// Signer is a key for tests, which makes OpenPGP and sigstore signatures. The same name always gives
// the same key and the same signatures, so anyone can forge them: never trust one outside a test.
type Signer struct {
	name string
	key  *ecdsa.PrivateKey
}

// NewSigner returns the signer with a name, which may be any text.
func NewSigner(name string) *Signer {
	seed := sha256.Sum256([]byte("fake.Signer " + name))
	seed[0] &= 0x7f // This keeps it below the order of the curve.
	return &Signer{name, must(ecdsa.ParseRawPrivateKey(elliptic.P256(), seed[:]))}
}

// PEMKey returns the public key that verifies what [Registry.AddSignatures] adds, as cosign.pub holds it.
func (s *Signer) PEMKey() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(&s.key.PublicKey))})
}

// sign returns the SHA-256 of data, and its signature in ASN.1.
func (s *Signer) sign(data []byte) (sum [sha256.Size]byte, signature []byte) {
	sum = sha256.Sum256(data)
	// Without a source of randomness the signature is that of RFC 6979, which never changes.
	return sum, must(s.key.Sign(nil, sum[:], crypto.SHA256))
}

func claim(claimType signing.ClaimType, identity string, d digest.Digest) []byte {
	must(0, d.Validate())
	return fmt.Appendf(nil, `{"critical":{"identity":{"docker-reference":%s},"image":{"docker-manifest-digest":%q},"type":%q},"optional":{}}`,
		must(json.Marshal(identity)), d, claimType)
}
