package fake

import (
	"crypto/sha1" //nolint:gosec // An OpenPGP fingerprint is a SHA-1.
	"encoding/asn1"
	"encoding/base64"
	"encoding/binary"
	"math/big"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/signing"
)

// These numbers are from RFC 4880 and RFC 6637. The packets are written here so that a test which
// uses this package need not link an OpenPGP library.
const (
	pgpSignature, pgpOnePass, pgpPublicKey, pgpLiteral, pgpUserID = 2, 4, 6, 11, 13
	pgpECDSA, pgpSHA256                                           = 19, 8
	pgpOfDocument, pgpOfUserID                                    = 0x00, 0x13
	pgpCreated, pgpIssuer, pgpKeyFlags                            = 2, 16, 27
)

// pgpTime dates every key and signature in 1998, before the clock of a testing/synctest bubble starts.
var pgpTime = binary.BigEndian.AppendUint32(nil, 900_000_000)

// OpenPGPKey returns the armoured public key that verifies what [Signer.OpenPGPSignature] returns.
func (s *Signer) OpenPGPKey() []byte {
	const certifyAndSign = 3
	userID := []byte(s.name)
	certified := slices.Concat(s.hashedKey(), []byte{0xb4}, length32(userID), userID)
	packets := slices.Concat(
		pgpPacket(pgpPublicKey, s.publicKeyBody()),
		pgpPacket(pgpUserID, userID),
		s.signaturePacket(pgpOfUserID, certified, 2, pgpKeyFlags, certifyAndSign))
	text := "-----BEGIN PGP PUBLIC KEY BLOCK-----\n\n"
	for line := range slices.Chunk(packets, 48) {
		text += base64.StdEncoding.EncodeToString(line) + "\n"
	}
	return []byte(text + "=" + base64.StdEncoding.EncodeToString(crc24(packets)) + "\n-----END PGP PUBLIC KEY BLOCK-----\n")
}

// OpenPGPSignature returns a signature which says that the image named identity has a digest. It is
// what a store holds as signature-1, and a ConfigMap in its binaryData.
func (s *Signer) OpenPGPSignature(identity string, d digest.Digest) []byte {
	content := claim(signing.Atomic, identity, d)
	return slices.Concat(
		pgpPacket(pgpOnePass, []byte{3, pgpOfDocument, pgpSHA256, pgpECDSA}, s.keyID(), []byte{1}),
		pgpPacket(pgpLiteral, []byte{'b', 0}, pgpTime, content),
		s.signaturePacket(pgpOfDocument, content))
}

func (s *Signer) publicKeyBody() []byte {
	p256 := []byte{8, 0x2a, 0x86, 0x48, 0xce, 0x3d, 3, 1, 7} // The length of the curve's OID, and the OID.
	return slices.Concat([]byte{4}, pgpTime, []byte{pgpECDSA}, p256, mpi(new(big.Int).SetBytes(must(s.key.PublicKey.Bytes()))))
}

// hashedKey is the key as fingerprints and certifications hash it.
func (s *Signer) hashedKey() []byte {
	body := s.publicKeyBody()
	return slices.Concat([]byte{0x99}, length32(body)[2:], body)
}

func (s *Signer) keyID() []byte {
	fingerprint := sha1.Sum(s.hashedKey()) //nolint:gosec // See the import.
	return fingerprint[len(fingerprint)-8:]
}

// signaturePacket returns a version 4 signature of data, with any further subpackets among the hashed ones.
func (s *Signer) signaturePacket(signatureType byte, data []byte, further ...byte) []byte {
	subpackets := slices.Concat([]byte{5, pgpCreated}, pgpTime, []byte{9, pgpIssuer}, s.keyID(), further)
	hashed := slices.Concat([]byte{4, signatureType, pgpECDSA, pgpSHA256}, length32(subpackets)[2:], subpackets)
	sum, encoded := s.sign(slices.Concat(data, hashed, []byte{4, 0xff}, length32(hashed)))
	var value struct{ R, S *big.Int }
	must(asn1.Unmarshal(encoded, &value))
	noUnhashedSubpackets := []byte{0, 0}
	return pgpPacket(pgpSignature, hashed, noUnhashedSubpackets, sum[:2], mpi(value.R), mpi(value.S))
}

func pgpPacket(tag byte, parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	return slices.Concat([]byte{0xc0 | tag, 0xff}, length32(body), body)
}

func length32(data []byte) []byte {
	return binary.BigEndian.AppendUint32(nil, uint32(len(data))) //nolint:gosec // These are names and keys.
}

// mpi returns a number as OpenPGP writes it, after its length in bits.
func mpi(n *big.Int) []byte {
	return append(binary.BigEndian.AppendUint16(nil, uint16(n.BitLen())), n.Bytes()...) //nolint:gosec // It has 515 bits at most.
}

func crc24(data []byte) []byte {
	crc := uint32(0xb704ce)
	for _, b := range data {
		crc ^= uint32(b) << 16
		for range 8 {
			crc = crc<<1 ^ crc>>23*0x1864cfb
		}
	}
	return binary.BigEndian.AppendUint32(nil, crc)[1:]
}
