package mirror_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
)

var atDigest = "@" + string(digest.FromString("an image"))

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func reference(name string) metadata.Reference {
	return must(metadata.ParseReference(strings.Replace(name, "@D", atDigest, 1)))
}

// candidates writes a digest as @D, and marks an insecure place with "!".
func candidates(set *mirror.Set, name string) []string {
	names := []string{}
	for _, c := range set.Candidates(reference(name)) {
		text := strings.Replace(c.String(), atDigest, "@D", 1)
		if c.Insecure {
			text += "!"
		}
		names = append(names, text)
	}
	return names
}

func rule(source string, mode mirror.Mode, locations ...string) mirror.Rule {
	r := mirror.Rule{Source: source}
	for _, location := range locations {
		r.Mirrors = append(r.Mirrors, mirror.Mirror{Location: location, Mode: mode})
	}
	return r
}

func all(source string, locations ...string) mirror.Rule {
	return rule(source, mirror.TagsAndDigests, locations...)
}

func never(r mirror.Rule) mirror.Rule {
	r.NeverContactSource = true
	return r
}

func TestCandidates(t *testing.T) {
	type wants map[string][]string
	for name, test := range map[string]struct {
		rules []mirror.Rule
		wants wants
	}{
		"no rules": {nil, wants{"a.example/b:1@D": {"a.example/b@D"}}},
		"the longest source wins, by whole elements": {[]mirror.Rule{all("src.example/team", "m1.example/t"), all("src.example", "m2.example")}, wants{
			"src.example/team/app@D":   {"m1.example/t/app@D", "src.example/team/app@D"},
			"src.example/team-b/app@D": {"m2.example/team-b/app@D", "src.example/team-b/app@D"},
			"src.example.org/app@D":    {"src.example.org/app@D"},
			"other.example/team/app@D": {"other.example/team/app@D"},
			"src.example:5000/app@D":   {"src.example:5000/app@D"},
		}},
		"a repository moves at full depth": {[]mirror.Rule{never(all("src.example/rel/parts", "m.example/site/ocp/images"))}, wants{
			"src.example/rel/parts@D":  {"m.example/site/ocp/images@D"},
			"src.example/rel/parts:v1": {"m.example/site/ocp/images:v1"},
			"src.example/rel/parts2@D": {"src.example/rel/parts2@D"},
		}},
		"a host moves to a port": {[]mirror.Rule{never(all("src.example", "m.example:8443"))}, wants{"src.example/a/b/c@D": {"m.example:8443/a/b/c@D"}}},
		"Docker Hub's names are completed first": {[]mirror.Rule{all("docker.io", "m.example/hub"), all("docker.io/tool", "never.example/x")}, wants{
			"tool:1": {"m.example/hub/library/tool:1", "docker.io/library/tool:1"},
		}},
		"hosts compare without case, and IPv6 literals as addresses": {[]mirror.Rule{all("SRC.example", "[fd00::5]:5000"), all("[FD00:0::1]:5000/a", "m.example/a")}, wants{
			"src.EXAMPLE/a:1":     {"[fd00::5]:5000/a:1", "src.EXAMPLE/a:1"},
			"[fd00::01]:5000/a:1": {"m.example/a:1", "[fd00::01]:5000/a:1"},
			"[fd00::1]/a:1":       {"[fd00::1]/a:1"},
		}},
		"wildcards": {[]mirror.Rule{all("*.rh.example", "m.lab/rh"), all("*.b.rh.example", "m.lab/b"), all("own.rh.example", "m.lab/own"), all("x.rh.example", "m.lab/x")}, wants{
			"a.c.rh.example/p/r:1":  {"m.lab/rh/p/r:1", "a.c.rh.example/p/r:1"},
			"a.b.rh.example/p:1":    {"m.lab/b/p:1", "a.b.rh.example/p:1"},
			"own.rh.example/p:1":    {"m.lab/own/p:1", "own.rh.example/p:1"},
			"x.rh.example/p:1":      {"m.lab/rh/p:1", "x.rh.example/p:1"},
			"rh.example/p:1":        {"rh.example/p:1"},
			"a.rh.example:5000/p:1": {"a.rh.example:5000/p:1"},
		}},
		"a wildcard's mirror may be the source itself": {[]mirror.Rule{all("*.lab", "mirror.lab")}, wants{"mirror.lab/a:1": {"mirror.lab/a:1"}}},
		"a narrow tag rule hides a broad digest rule": {[]mirror.Rule{rule("q.example/a", mirror.DigestsOnly, "d.lab/a"), rule("q.example/a/b", mirror.TagsOnly, "t.lab/b")}, wants{
			"q.example/a/b@D": {"q.example/a/b@D"},
			"q.example/a/b:1": {"t.lab/b:1", "q.example/a/b:1"},
			"q.example/a/c:1": {"q.example/a/c:1"},
		}},
		"results are not mapped again": {[]mirror.Rule{all("a.example", "b.example"), all("b.example", "c.example")}, wants{"a.example/x:1": {"b.example/x:1", "a.example/x:1"}}},
		"NeverContactSource forbids tags too, and the source as another's mirror": {
			[]mirror.Rule{never(rule("q.example", mirror.DigestsOnly, "m.lab")), all("r.example", "q.example/r", "m.lab/r"), all("q.example/open", "m.lab/o")}, wants{
				"q.example/a:1":    {},
				"r.example/a:1":    {"m.lab/r/a:1", "r.example/a:1"},
				"q.example/open:1": {"m.lab/o:1", "q.example/open:1"},
			}},
		"a source among its mirrors keeps its place": {[]mirror.Rule{all("s.example", "m1.lab", "s.example", "m2.lab", "m1.lab")}, wants{
			"s.example/a:1": {"m1.lab/a:1", "s.example/a:1", "m2.lab/a:1"},
		}},
		"a place without a full name is left out": {[]mirror.Rule{all("s.example/a", "m.lab", "dotless/a", "bastion:5000/a")}, wants{
			"s.example/a:1": {"bastion:5000/a:1", "s.example/a:1"},
		}},
		"a forced rule has no fallback, and no narrower rule hides it": {
			[]mirror.Rule{{Source: "q.example", Location: "f.lab/q", Forced: true}, {Source: "q.example/b", Location: "f.lab/b", Forced: true}, all("q.example/a", "m.lab/a"), {Source: "f.lab/b", Insecure: true}}, wants{
				"q.example/a@D":   {"f.lab/q/a@D"},
				"q.example/b/c:1": {"f.lab/b/c:1!"},
			}},
	} {
		t.Run(name, func(t *testing.T) {
			set := must(mirror.New(test.rules...))
			for imageRef, want := range test.wants {
				NewWithT(t).Expect(candidates(set, imageRef)).To(Equal(want), imageRef)
			}
		})
	}
}

