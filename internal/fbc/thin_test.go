package fbc

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	. "github.com/onsi/gomega"
)

func FuzzThinningKeepsValidityAndLines(f *testing.F) {
	long := strings.Repeat("x", maxString)
	for _, end := range []string{`"}`, `\u00e9\"\\"}`, `\u00zz"}`, "\n\"}", `\x"}`, `" "}`, "\",\n  \"b\": 1\n 2}"} {
		f.Add(`{"a": "` + long + "more" + end)
	}
	f.Fuzz(func(t *testing.T, text string) {
		g := NewWithT(t)
		thin, err := io.ReadAll(&thinner{source: iotest.HalfReader(strings.NewReader(text))})
		g.Expect(json.Valid(thin), err).To(Equal(json.Valid([]byte(text))))
		g.Expect(bytes.Count(thin, []byte("\n"))).To(Equal(strings.Count(text, "\n")))
		g.Expect(string(thin)).NotTo(HavePrefix(`{"a": "` + long + "more"))
	})
}
