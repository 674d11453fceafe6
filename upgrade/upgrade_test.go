package upgrade_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/release"
	"github.com/releasemeta/releasemeta/upgrade"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

const repository = "a.example/ocp"

func dataOf(files map[string]string) (*upgrade.Data, error) {
	dir := fstest.MapFS{"version": {Data: []byte("1.1.0\n")}}
	for name, content := range files {
		dir[name] = &fstest.MapFile{Data: []byte(content)}
	}
	return upgrade.ReadData(dir)
}

// held returns the graph of a repository that has some releases.
func held(t *testing.T, architecture string, described ...fake.Release) (*upgrade.Graph, error) {
	registry := fake.NewRegistry()
	for _, r := range described {
		r.Components = []string{"cli"}
		registry.AddRelease(repository+":"+r.Version+map[string]string{"": "-x86_64", "arm64": "-aarch64"}[r.Platform], r)
	}
	return upgrade.FromReleases(must(upgrade.ListReleases(t.Context(), registry.Client(), nil, repository, nil, "", "")), architecture)
}

func chain(t *testing.T) *upgrade.Graph {
	return must(held(t, "", fake.Release{Version: "4.17.9", UpgradesFrom: []string{"4.17.1"}}, fake.Release{Version: "4.17.10", UpgradesFrom: []string{"4.17.9"}},
		fake.Release{Version: "4.18.3", UpgradesFrom: []string{"4.17.9", "4.17.10"}}))
}

func edgesOf(g *upgrade.Graph) (texts []string) {
	for _, e := range g.Edges() {
		text := e.From + ">" + e.To
		for _, risk := range e.Risks {
			text += " " + risk.Name
		}
		texts = append(texts, text)
	}
	return texts
}

const always = "\nurl: https://a.example\nmessage: m\nmatchingRules: [{type: Always}]"

func TestGraphDataIsAppliedAsTheUpdateServiceDoes(t *testing.T) {
	graph := chain(t)
	const first, second, third = "4.17.9>4.17.10", "4.17.9>4.18.3", "4.17.10>4.18.3"
	for name, test := range map[string]struct {
		files map[string]string
		want  []string
	}{
		"none":                         {nil, []string{first, second, third}},
		"a pattern is not anchored":    {map[string]string{"blocked-edges/a.yaml": "to: 4.18.3\nfrom: 17[.]1"}, []string{first, second}},
		"it is tried with the +":       {map[string]string{"blocked-edges/a.yaml": "to: 4.18.3\nfrom: 9[+]amd64$"}, []string{first, third}},
		"it is for another machine":    {map[string]string{"blocked-edges/a.yaml": "to: 4.18.3+s390x\nfrom: .*"}, []string{first, second, third}},
		"it is for this machine":       {map[string]string{"blocked-edges/a.yaml": "to: 4.18.3+amd64\nfrom: .*"}, []string{first}},
		"risks add up":                 {map[string]string{"blocked-edges/a.yaml": "to: 4.18.3\nfrom: .*\nname: B" + always, "blocked-edges/b.yaml": "to: 4.18.3\nfrom: 17[.]9\nname: A" + always}, []string{first, second + " A B", third + " B"}},
		"a block outranks a risk":      {map[string]string{"blocked-edges/a.yaml": "to: 4.18.3\nfrom: 17[.]9", "blocked-edges/b.yaml": "to: 4.18.3\nfrom: 17[.]9\nname: A" + always}, []string{first, third}},
		"removal outranks an addition": {map[string]string{"raw/metadata.json": `{"4.17.9":{"io.openshift.upgrades.graph.next.add":"4.18.3"},"4.18.3":{"io.openshift.upgrades.graph.previous.remove":"4.17.9"}}`}, []string{first, third}},
	} {
		applied := graph.WithData(must(dataOf(test.files)))
		NewWithT(t).Expect(edgesOf(applied)).To(Equal(test.want), name)
		NewWithT(t).Expect(edgesOf(must(upgrade.Parse(must(json.Marshal(applied)))))).To(Equal(test.want), "its JSON: %s", name)
	}
}

