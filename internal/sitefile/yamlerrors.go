package sitefile

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/releasemeta/releasemeta/internal/printable"
)

// These are causes of syntax errors, most of them from copying out of a web page.
var (
	tabIndent    = regexp.MustCompile(`(?m)^ *\t`)
	noBreakSpace = regexp.MustCompile(`(?m)(^ *|[:-])\x{a0}`)
	codeFence    = regexp.MustCompile("(?m)^```")
	slashComment = regexp.MustCompile(`(?m)^\s*//`)
)

// quotedValue is how the library shows a value, or an anchor's name, which may be a password that starts with *.
var quotedValue = regexp.MustCompile("(?s) `.*`|: (?:map\\[|\\[\\]).*|(anchor) '[^']*'")

func describeYAMLError(err error, data []byte) error {
	text := strings.TrimPrefix(err.Error(), "yaml: ")
	if typeErr, ok := errors.AsType[*yaml.TypeError](err); ok {
		text = typeErr.Errors[0]
	}
	return errors.New(printable.Short(quotedValue.ReplaceAllString(text, "$1")) + advice(text, data))
}

// advice says what to do about one of the library's syntax errors, which name only a symptom.
func advice(text string, data []byte) string {
	has := func(symptoms ...string) bool {
		return slices.ContainsFunc(symptoms, func(symptom string) bool { return strings.Contains(text, symptom) })
	}
	misplaced := has("did not find expected", "could not find expected", "not allowed in this context")
	switch {
	case has("cannot start any token") && codeFence.Match(data):
		return " (remove the Markdown fence of backquotes around it)"
	case misplaced && noBreakSpace.Match(data):
		return " (replace its no-break spaces, U+00A0, with plain ones)"
	case misplaced && slashComment.Match(data):
		return " (remove the comments that start with //)"
	case has("UTF-8", "control characters"):
		return " (save it as UTF-8 text)"
	case has("tab character"), has("cannot start any token") && tabIndent.Match(data):
		return " (indent with spaces, not tabs)"
	case has("unknown anchor", "alphabetic or numeric character"):
		return " (put quotes around a value that starts with *, such as a wildcard)"
	case has("end of stream", "document indicator", "escape character"):
		return " (a quote is not closed, or has a backslash that is no escape)"
	case has("expected ',' or"):
		return " (a bracket is not closed, or a comma is missing)"
	case has("cannot start any token"):
		return " (put quotes around a value that starts with @, % or a backquote)"
	case misplaced:
		return " (check the indentation and the colons near that line, put quotes around an IPv6 address, and fill in any template)"
	}
	return ""
}
