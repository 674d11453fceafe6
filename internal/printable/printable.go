// Package printable keeps text from users and registries inert in errors, logs and terminals.
package printable

import (
	"fmt"
	"math/bits"
	"regexp"
	"slices"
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

// Some joins the first five of some names, and counts the rest.
func Some(names []string) string { return firstFew(names, ", ", " ") }

// SomeClauses is [Some] for texts that have commas of their own.
func SomeClauses(clauses []string) string { return firstFew(clauses, "; ", "; ") }

func firstFew(texts []string, separator, beforeRest string) string {
	shown := slices.Clone(texts[:min(len(texts), 5)])
	for i := range shown {
		shown[i] = Short(shown[i])
	}
	if rest := len(texts) - len(shown); rest > 0 {
		return fmt.Sprintf("%s%sand %d more", strings.Join(shown, separator), beforeRest, rest)
	}
	return strings.Join(shown, separator)
}

// Limit returns a size in the largest of bytes, KiB and MiB that it fills, rounded down.
func Limit(bytes int64) string {
	unit := min(bits.Len64(uint64(bytes/2))/10, 2) //nolint:gosec // No limit is negative.
	return fmt.Sprint(bytes>>(10*unit), []string{" bytes", " KiB", " MiB"}[unit])
}

// Count returns a number and a noun, which gets an s unless the number is 1.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

var plainWord = regexp.MustCompile(`^[\w./:@+-]+$`)

// ShellWord returns text as one word of a POSIX shell's command, for a person to copy.
func ShellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(Text(text), "'", `'\''`) + "'"
}
