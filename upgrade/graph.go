// Package upgrade holds OpenShift's update graph, and finds paths through it.
//
// A graph comes from an update service ([Fetch]), from its saved answer ([Parse]), or from the releases in a mirror or on
// a drive ([FromReleases]). Only graph data knows the updates that were blocked after a release was built, so give the
// last kind to [Graph.WithData]. Nothing is contacted that the caller did not name.
package upgrade

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/blang/semver/v4"

	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/internal/printable"
)

// Graph is the releases of one architecture, and the updates between them. It is immutable.
type Graph struct {
	nodes map[string]Node
	// edges may start at a version that is no node, since a cluster can update from a release that the mirror lacks.
	edges map[edge][]Risk
	// blocked has the edges that graph data has removed, and the file that says so.
	blocked map[edge]string
	// architecture is empty if an update service's answer did not say.
	architecture string
}

// Node is a release.
type Node struct {
	Version string `json:"version"`
	// Image is its name, by digest.
	Image    string            `json:"payload"`
	Metadata map[string]string `json:"metadata"`
}

// Edge is an update. It is conditional if it has risks.
type Edge struct {
	From, To string
	Risks    []Risk
}

// Risk is a known problem of an update, for the clusters that its rules match. Those are not evaluated.
type Risk struct {
	URL           string            `json:"url"`
	Name          string            `json:"name"`
	Message       string            `json:"message"`
	MatchingRules []json.RawMessage `json:"matchingRules"`
}

type edge struct{ from, to string }

// The keys of a node's metadata that the update service adds.
const (
	keyPrefix   = "io.openshift.upgrades.graph."
	channelsKey = keyPrefix + "release.channels"
	digestKey   = keyPrefix + "release.manifestref"
)

func newGraph(architecture string) *Graph {
	return &Graph{map[string]Node{}, map[edge][]Risk{}, map[edge]string{}, architecture}
}

func (g *Graph) clone() *Graph {
	copied := &Graph{maps.Clone(g.nodes), maps.Clone(g.edges), maps.Clone(g.blocked), g.architecture}
	for version, node := range copied.nodes {
		node.Metadata = maps.Clone(node.Metadata)
		copied.nodes[version] = node
	}
	return copied
}

// compareVersions takes versions that have been parsed before.
func compareVersions(a, b string) int {
	first, _ := semver.Parse(a)
	second, _ := semver.Parse(b)
	return cmp.Or(first.Compare(second), cmp.Compare(a, b))
}

func isVersion(text string) bool {
	_, err := semver.Parse(text)
	return err == nil
}

// Nodes returns the releases, the oldest first.
func (g *Graph) Nodes() (nodes []Node) {
	for _, version := range slices.SortedFunc(maps.Keys(g.nodes), compareVersions) {
		node := g.nodes[version]
		node.Metadata = maps.Clone(node.Metadata)
		nodes = append(nodes, node)
	}
	return nodes
}

// Edges returns the updates between the nodes, in the order of their targets and then of their starts.
func (g *Graph) Edges() (edges []Edge) {
	position := map[string]int{}
	for i, node := range g.Nodes() {
		position[node.Version] = i + 1
	}
	for e, risks := range g.edges {
		if position[e.from] > 0 && position[e.to] > 0 {
			edges = append(edges, Edge{e.from, e.to, slices.Clone(risks)})
		}
	}
	slices.SortFunc(edges, func(a, b Edge) int { return cmp.Or(position[a.To]-position[b.To], position[a.From]-position[b.From]) })
	return edges
}

// Image returns a version's release image, by digest, or "" if the graph has no such version.
func (g *Graph) Image(version string) string { return g.nodes[plainVersion(version)].Image }

// plainVersion takes v4.18.3 and 4.18.3-x86_64 for 4.18.3.
func plainVersion(name string) string {
	if tag, err := payload.ParseReleaseName(name); err == nil {
		return tag.Version.String()
	}
	return name
}

// InChannel returns the graph with only a channel's releases, which it knows from [Graph.WithData] or from an update
// service. It is an error if the channel has none.
func (g *Graph) InChannel(name string) (*Graph, error) {
	narrowed, known := g.clone(), map[string]bool{}
	maps.DeleteFunc(narrowed.nodes, func(_ string, node Node) bool {
		channels := strings.FieldsFunc(node.Metadata[channelsKey], func(r rune) bool { return r == ',' })
		for _, channel := range channels {
			known[channel] = true
		}
		return !slices.Contains(channels, name)
	})
	if len(narrowed.nodes) == 0 {
		others := cmp.Or(printable.Some(slices.Sorted(maps.Keys(known))), "none, since only graph data tells them")
		return nil, fmt.Errorf("no release is in the channel %s: their channels are %s", printable.Quote(name), others)
	}
	return narrowed, nil
}

// Dot returns the graph for Graphviz. An update with risks is dashed, and has their names.
func (g *Graph) Dot() string {
	quote := func(text string) string {
		return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;").Replace(printable.Text(text)) + `"`
	}
	lines := []string{"digraph upgrades {", "  rankdir=LR;"}
	for _, node := range g.Nodes() {
		lines = append(lines, "  "+quote(node.Version)+";")
	}
	for _, e := range g.Edges() {
		style := ""
		if len(e.Risks) > 0 {
			style = " [style=dashed, label=" + quote(strings.Join(namesOf(e.Risks), ", ")) + "]"
		}
		lines = append(lines, "  "+quote(e.From)+" -> "+quote(e.To)+style+";")
	}
	return strings.Join(lines, "\n") + "\n}\n"
}

func namesOf(risks []Risk) (names []string) {
	for _, risk := range risks {
		names = append(names, risk.Name)
	}
	return names
}
