package mirror_test

import (
	"cmp"
	"math/rand/v2"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
)

func TestImageOverrides(t *testing.T) {
	g := NewWithT(t)
	g.Expect(mirror.ParseImageOverrides("s.example=z.lab, t.example=t.lab,junk,=x,y=,s.example=a.lab")).To(
		Equal([]mirror.Rule{all("s.example", "z.lab", "a.lab"), all("t.example", "t.lab")}))
	g.Expect(mirror.ParseImageOverrides("=")).To(BeEmpty())
	g.Expect(errorOf(mirror.ParseImageOverrides("s.example=<mirror>"))).To(MatchError(mirror.ErrInvalidRules))
	g.Expect(mirror.FromMap(map[string][]string{"s.example": {"m.lab"}, "s.example/a": nil})).To(Equal([]mirror.Rule{all("s.example", "m.lab")}))

	g.Expect((*mirror.Set)(nil).ImageOverrides()).To(Equal("="))
	merged := must(mirror.New(rule("s.example", mirror.DigestsOnly, "k.lab", "a.lab"), all("s.example", "z.lab", "k.lab"), rule("t.example", mirror.TagsOnly, "t.lab")))
	g.Expect(merged.ImageOverrides()).To(Equal("s.example=z.lab,s.example=k.lab,s.example=a.lab"))
}

func TestImageOverridesRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	// Every form of host, with and without a path.
	var locations []string
	for _, host := range []string{"z.lab", "a.lab:5000", "localhost", "localhost:5000", "192.0.2.1:5000", "[fd00::1]", "[fd00::1]:5000"} {
		locations = append(locations, host, host+"/a/b")
	}
	sources := []string{"*.example", "[fd00::2]:443", "s0.example/a", "s1.example", "s2.example:5000", "s3.example:5000/a"}
	for range 300 {
		var pairs []string
		for _, source := range sources[random.IntN(len(sources)+1):] {
			for _, i := range random.Perm(len(locations))[:1+random.IntN(len(locations))] {
				pairs = append(pairs, source+"="+locations[i])
			}
		}
		text := cmp.Or(strings.Join(pairs, ","), "=")
		NewWithT(t).Expect(must(mirror.New(must(mirror.ParseImageOverrides(text))...)).ImageOverrides()).To(Equal(text))
	}
}

func TestRegistryOverrides(t *testing.T) {
	g := NewWithT(t)
	set := must(mirror.New(append(must(mirror.ParseRegistryOverrides("q.example=f.lab,q.example/a/b=g.lab/b,q.example/bare=h.lab")), all("q.example/a", "m.lab"), all("r.example", "m.lab"))...))
	for name, want := range map[string]string{
		"q.example/a/c:1":            "f.lab/a/c:1",
		"q.example/a/b:1" + atDigest: "g.lab/b:1" + atDigest,
		"q.example:5000/a":           "q.example:5000/a",
		"r.example/a":                "r.example/a",
		"tool":                       "tool",
	} {
		g.Expect(set.Rewrite(name)).To(Equal(want))
	}
	g.Expect(errorOf(set.Rewrite("q.example/bare:1"))).To(MatchError(mirror.ErrInvalidRules))
	g.Expect(errorOf(set.Rewrite("NOT VALID"))).To(MatchError(metadata.ErrInvalidReference))

	g.Expect(mirror.ParseRegistryOverrides("=")).To(BeEmpty())
	for _, text := range []string{"q.example", "q.example=", "q.example=a.lab,q.example=b.lab", "q.example=https://a.lab"} {
		g.Expect(errorOf(mirror.ParseRegistryOverrides(text))).To(MatchError(mirror.ErrInvalidRules), text)
	}
}

func TestWithMirrorsFirst(t *testing.T) {
	mirrors := must(mirror.ParseImageOverrides("q.example/ocp=m1.lab/ocp,q.example/ocp=m2.lab/ocp,r.example=m1.lab/r"))
	overrides := must(mirror.ParseRegistryOverrides("q.example=o.lab/q,r.example/team=o.lab/team"))
	forced := must(mirror.New(append(mirrors, overrides...)...))
	set := forced.WithMirrorsFirst()
	g := NewWithT(t)
	for name, want := range map[string][]string{
		"q.example/ocp/a:1":  {"m1.lab/ocp/a:1", "m2.lab/ocp/a:1", "o.lab/q/ocp/a:1"},
		"q.example/other:1":  {"o.lab/q/other:1"},
		"r.example/team/a:1": {"m1.lab/r/team/a:1", "o.lab/team/a:1"},
		"r.example/other:1":  {"m1.lab/r/other:1", "r.example/other:1"},
	} {
		g.Expect(candidates(set, name)).To(Equal(want))
		g.Expect(candidates(must(mirror.New(set.WithTags().Rules()...)), name)).To(Equal(want), "its rules make the same set")
		g.Expect(set.Rewrite(name)).To(Equal(must(forced.Rewrite(name))))
	}
	g.Expect(candidates(forced, "q.example/ocp/a:1")).To(Equal([]string{"o.lab/q/ocp/a:1"}), "the set that it was made from is unchanged")
}

func FuzzOverrides(f *testing.F) {
	f.Add("s.example=m.lab,s.example=s.example,s.example=[fd00::1]:5000/a,*.example=m.lab")
	f.Fuzz(func(t *testing.T, text string) {
		g := NewWithT(t)
		if rules, err := mirror.ParseRegistryOverrides(text); err == nil {
			g.Expect(len(must(mirror.New(rules...)).Candidates(reference("s.example/a:1")))).To(BeNumerically("<=", 1))
		}
		if rules, err := mirror.ParseImageOverrides(text); err == nil {
			written := must(mirror.New(rules...)).ImageOverrides()
			g.Expect(must(mirror.New(must(mirror.ParseImageOverrides(written))...)).ImageOverrides()).To(Equal(written))
		}
	})
}