func TestMerging(t *testing.T) {
	for lists, want := range map[string]string{
		"zk ka": "zka", "bc ab": "abc", "za": "za", "z a": "az", "zy ab": "azby", "ba ab": "ab", "abc ca": "abc",
	} {
		var rules []mirror.Rule
		for list := range strings.FieldsSeq(lists) {
			r := mirror.Rule{Source: "source.example", NeverContactSource: true}
			for _, letter := range list {
				r.Mirrors = append(r.Mirrors, mirror.Mirror{Location: string(letter) + ".lab"})
			}
			rules = append(rules, r)
		}
		for range 2 {
			slices.Reverse(rules)
			got := strings.ReplaceAll(strings.Join(candidates(must(mirror.New(rules...)), "source.example/app@D"), ""), ".lab/app@D", "")
			NewWithT(t).Expect(got).To(Equal(want), lists)
		}
	}
}

func TestWithTags(t *testing.T) {
	g := NewWithT(t)
	set := must(mirror.New(rule("s.example", mirror.DigestsOnly, "a.lab", "both.lab"), rule("s.example", mirror.TagsOnly, "z.lab", "both.lab")))
	g.Expect(candidates(set.WithTags(), "s.example/x:1")).To(Equal([]string{"z.lab/x:1", "both.lab/x:1", "a.lab/x:1", "s.example/x:1"}))
	g.Expect(candidates(set.WithTags(), "s.example/x@D")).To(Equal([]string{"a.lab/x@D", "both.lab/x@D", "s.example/x@D"}))
	g.Expect(candidates(set, "s.example/x:1")).To(Equal([]string{"z.lab/x:1", "both.lab/x:1", "s.example/x:1"}), "the original is unchanged")
	g.Expect(candidates((*mirror.Set)(nil).WithTags(), "s.example/x:1")).To(Equal([]string{"s.example/x:1"}))
	g.Expect(candidates(new(mirror.Set).WithTags(), "s.example/x:1")).To(Equal([]string{"s.example/x:1"}))
}

