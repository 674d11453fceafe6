package disk

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/blang/semver/v4"

	"github.com/releasemeta/releasemeta/metadata"
)

// savedGraph is the update service's answer for one channel, from which the push picks the releases again.
type savedGraph struct {
	Nodes []struct {
		Version semver.Version
		Payload string
		source  metadata.Reference
	}
	Edges [][2]int
}

func parseSavedGraph(content []byte) (*savedGraph, error) {
	var g savedGraph
	if err := json.Unmarshal(content, &g); err != nil {
		return nil, err
	}
	isStray := func(edge [2]int) bool { return min(edge[0], edge[1]) < 0 || max(edge[0], edge[1]) >= len(g.Nodes) }
	if len(g.Nodes) == 0 || slices.ContainsFunc(g.Edges, isStray) {
		return nil, errors.New("it is not an update graph")
	}
	for i := range g.Nodes {
		node := &g.Nodes[i]
		if node.source, _ = metadata.ParseReference(node.Payload); node.source.Digest == "" {
			return nil, fmt.Errorf("the image of %s is not a name with a digest", node.Version)
		}
	}
	return &g, nil
}

// pick returns the positions of the releases that a channel's entry selects.
func (g *savedGraph) pick(channel releaseChannel) map[int]bool {
	oldest, newest := g.Nodes[0].Version, g.Nodes[0].Version
	for _, node := range g.Nodes {
		if node.Version.LT(oldest) {
			oldest = node.Version
		}
		if node.Version.GT(newest) {
			newest = node.Version
		}
	}
	if onlyTheHead := channel.MinVersion == "" && channel.MaxVersion == "" && !channel.Full; onlyTheHead {
		oldest = newest
	}
	if version, err := semver.Parse(channel.MinVersion); err == nil {
		oldest = version
	}
	if version, err := semver.Parse(channel.MaxVersion); err == nil {
		newest = version
	}
	picked, from, to := map[int]bool{}, -1, -1
	for n, node := range g.Nodes {
		if node.Version.EQ(oldest) {
			from = n
		}
		if node.Version.EQ(newest) {
			to = n
		}
		picked[n] = n == from || n == to || !channel.ShortestPath && node.Version.GT(oldest) && node.Version.LT(newest)
	}
	if channel.ShortestPath && from >= 0 && to >= 0 {
		cameFrom := g.searchFrom(from)
		for n, isReached := cameFrom[to]; isReached && n != from; n = cameFrom[n] {
			picked[n] = true
		}
	}
	return picked
}

// searchFrom returns the step before each release on a shortest path to it. Like oc-mirror, it tries the newest first.
func (g *savedGraph) searchFrom(start int) map[int]int {
	next := make([][]int, len(g.Nodes))
	for _, edge := range g.Edges {
		next[edge[0]] = append(next[edge[0]], edge[1])
	}
	cameFrom := map[int]int{start: start}
	for queue := []int{start}; len(queue) > 0; queue = queue[1:] {
		targets := next[queue[0]]
		slices.SortFunc(targets, func(a, b int) int { return g.Nodes[b].Version.Compare(g.Nodes[a].Version) })
		for _, n := range targets {
			if _, isReached := cameFrom[n]; !isReached {
				cameFrom[n], queue = queue[0], append(queue, n)
			}
		}
	}
	return cameFrom
}
