package upgrade

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/sitefile"
	"github.com/releasemeta/releasemeta/metadata"
)

// maxAnswerSize is several times the answer for the largest channel.
const maxAnswerSize = 64 << 20

// answer is what an update service sends.
type answer struct {
	Version          int                `json:"version"`
	Nodes            []Node             `json:"nodes"`
	Edges            [][]int            `json:"edges"`
	ConditionalEdges []conditionalEdges `json:"conditionalEdges"`
}

type conditionalEdges struct {
	Edges []versionPair `json:"edges"`
	Risks []Risk        `json:"risks"`
}

type versionPair struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// Load is [Parse] for a file.
func Load(path string) (*Graph, error) { return sitefile.Load(path, maxAnswerSize, Parse) }

// Parse reads an update service's answer, of at most 64 MiB. An update that it lists both with risks and without has them,
// as for a cluster.
func Parse(data []byte) (*Graph, error) {
	if len(data) > maxAnswerSize {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", maxAnswerSize>>20)
	}
	var a answer
	if err := json.Unmarshal(sitefile.Text(data), &a); err != nil {
		return nil, fmt.Errorf("it is not an update graph in JSON: %s", printable.Short(err.Error()))
	} else if a.Nodes == nil {
		return nil, errors.New("it is not an update graph, since it has no nodes")
	}
	g := newGraph("")
	for _, node := range a.Nodes {
		_, isRepeated := g.nodes[node.Version]
		if _, err := metadata.ParseReference(node.Image); err != nil || !isVersion(node.Version) || isRepeated {
			return nil, fmt.Errorf("the node %s needs a semantic version of its own, and an image's name as its payload", printable.Quote(node.Version))
		}
		node.Metadata = withDefault(node.Metadata)
		g.nodes[node.Version] = node
	}
	for _, e := range a.Edges {
		if len(e) != 2 || slices.Min(e) < 0 || slices.Max(e) >= len(a.Nodes) {
			return nil, fmt.Errorf("the edge %s is not the positions of two nodes", printable.Short(fmt.Sprint(e)))
		}
		g.edges[edge{a.Nodes[e[0]].Version, a.Nodes[e[1]].Version}] = nil
	}
	for _, group := range a.ConditionalEdges {
		for _, pair := range group.Edges {
			if e := (edge{pair.From, pair.To}); isVersion(pair.From) {
				g.edges[e] = withRisks(g.edges[e], group.Risks...)
			}
		}
	}
	return g, nil
}

func withDefault(m map[string]string) map[string]string {
	if m == nil {
		return map[string]string{}
	}
	return m
}

// withRisks keeps risks sorted by name, each once, and changes neither list.
func withRisks(risks []Risk, more ...Risk) []Risk {
	if len(risks) == 0 && len(more) < 2 {
		return more
	}
	all := slices.Concat(risks, more)
	slices.SortStableFunc(all, func(a, b Risk) int { return cmp.Compare(a.Name, b.Name) })
	return slices.CompactFunc(all, func(a, b Risk) bool { return a.Name == b.Name })
}

// MarshalJSON returns the graph as an update service's answer, which any web server can serve to a cluster.
func (g *Graph) MarshalJSON() ([]byte, error) {
	a := answer{1, append([]Node{}, g.Nodes()...), [][]int{}, []conditionalEdges{}}
	position, groups := map[string]int{}, map[string]int{}
	for i, node := range a.Nodes {
		position[node.Version] = i
	}
	for _, e := range g.Edges() {
		if len(e.Risks) == 0 {
			a.Edges = append(a.Edges, []int{position[e.From], position[e.To]})
			continue
		}
		key, err := json.Marshal(e.Risks)
		if err != nil {
			return nil, err
		}
		if _, exists := groups[string(key)]; !exists {
			groups[string(key)], a.ConditionalEdges = len(a.ConditionalEdges), append(a.ConditionalEdges, conditionalEdges{Risks: e.Risks})
		}
		group := &a.ConditionalEdges[groups[string(key)]]
		group.Edges = append(group.Edges, versionPair{e.From, e.To})
	}
	return json.Marshal(a)
}

// Fetch asks an update service, at a URL such as https://HOST/api/upgrades_info/v1/graph, for a channel's graph. The
// architecture is such as "amd64" or "multi". Either may be empty if the URL has it, or is that of a file. Give the client a
// registry client's Transport to share its trust and proxy.
func Fetch(ctx context.Context, client *http.Client, serviceURL, channel, architecture string) (*Graph, error) {
	target, err := url.Parse(serviceURL)
	if err != nil || target.Host == "" || target.Scheme != "https" && target.Scheme != "http" {
		return nil, errors.New("the update service's address is not an http or https URL")
	}
	query := target.Query()
	for key, value := range map[string]string{"channel": channel, "arch": architecture} {
		if value != "" {
			query.Set(key, value)
		}
	}
	target.RawQuery = query.Encode()
	data, err := get(ctx, cmp.Or(client, http.DefaultClient), target)
	var g *Graph
	if err == nil {
		g, err = Parse(data)
	}
	if err != nil { // The rest of the URL may hold a secret.
		return nil, fmt.Errorf("the update service at %s: %w", printable.Short(target.Host), err)
	}
	g.architecture = query.Get("arch")
	return g, nil
}

func get(ctx context.Context, client *http.Client, target *url.URL) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), http.NoBody)
	if err != nil {
		return nil, errors.New("its address makes no request")
	}
	req.Header.Set("Accept", "application/json")
	resp, err := client.Do(req)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return nil, withURL.Err
	} else if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	switch {
	case resp.StatusCode == http.StatusBadRequest && !target.Query().Has("channel"):
		return nil, errors.New("it answered 400: name a channel")
	case resp.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("it answered %d %s", resp.StatusCode, http.StatusText(resp.StatusCode))
	}
	return io.ReadAll(io.LimitReader(resp.Body, maxAnswerSize+1))
}