func TestChannels(t *testing.T) {
	g := NewWithT(t)
	graph := chain(t).WithData(must(dataOf(map[string]string{
		"channels/a.yaml": "name: stable-4.18\nfeeder: {name: x}\nversions: [4.17.10, 4.18.3]", "channels/b.yaml": "name: stable-4.9\nversions: [4.17.10+amd64, 4.17.9+s390x]",
	})))
	const key = "io.openshift.upgrades.graph.release.channels"
	g.Expect(graph.Nodes()[0].Metadata).NotTo(HaveKey(key))
	g.Expect(graph.Nodes()[1].Metadata).To(HaveKeyWithValue(key, "stable-4.9,stable-4.18"))
	g.Expect(edgesOf(must(graph.InChannel("stable-4.18")))).To(Equal([]string{"4.17.10>4.18.3"}))
	g.Expect(errorOf(graph.InChannel("fast"))).To(MatchError(HaveSuffix("stable-4.18, stable-4.9")))
}

func TestWithNoPathItSaysWhy(t *testing.T) {
	g, graph := NewWithT(t), chain(t)
	g.Expect(graph.Path("v4.17.1", "4.18.3-x86_64")).To(HaveExactElements(HaveField("Image", ""), HaveField("Version", "4.17.9"), HaveField("Image", graph.Image("4.18.3"))))
	blocked := graph.WithData(must(dataOf(map[string]string{"blocked-edges/a.yaml": "to: 4.18.3\nfrom: .*"})))
	g.Expect(errorOf(blocked.Path("4.17.9", "4.18.3"))).To(And(MatchError(upgrade.ErrNoPath), MatchError(ContainSubstring("blocks 4.17.9 to 4.18.3 (blocked-edges/a.yaml)"))))
	g.Expect(errorOf(graph.Path("4.16.0", "4.18.3"))).To(MatchError(HaveSuffix("can be reached from 4.17.1, 4.17.9, 4.17.10")))
	g.Expect(errorOf(graph.Path("4.17.9", "4.19.0"))).To(MatchError(HaveSuffix("which are 4.18.3, 4.17.10, 4.17.9")))
	g.Expect(errorOf(graph.Path("9.9.9", "9.9.9"))).To(MatchError(upgrade.ErrNoPath))
	g.Expect(errorOf(graph.Path("4.18.3", "4.17.9"))).To(MatchError(ContainSubstring("cannot go back")))
	g.Expect(errorOf(graph.Path("4.18", "4.18.3"))).To(MatchError(metadata.ErrInvalidReference))
}

func TestEachArchitectureHasAGraphOfItsOwn(t *testing.T) {
	g, both := NewWithT(t), []fake.Release{{Version: "4.18.2"}, {Version: "4.18.3", Platform: "arm64", UpgradesFrom: []string{"4.18.2"}}}
	g.Expect(errorOf(held(t, "", both...))).To(MatchError(HaveSuffix("amd64, arm64")))
	g.Expect(must(held(t, "arm64", both...)).Nodes()).To(ConsistOf(HaveField("Version", "4.18.3")))
	twice := []*release.Release{fake.NewRelease(both[0]), fake.NewRelease(fake.Release{Version: "4.18.2", Components: []string{"x"}})}
	g.Expect(errorOf(upgrade.FromReleases(twice, ""))).To(MatchError(ContainSubstring("has two images")))
}

// naivePath tries every path. A score is the steps with risks, the steps, and then each version negated.
func naivePath(edges map[[2]int]bool, from, to, versions int) (best []int) {
	var walk func(path []int, risky int)
	walk = func(path []int, risky int) {
		if at := -path[len(path)-1]; at != to {
			for next := range versions {
				if isRisky, exists := edges[[2]int{at, next}]; exists && !slices.Contains(path, -next) {
					walk(append(slices.Clip(path), -next), risky+map[bool]int{true: 1}[isRisky])
				}
			}
		} else if score := append([]int{risky, len(path)}, path...); best == nil || slices.Compare(score, best) < 0 {
			best = score
		}
	}
	walk([]int{-from}, 0)
	return best
}

