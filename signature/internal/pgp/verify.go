package pgp

import (
	"bytes"
	"crypto"
	"errors"
	"fmt"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
)

var (
	errAltered    = errors.New("does not match what it signs: it was altered")
	errMalformed  = errors.New("is malformed, or of an unsupported version or algorithm")
	errKeyExpired = errors.New("is by a key that has expired, or is dated in the future")
	errKeyRevoked = errors.New("is by a key that has been revoked")
)

// Verify returns the content of a signed message, and the fingerprint of the primary key that signed it. An error's
// text is worded to follow "a signature".
func (k Keyring) Verify(signed []byte) (content []byte, signer string, err error) {
	m, err := parseMessage(signed)
	if err != nil {
		return nil, "", err
	}
	keys := openpgp.EntityList(k).KeysByIdUsage(m.header.KeyId, packet.KeyFlagSign)
	switch {
	case len(keys) == 0:
		return nil, "", fmt.Errorf("is by another key, %016X", m.header.KeyId)
	case m.header.Hash == crypto.SHA1:
		return nil, "", errors.New("uses SHA-1, which can be forged")
	}
	verify := m.verifyCurrent
	if bytes.HasPrefix(m.signature.Contents, []byte{3}) {
		verify = m.verifyV3
	}
	entity, err := verify(k, time.Now())
	if err != nil {
		return nil, "", err
	}
	return m.content, fingerprint(entity.PrimaryKey), nil
}

// verifyCurrent verifies a signature of version 4 or later.
func (m *message) verifyCurrent(keyring Keyring, now time.Time) (*openpgp.Entity, error) {
	signature, ok := parse[*packet.Signature](m.signature)
	if !ok || signature.IssuerKeyId == nil || !m.announces(*signature.IssuerKeyId, signature.SigType, signature.Hash) {
		return nil, errMalformed
	}
	config := &packet.Config{Time: func() time.Time { return now }}
	signer, err := openpgp.CheckDetachedSignature(openpgp.EntityList(keyring), bytes.NewReader(m.content), join(m.signature), config)
	switch {
	case err == nil:
		return signer, nil
	case errors.Is(err, pgperrors.ErrKeyExpired):
		return nil, errKeyExpired
	case errors.Is(err, pgperrors.ErrKeyRevoked):
		return nil, errKeyRevoked
	case errors.Is(err, pgperrors.ErrSignatureExpired) && signature.CreationTime.After(now):
		return nil, errors.New("is dated in the future: check this machine's clock")
	case errors.Is(err, pgperrors.ErrSignatureExpired):
		return nil, errors.New("has expired")
	case signer != nil:
		return nil, errors.New("has a critical notation that is unknown")
	}
	return nil, errAltered
}

// announces reports whether the header agrees with the signature. The cluster-version operator goes
// by the header, and so rejects a message where they differ.
func (m *message) announces(keyID uint64, signatureType packet.SignatureType, hash crypto.Hash) bool {
	return m.header.KeyId == keyID && m.header.SigType == signatureType && m.header.Hash == hash
}
