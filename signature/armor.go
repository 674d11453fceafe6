package signature

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"

	"github.com/releasemeta/releasemeta/signature/internal/pgp"
)

var beginLine = regexp.MustCompile(`-----BEGIN ([A-Z0-9 ]{1,40})-----`)

// splitArmor returns the packets of all the OpenPGP blocks in text, and its PEM blocks. It finds the blocks itself,
// since the OpenPGP and PEM libraries read only the first, or silently skip a damaged one.
func splitArmor(text []byte) (packets []byte, pemBlocks [][]byte, err error) {
	for blocks := 0; ; blocks++ {
		begin := beginLine.FindSubmatchIndex(text)
		if begin == nil {
			return packets, pemBlocks, nil
		}
		label := text[begin[2]:begin[3]]
		endLine := fmt.Appendf(nil, "-----END %s-----", label)
		body, rest, isClosed := bytes.Cut(text[begin[0]:], endLine)
		block := append(trimLines(body), endLine...)
		switch {
		case bytes.Contains(label, []byte("PRIVATE")), bytes.Contains(label, []byte("SECRET")):
			return nil, nil, pgp.ErrPrivateKey
		case !isClosed || beginLine.Match(text[begin[1]:len(text)-len(rest)]):
			return nil, nil, errors.New("a key is cut short: its END line is missing")
		case blocks == maxKeys:
			return nil, nil, errTooManyKeys
		case string(label) == "PGP PUBLIC KEY BLOCK":
			more, err := pgp.Dearmor(block)
			if err != nil {
				return nil, nil, err
			}
			packets = append(packets, more...)
		default:
			pemBlocks = append(pemBlocks, block)
		}
		text = rest
	}
}

// trimLines removes the indentation that a key keeps when it is copied out of YAML or a web page.
func trimLines(text []byte) (trimmed []byte) {
	for line := range bytes.Lines(bytes.TrimSpace(text)) {
		trimmed = append(append(trimmed, bytes.TrimSpace(line)...), '\n')
	}
	return trimmed
}
