package upgrade

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
)

// ErrNoPath means that the graph has no updates that lead from one version to another. Its error says why.
var ErrNoPath = errclass.New("NoPath", "there is no path")

// Step is a release on a path.
type Step struct {
	Version string
	// Image is empty for a start that is not in the graph.
	Image string
	// Risks are those of the update that leads here.
	Risks []Risk
}

// Path returns the releases from one version to another, both included. It has the fewest updates with risks, then the
// fewest updates, and then the newest versions. The start need not be in the graph, as long as a release names it.
func (g *Graph) Path(from, to string) ([]Step, error) {
	from, to = plainVersion(from), plainVersion(to)
	for _, version := range []string{from, to} {
		if !isVersion(version) {
			return nil, &metadata.Error{Ref: version, Err: metadata.ErrInvalidReference, Detail: "it is not a release's whole version, such as 4.18.3"}
		}
	}
	versions := g.search(from, to, g.edges)
	if versions == nil {
		return nil, fmt.Errorf("%w from %s to %s: %s", ErrNoPath, from, to, g.whyNoPath(from, to))
	}
	steps := make([]Step, len(versions))
	for i, version := range versions {
		steps[i] = Step{Version: version, Image: g.nodes[version].Image}
		if i > 0 {
			steps[i].Risks = slices.Clone(g.edges[edge{versions[i-1], version}])
		}
	}
	return steps, nil
}

// route is the best way on from some version.
type route struct {
	risky, steps int
	next         string
}

func (r route) isBetterThan(other route) bool {
	if order := cmp.Or(r.risky-other.risky, r.steps-other.steps); order != 0 {
		return order < 0
	}
	return compareVersions(r.next, other.next) > 0
}

// routesTo returns the route from each version that has one. It works backwards, so that ties go to the newest first step.
func (g *Graph) routesTo(to string, edges map[edge][]Risk) map[string]route {
	starts := map[string][]string{}
	for e := range edges {
		if _, isHeld := g.nodes[e.to]; isHeld {
			starts[e.to] = append(starts[e.to], e.from)
		}
	}
	routes := map[string]route{to: {}}
	for queue := []string{to}; len(queue) > 0; queue = queue[1:] {
		next := queue[0]
		for _, start := range starts[next] {
			found := route{routes[next].risky + min(len(edges[edge{start, next}]), 1), routes[next].steps + 1, next}
			if known, exists := routes[start]; !exists || found.isBetterThan(known) {
				routes[start] = found
				if !exists || found.risky != known.risky || found.steps != known.steps {
					queue = append(queue, start)
				}
			}
		}
	}
	return routes
}

func (g *Graph) search(from, to string, edges map[edge][]Risk) (versions []string) {
	routes := g.routesTo(to, edges)
	if _, exists := routes[from]; !exists || g.nodes[to].Version == "" {
		return nil
	}
	for version := from; version != ""; version = routes[version].next {
		versions = append(versions, version)
	}
	return versions
}

func newestFirst(versions iter.Seq[string]) []string {
	return slices.SortedFunc(versions, func(a, b string) int { return compareVersions(b, a) })
}

func (g *Graph) whyNoPath(from, to string) string {
	if _, isHeld := g.nodes[to]; !isHeld {
		return fmt.Sprintf("%s is not among the %s, which are %s", to, strings.TrimSpace(g.architecture+" releases"), cmp.Or(printable.Some(newestFirst(maps.Keys(g.nodes))), "none"))
	}
	if compareVersions(to, from) < 0 {
		return "a cluster cannot go back to an older version"
	}
	var reasons []string
	unblocked := maps.Clone(g.edges)
	for e := range g.blocked {
		unblocked[e] = []Risk{{}} // So that as few as possible are named.
	}
	versions := g.search(from, to, unblocked)
	for i := 1; i < len(versions); i++ {
		if file, isBlocked := g.blocked[edge{versions[i-1], versions[i]}]; isBlocked {
			reasons = append(reasons, fmt.Sprintf("the graph data blocks %s to %s (%s)", versions[i-1], versions[i], printable.Short(file)))
		}
	}
	routes := g.routesTo(to, g.edges)
	delete(routes, to)
	starts := slices.SortedFunc(maps.Keys(routes), compareVersions)
	if len(starts) == 0 {
		return strings.Join(append(reasons, "no version leads to "+to), ", and ")
	}
	return strings.Join(append(reasons, to+" can be reached from "+printable.Some(starts)), ", and ")
}
