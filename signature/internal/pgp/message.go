package pgp

import (
	"errors"
	"fmt"
	"io"

	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"github.com/releasemeta/releasemeta/internal/signing"
)

var (
	errNotSigned = errors.New("is not a binary OpenPGP message with one signature, as gpg --sign writes")
	errTooLarge  = fmt.Errorf("is over the limit of %d KiB", signing.MaxSignatureSize>>10)
)

// message is a signed message, taken apart and not yet verified.
type message struct {
	// header announces the signature that follows the content.
	header    *packet.OnePassSignature
	content   []byte
	signature *packet.OpaquePacket
}

// IsMessage reports whether data starts as a binary signed message does.
func IsMessage(data []byte) bool { return startsWith(data, tagCompressed, tagOnePass) }

// IsDetached reports whether data starts as a binary signature without its content does.
func IsDetached(data []byte) bool { return startsWith(data, tagSignature) }

// parseMessage accepts one shape, which may be compressed: a one-pass header, the content and a signature.
func parseMessage(data []byte) (*message, error) {
	if len(data) > signing.MaxSignatureSize {
		return nil, errTooLarge
	}
	packets, err := split(data)
	if err == nil && len(packets) == 1 && packets[0].Tag == tagCompressed {
		if data, err = decompress(packets[0]); err != nil {
			return nil, err
		}
		packets, err = split(data)
	}
	if err != nil || len(packets) != 3 || packets[0].Tag != tagOnePass || packets[1].Tag != tagLiteral || packets[2].Tag != tagSignature {
		return nil, errNotSigned
	}
	header, hasHeader := parse[*packet.OnePassSignature](packets[0])
	literal, hasLiteral := parse[*packet.LiteralData](packets[1])
	if !hasHeader || !hasLiteral || !header.IsLast {
		return nil, errNotSigned
	}
	content, err := io.ReadAll(literal.Body)
	return &message{header, content, packets[2]}, err
}

func decompress(p *packet.OpaquePacket) ([]byte, error) {
	compressed, ok := parse[*packet.Compressed](p)
	if !ok {
		return nil, errNotSigned
	}
	data, err := io.ReadAll(io.LimitReader(compressed.Body, signing.MaxSignatureSize+1))
	switch {
	case err != nil:
		return nil, errors.New("is damaged or cut short")
	case len(data) > signing.MaxSignatureSize:
		return nil, errTooLarge
	}
	return data, nil
}
