package pgp

import (
	"crypto"
	"crypto/rsa"
	"encoding/binary"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
)

// v3Header is how a version 3 signature packet starts (RFC 4880, section 5.2.2). The RSA value follows.
type v3Header struct {
	Version, HashedLength uint8
	// Hashed is the signature's type and time, which are hashed after the content.
	Hashed          [5]byte
	KeyID           uint64
	Algorithm, Hash uint8
	HashPrefix      [2]byte
	ValueBits       uint16
}

var v3Hashes = map[uint8]crypto.Hash{8: crypto.SHA256, 9: crypto.SHA384, 10: crypto.SHA512, 11: crypto.SHA224}

// verifyV3 verifies a version 3 RSA signature, which the library cannot. Red Hat signed releases so
// until 2023.
func (m *message) verifyV3(keyring Keyring, now time.Time) (*openpgp.Entity, error) {
	var header v3Header
	size, err := binary.Decode(m.signature.Contents, binary.BigEndian, &header)
	if err != nil {
		return nil, errMalformed
	}
	value, signatureType := m.signature.Contents[size:], packet.SignatureType(header.Hashed[0])
	hash, isKnownHash := v3Hashes[header.Hash]
	algorithm := packet.PublicKeyAlgorithm(header.Algorithm)
	switch {
	case int(header.HashedLength) != len(header.Hashed), len(value) != (int(header.ValueBits)+7)/8,
		algorithm != packet.PubKeyAlgoRSA && algorithm != packet.PubKeyAlgoRSASignOnly,
		!isKnownHash, signatureType != packet.SigTypeBinary, !m.announces(header.KeyID, signatureType, hash):
		return nil, errMalformed
	}
	hasher := hash.New()
	hasher.Write(m.content)
	hasher.Write(header.Hashed[:])
	sum := hasher.Sum(nil)
	for _, key := range openpgp.EntityList(keyring).KeysByIdUsage(header.KeyID, packet.KeyFlagSign) {
		public, isRSA := key.PublicKey.PublicKey.(*rsa.PublicKey)
		if !isRSA || len(value) > public.Size() {
			continue
		}
		// OpenPGP drops the value's leading zeros, and RSA needs them.
		padded := append(make([]byte, public.Size()-len(value)), value...)
		if [2]byte(sum) == header.HashPrefix && rsa.VerifyPKCS1v15(public, hash, sum, padded) == nil {
			return key.Entity, checkValidity(key, now)
		}
	}
	return nil, errAltered
}

// checkValidity checks that a key is neither revoked nor expired, as the library does for later signature versions.
func checkValidity(key openpgp.Key, now time.Time) error {
	selfSignature, identity := key.Entity.PrimarySelfSignature()
	switch {
	case key.Entity.Revoked(now), key.Revoked(now), identity != nil && identity.Revoked(now):
		return errKeyRevoked
	case key.Entity.PrimaryKey.KeyExpired(selfSignature, now), selfSignature.SigExpired(now),
		key.PublicKey.KeyExpired(key.SelfSignature, now), key.SelfSignature.SigExpired(now):
		return errKeyExpired
	}
	return nil
}