func TestExplain(t *testing.T) {
	g := NewWithT(t)
	set := must(mirror.New(
		all("s.example", "broad.lab"), never(all("s.example/a", "m.lab/a", "bare.lab")),
		never(rule("s.example/a", mirror.DigestsOnly, "d.lab/a")), never(rule("s.example/a", mirror.TagsOnly, "t.lab/a"))))
	x := set.Explain(reference("s.example/a:1"))
	g.Expect(x.Source).To(Equal("s.example/a"))
	g.Expect(x.DigestOnlyRule).To(Equal("s.example/a"))
	g.Expect(x.Candidates).To(HaveEach(And(HaveField("Source", "s.example/a"), HaveField("Mirror", true))))
	g.Expect(x.Omitted).To(ConsistOf([]mirror.Omission{
		{Source: "s.example/a", Location: "bare.lab", Reason: mirror.OmittedInvalidName},
		{Source: "s.example/a", Location: "s.example/a", Reason: mirror.OmittedForbidden},
		{Source: "s.example/a", Location: "d.lab/a", Reason: mirror.OmittedDigestsOnly},
		{Source: "s.example", Location: "broad.lab", Reason: mirror.OmittedOutranked},
	}))
	g.Expect(set.Explain(reference("s.example/a@D"))).To(And(
		HaveField("DigestOnlyRule", ""), HaveField("Omitted", ContainElement(HaveField("Reason", mirror.OmittedTagsOnly)))))

	g.Expect(set.Direct(reference("m.lab/a/b:1")).Mirror).To(BeTrue())
	g.Expect(set.Direct(reference("s.example/a:1"))).To(Equal(mirror.Candidate{Ref: reference("s.example/a:1")}))
}

func TestInvalidRules(t *testing.T) {
	for want, rules := range map[string][]mirror.Rule{
		`source "s.example" has two policies`:                {all("s.example", "a.lab"), never(rule("S.example", mirror.TagsOnly, "b.lab"))},
		`source "s.example" is NeverContactSource, and one`:  {never(all("s.example", "a.lab", "s.example"))},
		`source "s.example" has two locations`:               {{Source: "s.example", Location: "a.lab"}, {Source: "s.example", Location: "b.lab"}},
		`source "": it is empty`:                             {{}},
		`source "s.example/": it must not end in a slash`:    {all("s.example/")},
		`source "s.example/a:1": it must not have a login`:   {all("s.example/a:1")},
		`source "*.example/a": nothing may follow`:           {all("*.example/a")},
		`source "s.example/A": the path is not`:              {all("s.example/A")},
		`mirror "*.lab": the host is not`:                    {all("s.example", "*.lab")},
		`mirror "https://***@m.lab": it must not have a sch`: {all("s.example", "https://user:password@m.lab")},
		`mirror "fd00::5/a": an IPv6 address needs brackets`: {all("s.example", "fd00::5/a")},
		`7 is not a mode`:                                    {rule("s.example", 7, "m.lab")},
		`location "": it is empty`:                           {{Source: "s.example", Forced: true}},
		`a forced rule cannot have mirrors`:                  {{Source: "s.example", Location: "a.lab", Forced: true, NeverContactSource: true}},
	} {
		NewWithT(t).Expect(errorOf(mirror.New(rules...))).To(And(MatchError(mirror.ErrInvalidRules), MatchError(ContainSubstring(want))))
	}
}

