// Package printable keeps text from users and registries inert in errors, logs and terminals.
package printable

import (
	"strconv"
	"strings"
	"unicode"
)

// maxShort is longer than any valid image reference.
const maxShort = 700

// Text escapes every character that a terminal would act on or hide, line breaks included.
func Text(s string) string {
	var out strings.Builder
	for _, r := range s {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// Short is Text, cut to a length that fits in an error message.
func Short(s string) string { return Text(cut(s)) }

// Quote is Short in double quotes.
func Quote(s string) string { return strconv.Quote(cut(s)) }

func cut(s string) string {
	if len(s) <= maxShort {
		return s
	}
	return strings.ToValidUTF8(s[:maxShort], "") + "…"
}
