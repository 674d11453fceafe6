package pgp

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"github.com/releasemeta/releasemeta/internal/printable"
)

// maxArmorLine is needed because the library's time grows with the square of a header line's length.
const maxArmorLine = 1024

// ErrPrivateKey is the error for a private key where a public one belongs.
var ErrPrivateKey = errors.New("it holds a private key: give only the public one")

// Keyring is a list of public keys.
type Keyring openpgp.EntityList

// Dearmor returns the packets in one armoured block.
func Dearmor(text []byte) ([]byte, error) {
	for line := range bytes.Lines(text) {
		if len(line) > maxArmorLine {
			return nil, fmt.Errorf("the OpenPGP key has a line over the limit of %d bytes", maxArmorLine)
		}
	}
	if block, err := armor.Decode(bytes.NewReader(text)); err == nil {
		if data, err := io.ReadAll(block.Body); err == nil {
			return data, nil
		}
	}
	return nil, errors.New("the OpenPGP key's armour is damaged (a blank line must follow its header)")
}

// IsKeyring reports whether data starts as a binary key does, public or private.
func IsKeyring(data []byte) bool { return startsWith(data, tagPublicKey, tagPrivateKey) }

// startsWith reports whether the first packet has one of the tags, in the new or the old format.
func startsWith(data []byte, tags ...byte) bool {
	return len(data) > 0 && slices.ContainsFunc(tags, func(tag byte) bool { return data[0] == 0xc0|tag || data[0]&^3 == 0x80|tag<<2 })
}

// ReadKeyring reads binary keys. There is at least one, unless it fails.
func ReadKeyring(data []byte) (Keyring, error) {
	packets, err := keyPackets(data)
	if err != nil {
		return nil, err
	}
	return readEntities(packets)
}

// ReadPinned reads only the primary keys with the given fingerprints, out of data that nobody
// vouches for. A fingerprint does not cover subkeys, so they are left out. There may be no key left.
func ReadPinned(data []byte, fingerprints []string) (Keyring, error) {
	packets, err := keyPackets(data)
	if err != nil {
		return nil, err
	}
	isPinned := func(key *packet.PublicKey) bool { return slices.Contains(fingerprints, fingerprint(key)) }
	// Drop the other keys before the library verifies their self-signatures, which a huge key makes slow.
	var kept []*packet.OpaquePacket
	keeping := false
	for _, p := range packets {
		if p.Tag == tagPublicKey || p.Tag == tagPublicSubkey {
			key, ok := parse[*packet.PublicKey](p)
			keeping = ok && !key.IsSubkey && isPinned(key)
		}
		if keeping {
			kept = append(kept, p)
		}
	}
	if len(kept) == 0 {
		return nil, nil
	}
	keys, err := readEntities(kept)
	// The library may take bytes that trail within a packet for further packets, so filter again.
	keys = slices.DeleteFunc(keys, func(key *openpgp.Entity) bool { return !isPinned(key.PrimaryKey) })
	for _, key := range keys {
		key.Subkeys = nil
	}
	return keys, err
}

// keyPackets returns the packets that make up public keys, and drops others, such as gpg's trust packets.
func keyPackets(data []byte) (kept []*packet.OpaquePacket, err error) {
	packets, err := split(data)
	if err != nil {
		return nil, fmt.Errorf("invalid OpenPGP key: %w", err)
	}
	for _, p := range packets {
		switch p.Tag {
		case tagPrivateKey, tagPrivateSubkey:
			return nil, ErrPrivateKey
		case tagPublicKey, tagPublicSubkey, tagUserID, tagUserAttribute, tagSignature:
			kept = append(kept, p)
		}
	}
	return kept, nil
}

func readEntities(packets []*packet.OpaquePacket) (Keyring, error) {
	keys, err := openpgp.ReadKeyRing(join(packets...))
	if err != nil {
		return nil, fmt.Errorf("invalid OpenPGP key: %s", printable.Short(err.Error()))
	}
	// The library needs a self-signature to tell whether a key has expired, and panics without one.
	keys = slices.DeleteFunc(keys, func(key *openpgp.Entity) bool {
		selfSignature, _ := key.PrimarySelfSignature()
		return selfSignature == nil
	})
	if len(keys) == 0 {
		return nil, errors.New("invalid OpenPGP key: there is none with a valid self-signature")
	}
	return Keyring(keys), nil
}

func fingerprint(key *packet.PublicKey) string { return fmt.Sprintf("%X", key.Fingerprint) }
