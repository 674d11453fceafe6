package release_test

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding/unicode"

	"github.com/releasemeta/releasemeta/release"
)

func TestImageLists(t *testing.T) {
	const clean = "a.example/x:1\nb.example/y:2\n"
	for name, text := range map[string]string{
		"names":                                 clean,
		"a mapping":                             "docker://a.example/x:1=docker://m.example/x:1\nb.example/y:2 = m.example/y",
		"comments, blank lines, and CRLF":       "# all\r\n\r\n  a.example/x:1 # one\r\nb.example/y:2\r\n",
		"a mapping with spaces":                 "a.example/x:1 m.example/x:1\nb.example/y:2\tm.example/y",
		"a push from oc-mirror's cache":         "docker://localhost:55000/x:1=docker://a.example/x:1\ndocker://localhost:55000/y:2=docker://b.example/y:2",
		"a graph image that stays in the cache": clean + "docker://localhost:55000/g:1=docker://localhost:55000/g:1",
		"UTF-16":                                must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)),
	} {
		NewWithT(t).Expect(must(release.ParseImageList([]byte(text))).Images).To(Equal(strings.Fields(clean)), name)
	}
	for text, want := range map[string]string{
		"# nothing\n":                   "names no image",
		clean + `{"auth":"s3cr3t"}`:     "line 3",
		"a.example/x b.example/y c/z":   "line 1: want one image",
		"a/x=m/x,a/y=m/y":               "line 1: want one image",
		"# all\ra.example/x:1\r":        "end in LF or CRLF",
		"=m.example/x":                  "line 1",
		strings.Repeat("a/x\n", 50_001): "limit of 50000 images",
	} {
		_, err := release.ParseImageList([]byte(text))
		NewWithT(t).Expect(err).To(MatchError(And(ContainSubstring(want), Not(ContainSubstring("s3cr3t")))))
	}
}

func TestTwoNamesOnALineAreNeverReadInSilence(t *testing.T) {
	NewWithT(t).Expect(release.ParseImageList([]byte("a.example/x b.example/y"))).To(HaveField("Warnings", ConsistOf(HaveSuffix("only one was checked: line 1"))))
}

func FuzzImageList(f *testing.F) {
	f.Add([]byte("docker://a.example/x:1=docker://m.example/x:1\n# comment\nb/y"))
	f.Fuzz(func(t *testing.T, data []byte) {
		list, err := release.ParseImageList(data)
		if err == nil {
			NewWithT(t).Expect(must(release.ParseImageList([]byte(strings.Join(list.Images, "\n")))).Images).To(Equal(list.Images))
		}
	})
}
