package auth

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func FuzzParseOffers(f *testing.F) {
	f.Add(`Negotiate dG9rZW4=, Basic realm="a, \"b\""`, `https://a.example/t?x="1",y`)
	f.Fuzz(func(t *testing.T, header, value string) {
		g := NewWithT(t)
		for _, o := range parseOffers(header) {
			g.Expect(o.scheme).To(And(Not(BeEmpty()), Equal(strings.ToLower(o.scheme))))
		}
		quoted := `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value) + `"`
		g.Expect(parseOffers("Bearer a=" + quoted + ", B=" + quoted + ", Basic")).To(Equal([]offer{
			{"bearer", map[string]string{"a": value, "b": value}}, {"basic", map[string]string{}},
		}))
	})
}
