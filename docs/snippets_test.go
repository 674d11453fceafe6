package docs_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

var goBlock = regexp.MustCompile("(?s)```go\r?\n(.*?)```")

// examples names the file that each page's Go blocks are taken from.
var examples = map[string]string{
	"hypershift.md": "hypershift_test.go",
	"caching.md":    "caching_test.go",
	"cluster.md":    "../cluster/example_test.go",
	"kube.md":       "../kube/example_test.go",
	"catalogs.md":   "../catalog/example_test.go",
	"disk.md":       "../disk/example_test.go",
	"ggcr.md":       "../ggcr/example_test.go",
	"testing.md":    "../fake/example_test.go",
	"errors.md":     "../metadata/example_test.go",
	"signatures.md": "../signature/example_test.go",
	"../README.md":  "../examples/pin/main.go",
}

func TestSnippetsAreCodeThatRuns(t *testing.T) {
	g := NewWithT(t)
	pages, err := filepath.Glob("*.md")
	g.Expect(err).To(Succeed())
	for _, page := range append(pages, "../README.md") {
		text, err := os.ReadFile(page)
		g.Expect(err).To(Succeed())
		blocks := goBlock.FindAllStringSubmatch(string(text), -1)
		source, hasExample := examples[page]
		g.Expect(hasExample).To(Equal(len(blocks) > 0), "%s must be in examples if, and only if, it has Go blocks", page)
		for _, block := range blocks {
			g.Expect(os.ReadFile(source)).To(WithTransform(func(code []byte) string { return words(string(code)) },
				ContainSubstring(words(block[1]))), "%s differs from %s", page, source)
		}
	}
}

func words(code string) string { return strings.Join(strings.Fields(code), " ") }
