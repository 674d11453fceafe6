package fbc

import "io"

// maxString is far longer than any name, range or message that is kept.
const maxString = 4096

// thinner takes out of JSON what is most of a catalog and never matters: indentation, and the ends of long strings,
// such as manifests in base64. That takes a tenth of the time that package json would spend on them. It leaves every
// line break, and every byte that could make the text invalid.
type thinner struct {
	source                io.Reader
	isInString, isEscaped bool
	isAtLineStart         bool
	// room is how much more of the present string is kept.
	room int
}

func (t *thinner) Read(p []byte) (kept int, err error) {
	for kept == 0 && err == nil && len(p) > 0 {
		var n int
		n, err = t.source.Read(p)
		kept = t.thin(p[:n])
	}
	return kept, err
}

func (t *thinner) thin(text []byte) (kept int) {
	const longestEscape = len("u0000")
	for _, c := range text {
		switch {
		case !t.isInString && c == ' ' && t.isAtLineStart:
			continue
		case !t.isInString:
			t.isAtLineStart, t.isInString, t.room = c == '\n', c == '"', maxString
		case t.isEscaped:
			t.isEscaped = false
		case c == '\\':
			t.isEscaped, t.room = true, max(t.room, longestEscape)
		case c == '"':
			t.isInString = false
		case t.room > 0:
			t.room--
		case c >= ' ':
			continue
		}
		text[kept] = c
		kept++
	}
	return kept
}
