package signing

import (
	"slices"

	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/printable"
)

const (
	// MaxSignatureSize limits one signature, and what it decompresses to. Real ones have about 1 KiB.
	MaxSignatureSize = 64 << 10
	// MaxSignatures limits the signatures of one digest in one place.
	MaxSignatures = 128
)

// The verdicts. Package signature exports and documents them.
var (
	ErrUnsigned    = errclass.New("Unsigned", "no signature")
	ErrUntrusted   = errclass.New("Untrusted", "no trusted signature")
	ErrUnsupported = errclass.New("Unsupported", "unsupported")
)

// Rejections collects why signatures were not accepted, each reason once.
type Rejections []string

// Add records a reason, which reads on from "a signature", as "has expired" does.
func (r *Rejections) Add(reason error) {
	if text := "a signature " + reason.Error(); !slices.Contains(*r, text) {
		*r = append(*r, text)
	}
}

// String returns the first few reasons.
func (r Rejections) String() string { return printable.SomeClauses(r) }
