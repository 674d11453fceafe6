package docs_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

var goBlock = regexp.MustCompile("(?s)```go\r?\n(.*?)```")

func TestSnippetsAreCodeThatCompiles(t *testing.T) {
	for page, source := range map[string]string{
		"hypershift.md": "hypershift_test.go",
		"caching.md":    "caching_test.go",
		"disk.md":       "../disk/example_test.go",
		"ggcr.md":       "../ggcr/example_test.go",
		"testing.md":    "../fake/example_test.go",
		"errors.md":     "../metadata/example_test.go",
		"signatures.md": "../signature/example_test.go",
		"../README.md":  "../examples/pin/main.go",
	} {
		g := NewWithT(t)
		text, err := os.ReadFile(page)
		g.Expect(err).To(Succeed())
		code, err := os.ReadFile(source)
		g.Expect(err).To(Succeed())
		blocks := goBlock.FindAllStringSubmatch(string(text), -1)
		g.Expect(blocks).NotTo(BeEmpty(), page)
		for _, block := range blocks {
			g.Expect(words(string(code))).To(ContainSubstring(words(block[1])), "%s differs from %s", page, source)
		}
	}
}

func words(code string) string { return strings.Join(strings.Fields(code), " ") }
