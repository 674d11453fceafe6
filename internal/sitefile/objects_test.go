package sitefile_test

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/internal/sitefile"
)

var files = map[string]struct{ text, kinds, refusal string }{
	"YAML documents are read":                                      {text: "---\nkind: A\n---\n---\nkind: B", kinds: "AB"},
	"JSON objects in a row are read":                               {text: `{"kind":"A"} {"kind":"B"}`, kinds: "AB"},
	"lists give their items":                                       {text: "kind: List\nitems: [{kind: A}, 1, null, [{kind: B}]]", kinds: "AB"},
	"an empty list gives nothing":                                  {text: `{"kind":"List","items":[]}`},
	"a key may repeat with the same value":                         {text: "kind: A\nmetadata:\n  namespace: n\n  namespace: n", kinds: "A"},
	"an UnstructuredList that was passed by value gives its items": {text: `{"Object":{"kind":"List"},"Items":[{"kind":"A"},{"Object":{"kind":"B"}}]}`, kinds: "AB"},
	"keys may be numbers":                                          {text: "kind: A\ndata: {80: x}", kinds: "A"},
	"an odd object does not hide the next":                         {text: "kind: A\nmetadata: 1\nitems: 2\n---\nkind: B", kinds: "AB"},
	"a key with two values is refused":                             {text: "kind: A\nkind: B", refusal: "repeated"},
	"a missing --- is named":                                       {text: "kind: A\ndata: {}\nkind: A\ndata: {}", refusal: "is a --- missing"},
	"lists may be nested":                                          {text: "[[[[[[{kind: A}]]]]]]", kinds: "A"},
	"only a list has items":                                        {text: "kind: A\nitems: [{kind: B}]", kinds: "A"},
	"a key may be an alias":                                        {text: "n: &n 80\n*n : x\nkind: A", kinds: "A"},
}

func TestParse(t *testing.T) {
	for name, c := range files {
		t.Run(name, func(t *testing.T) {
			objects, err := sitefile.ParseObjects([]byte(c.text))
			if c.refusal != "" {
				NewWithT(t).Expect(err).To(MatchError(ContainSubstring(c.refusal)))
				return
			}
			var kinds string
			for _, object := range objects {
				kinds += object.Kind()
			}
			NewWithT(t).Expect(kinds, err).To(Equal(c.kinds))
		})
	}
}

func TestLargeFilesAreRefused(t *testing.T) {
	for _, text := range []string{strings.Repeat(" ", sitefile.MaxFileSize+1), "[" + strings.Repeat("{},", 200_000) + "{}]"} {
		NewWithT(t).Expect(sitefile.ParseObjects([]byte(text))).Error().To(MatchError(ContainSubstring("limit")))
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range files {
		f.Add([]byte(c.text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		objects, err := sitefile.ParseObjects(data)
		if err != nil {
			NewWithT(t).Expect(err.Error()).NotTo(MatchRegexp(`[[:cntrl:]]`))
		}
		for _, object := range objects {
			NewWithT(t).Expect(object.IsObject()).To(BeTrue())
		}
	})
}
