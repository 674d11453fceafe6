// Package printable keeps text from users and registries inert in errors, logs and terminals.
package printable

import (
	"fmt"
	"regexp"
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
func Some(names []string) string {
	const shown = 5
	var list strings.Builder
	for i, name := range names[:min(len(names), shown)] {
		if i > 0 {
			list.WriteString(", ")
		}
		list.WriteString(Short(name))
	}
	if len(names) > shown {
		fmt.Fprintf(&list, " and %d more", len(names)-shown)
	}
	return list.String()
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
