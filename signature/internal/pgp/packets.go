// Package pgp reads OpenPGP public keys, and verifies signed messages with them.
package pgp

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/ProtonMail/go-crypto/openpgp/packet"
)

// Packet tags, from RFC 4880, section 4.3.
const (
	tagSignature     = 2
	tagOnePass       = 4
	tagPrivateKey    = 5
	tagPublicKey     = 6
	tagPrivateSubkey = 7
	tagCompressed    = 8
	tagLiteral       = 11
	tagUserID        = 13
	tagPublicSubkey  = 14
	tagUserAttribute = 17
)

// maxPackets has room for keys that many others have certified.
const maxPackets = 4096

// split returns the packets in data, without parsing their bodies.
func split(data []byte) (packets []*packet.OpaquePacket, err error) {
	source := bytes.NewReader(data)
	for reader := packet.NewOpaqueReader(source); source.Len() > 0; {
		next, err := reader.Next()
		if err != nil {
			return nil, errors.New("it is damaged or cut short")
		}
		packets = append(packets, next)
		if len(packets) > maxPackets {
			return nil, fmt.Errorf("it has more than the limit of %d packets", maxPackets)
		}
	}
	return packets, nil
}

// parse returns a packet's content, if it is a valid T.
func parse[T packet.Packet](opaque *packet.OpaquePacket) (T, bool) {
	parsed, err := opaque.Parse()
	typed, ok := parsed.(T)
	return typed, ok && err == nil
}

// join is the reverse of split.
func join(packets ...*packet.OpaquePacket) io.Reader {
	var joined bytes.Buffer
	for _, p := range packets {
		_ = p.Serialize(&joined) // A buffer takes every write.
	}
	return &joined
}
