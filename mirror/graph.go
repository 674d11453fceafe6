package mirror

import (
	"maps"
	"slices"
)

// graph maps each node to those that come after it.
type graph map[string][]string

// addChain orders nodes as given. A node that is repeated keeps its first position.
func (g graph) addChain(nodes []string) {
	seen := make(map[string]bool, len(nodes))
	previous := ""
	for _, node := range nodes {
		if seen[node] {
			continue
		}
		seen[node] = true
		if previous != "" {
			g[previous] = append(g[previous], node)
		}
		if _, known := g[node]; !known {
			g[node] = nil
		}
		previous = node
	}
}

// sorted is the machine-config-operator's topological sort: first in, first out, with ties and
// cycles settled in byte order.
func (g graph) sorted() []string {
	nodes := slices.Sorted(maps.Keys(g))
	predecessors := make(map[string]int, len(g))
	for _, successors := range g {
		slices.Sort(successors)
		for _, node := range successors {
			predecessors[node]++
		}
	}

	queue := make([]string, 0, len(g))
	queued := make(map[string]bool, len(g))
	enqueue := func(node string) {
		if !queued[node] {
			queued[node] = true
			queue = append(queue, node)
		}
	}
	for _, node := range nodes {
		if predecessors[node] == 0 {
			enqueue(node)
		}
	}
	for next := range len(g) {
		for ; next == len(queue); nodes = nodes[1:] { // Only cycles are left.
			enqueue(nodes[0])
		}
		for _, node := range g[queue[next]] {
			predecessors[node]--
			if predecessors[node] == 0 {
				enqueue(node)
			}
		}
	}
	return queue
}