func TestPathsAreThoseOfANaiveSearch(t *testing.T) {
	const versions = 12
	g, longest := NewWithT(t), 0
	for seed := range uint64(60) {
		random, edges := rand.New(rand.NewPCG(seed, 0)), map[[2]int]bool{}
		var nodes, plain, conditional []string
		for i := range versions {
			nodes = append(nodes, fmt.Sprintf(`{"version":"4.1.%d","payload":"a.example/b:%[1]d"}`, i))
			for j := range versions {
				if random.IntN(map[bool]int{true: 3, false: 40}[i < j]) != 0 || i == j {
					continue
				}
				plain, edges[[2]int{i, j}] = append(plain, fmt.Sprintf("[%d,%d]", i, j)), random.IntN(3) == 0
				if edges[[2]int{i, j}] {
					conditional = append(conditional, fmt.Sprintf(`{"from":"4.1.%d","to":"4.1.%d"}`, i, j))
				}
			}
		}
		graph := must(upgrade.Parse(fmt.Appendf(nil, `{"nodes":[%s],"edges":[%s],"conditionalEdges":[{"edges":[%s],"risks":[{"name":"R"}]}]}`,
			strings.Join(nodes, ","), strings.Join(plain, ","), strings.Join(conditional, ","))))
		for from := range versions {
			var score []int
			if path, err := graph.Path(fmt.Sprint("4.1.", from), fmt.Sprint("4.1.", versions-1)); err == nil {
				score, longest = []int{0, len(path)}, max(longest, len(path))
				for _, step := range path {
					score[0] += len(step.Risks)
					score = append(score, -must(strconv.Atoi(strings.TrimPrefix(step.Version, "4.1."))))
				}
			}
			g.Expect(score).To(Equal(naivePath(edges, from, versions-1, versions)), "seed %d, from %d", seed, from)
		}
	}
	g.Expect(longest).To(BeNumerically(">", 4))
}

func TestFetchAsksAsAClusterDoes(t *testing.T) {
	g, answer := NewWithT(t), must(json.Marshal(chain(t)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.URL.RawQuery != "arch=multi&channel=a%26b&token=s3cr3t" || req.Header.Get("Accept") != "application/json" {
			w.WriteHeader(http.StatusBadRequest)
		}
		must(w.Write(answer))
	}))
	defer server.Close()
	g.Expect(must(upgrade.Fetch(t.Context(), server.Client(), server.URL+"?token=s3cr3t", "a&b", "multi")).Nodes()).To(HaveLen(3))
	g.Expect(errorOf(upgrade.Fetch(t.Context(), server.Client(), server.URL+"?token=s3cr3t", "", ""))).To(MatchError(And(HaveSuffix("name a channel"), Not(ContainSubstring("s3cr3t")))))
}

func TestBadInputIsNamed(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"only 1.0 and 1.1":             {"version": "1.2.0"},
		"there is no graph data":       {"version": ""},
		"blocked-edges/a.yaml: want a": {"blocked-edges/a.yaml": "to: 4.18.3\nfrom: '('"},
		"channels/a.yaml: not YAML":    {"channels/a.yaml": "a: ["},
		"past the limit":               {"channels/a.yaml": strings.Repeat("#", 2<<20)},
	} {
		NewWithT(t).Expect(errorOf(dataOf(files))).To(MatchError(ContainSubstring(want)))
	}
	for want, text := range map[string]string{"in JSON": "<html>", "no nodes": `{"kind":"missing_params"}`, "positions": `{"nodes":[],"edges":[[0,1]]}`, "semantic": `{"nodes":[{"version":"x"}]}`} {
		NewWithT(t).Expect(errorOf(upgrade.Parse([]byte(text)))).To(MatchError(ContainSubstring(want)))
	}
}

func FuzzDotKeepsTextInQuotes(f *testing.F) {
	f.Add(`"]; evil [label="\` + "\n\x1b")
	line := regexp.MustCompile(`\n  "4.0.0" -> "4.0.1" \[style=dashed, label="([^"\\\x00-\x1f]|\\["\\])*"\];\n}\n$`)
	f.Fuzz(func(t *testing.T, name string) {
		graph := must(upgrade.Parse(fmt.Appendf(nil, `{"nodes":[{"version":"4.0.0","payload":"a/b"},{"version":"4.0.1","payload":"a/b"}],
			"conditionalEdges":[{"edges":[{"from":"4.0.0","to":"4.0.1"}],"risks":[{"name":%s}]}]}`, must(json.Marshal(name)))))
		NewWithT(t).Expect(graph.Dot()).To(MatchRegexp(line.String()))
	})
}