func TestTheOrderOfObjectsNeverMatters(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	sources := []string{"s.example", "S.example", "s.example/a", "*.example", "m1.lab"}
	locations := []string{"m1.lab", "M1.lab", "m2.lab", "m3.lab/x", "z.lab", "s.example"}
	kinds := [][2]string{{"ImageDigestMirrorSet", "imageDigestMirrors"}, {"ImageTagMirrorSet", "imageTagMirrors"}, {"ImageContentSourcePolicy", "repositoryDigestMirrors"}}
	for range 300 {
		objects := make([]string, 2+random.IntN(6))
		for i := range objects {
			var mirrors []string
			for range random.IntN(5) {
				mirrors = append(mirrors, locations[random.IntN(len(locations))])
			}
			kind := kinds[random.IntN(len(kinds))]
			objects[i] = fmt.Sprintf("kind: %s\nspec: {%s: [{source: %q, mirrors: [%s]}]}\n", kind[0], kind[1], sources[random.IntN(len(sources))], strings.Join(mirrors, ", "))
		}
		explain := func() (explanations []mirror.Explanation) {
			set := must(mirror.New(must(mirror.Parse([]byte(strings.Join(objects, "---\n"))))...))
			for _, name := range []string{"s.example/a/b:1", "s.example/a/b@D", "s.example/c@D", "other.example/c:1", "m1.lab/c@D"} {
				explanations = append(explanations, set.Explain(reference(name)), set.WithTags().Explain(reference(name)))
			}
			return explanations
		}
		want := explain()
		random.Shuffle(len(objects), func(i, j int) { objects[i], objects[j] = objects[j], objects[i] })
		NewWithT(t).Expect(explain()).To(Equal(want), strings.Join(objects, "---\n"))
	}
}

func catalogOf(rules int) []byte {
	text := []byte("kind: ImageDigestMirrorSet\nspec:\n  imageDigestMirrors:\n")
	for i := range rules {
		text = fmt.Appendf(text, "  - source: registry.example/team-%d/operator\n    mirrors:\n    - mirror.lab:5000/team-%[1]d/operator\n", i)
	}
	return text
}

func BenchmarkCandidates(b *testing.B) {
	for _, rules := range []int{10, 1000, 10000} {
		b.Run(fmt.Sprint(rules), func(b *testing.B) {
			set, ref := must(mirror.New(must(mirror.Parse(catalogOf(rules)))...)), reference("registry.example/team-7/operator@D")
			for b.Loop() {
				set.Candidates(ref)
			}
		})
	}
}

func BenchmarkMirrorsOfOneSource(b *testing.B) {
	for _, count := range []int{400, 4000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			mirrors := make([]string, count)
			for i := range mirrors {
				mirrors[i] = fmt.Sprintf("mirror-%d.lab", i)
			}
			set, ref := must(mirror.New(rule("s.example", mirror.DigestsOnly, mirrors...))).WithTags(), reference("s.example/app:1")
			for b.Loop() {
				set.Candidates(ref)
			}
		})
	}
}

func BenchmarkLoad(b *testing.B) {
	for _, rules := range []int{1000, 10000} {
		b.Run(fmt.Sprint(rules), func(b *testing.B) {
			data := catalogOf(rules)
			for b.Loop() {
				must(mirror.New(must(mirror.Parse(data))...))
			}
		})
	}
}
