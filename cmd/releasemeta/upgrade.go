package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path"
	"strings"

	"github.com/spf13/cobra"

	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/preflight"
	"github.com/releasemeta/releasemeta/upgrade"
)

// graphFlags say where the update graph comes from.
type graphFlags struct{ graph, data, channel string }

func (f *graphFlags) addTo(command *cobra.Command) {
	command.Flags().StringVar(&f.graph, "graph", "", "take the graph from an update service, or its saved answer: a `FILE|URL` (default: the mirror's or the drive's releases)")
	command.Flags().StringVar(&f.data, "graph-data", "", "apply this graph data: a `DIR|REF` such as oc-mirror's graph image (default: the UpdateService's, or the drive's)")
	command.Flags().StringVar(&f.channel, "channel", "", "take only the releases of the channel with this `NAME`, such as stable-4.18")
}

// graphOptions reads what the flags name. The target may be empty.
func (a *app) graphOptions(ctx context.Context, f graphFlags, target string) (options preflight.Options, err error) {
	architecture, err := a.cluster.Architecture(target, a.platforms...)
	if err != nil {
		return options, err
	}
	options = preflight.Options{Cluster: a.cluster, Channel: f.channel, Rules: a.flagRules, PullSecret: a.pullSecret, Platforms: a.platforms}
	switch isURL := strings.Contains(f.graph, "://"); {
	case isURL && a.disk != nil:
		return options, badInput("--graph: with --from nothing uses the network, so want a file")
	case isURL:
		options.Channel = "" // The service has applied it.
		if options.Graph, err = upgrade.Fetch(ctx, &http.Client{Transport: a.transport}, f.graph, f.channel, architecture); err != nil {
			return options, err
		}
	case f.graph != "":
		if options.Graph, err = upgrade.Load(f.graph); err != nil {
			return options, badInput("--graph: %w", err)
		}
	}
	// An image's name has a tag or a digest, so a mistyped directory is never dialled.
	if ref, _ := metadata.ParseReference(f.data); !isDirectory(f.data) && strings.ContainsAny(path.Base(f.data), ":@") && ref.Repository != "" {
		options.GraphData, err = upgrade.ReadDataImage(ctx, a.images, f.data, a.pullSecret)
	} else if f.data != "" {
		if options.GraphData, err = upgrade.ReadData(os.DirFS(f.data)); err != nil {
			err = badInput("--graph-data: %s: %w", f.data, err)
		}
	}
	return options, err
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// loadGraph warns of what may make the graph incomplete.
func (a *app) loadGraph(ctx context.Context, f graphFlags, from, to string) (*upgrade.Graph, error) {
	options, err := a.graphOptions(ctx, f, to)
	if err != nil {
		return nil, err
	}
	graph, warnings, err := preflight.Graph(ctx, a.images, from, to, options)
	for _, warning := range warnings {
		a.warn(warning)
	}
	return graph, err
}

type pathJSON struct {
	Path  []stepJSON `json:"path"`
	Error string     `json:"error,omitempty"`
}

type stepJSON struct {
	Version string         `json:"version"`
	Image   string         `json:"image"`
	Risks   []upgrade.Risk `json:"risks"`
}

func pathToJSON(path []upgrade.Step) []stepJSON {
	steps := []stepJSON{}
	for _, step := range path {
		steps = append(steps, stepJSON{step.Version, step.Image, orEmpty(step.Risks)})
	}
	return steps
}

func (a *app) upgradePathCommand() *cobra.Command {
	var flags graphFlags
	command := &cobra.Command{
		Use:   "path FROM TO",
		Short: "Print the releases that lead from one version to another",
		Long: `Print the path with the fewest steps that have known risks, then the fewest steps, and then the
newest versions. With --graph it needs no registry, and so says which releases to mirror.

Exit status: 0 there is a path, 3 there is none, 1 it could not tell.`,
		Example: `  releasemeta upgrade path 4.17.9 4.18.3 --cluster cluster-resources/
  releasemeta upgrade path 4.17.9 4.18.3 --channel stable-4.18 \
      --graph https://api.openshift.com/api/upgrades_info/v1/graph`,
	}
	flags.addTo(command)
	return a.leaf(command, func(ctx context.Context, args []string) error {
		graph, listErr := a.loadGraph(ctx, flags, args[0], args[1])
		if graph == nil {
			return listErr
		}
		path, err := graph.Path(args[0], args[1])
		switch {
		case errors.Is(err, upgrade.ErrNoPath) && listErr == nil:
			return cmp.Or(printResult(a, pathJSON{[]stepJSON{}, err.Error()}, linesOf(err.Error())), error(reported{exitNegative}))
		case err != nil:
			return cmp.Or(listErr, err)
		case listErr != nil:
			a.warn("there may be a better path: " + describeError(listErr))
		}
		var out report
		for _, step := range path {
			out.row(step.Version, step.Image)
			for _, risk := range step.Risks {
				out.row("", "risk "+risk.Name+": "+risk.URL)
			}
		}
		return printResult(a, pathJSON{Path: pathToJSON(path)}, &out)
	}, takesPlatforms)
}

func (a *app) upgradeGraphCommand() *cobra.Command {
	var flags graphFlags
	command := &cobra.Command{
		Use:   "graph",
		Short: "Print the update graph",
		Long: `Print the update graph as text, with -o dot for Graphviz, or with -o json as an update service's
answer, which any web server can serve to a cluster.`,
		Example: "  releasemeta upgrade graph --cluster cluster-resources/ --channel stable-4.18 -o json >graph.json",
	}
	flags.addTo(command)
	return a.leaf(command, func(ctx context.Context, _ []string) error {
		graph, err := a.loadGraph(ctx, flags, "", "")
		switch {
		case graph == nil, err != nil && (a.wantsJSON() || len(graph.Nodes()) == 0): // A graph that lacks a release must not be served.
			return err
		case a.flags.output == "dot":
			_, writeErr := io.WriteString(a.stdout, graph.Dot())
			return cmp.Or(writeErr, err)
		}
		return cmp.Or(printResult(a, graph, describeGraph(graph)), err)
	}, takesPlatforms, printsDot)
}

func describeGraph(graph *upgrade.Graph) *report {
	targets := map[string][]string{}
	for _, e := range graph.Edges() {
		var risks []string
		for _, risk := range e.Risks {
			risks = append(risks, risk.Name)
		}
		if len(risks) > 0 {
			e.To += " (" + strings.Join(risks, ", ") + ")"
		}
		targets[e.From] = append(targets[e.From], e.To)
	}
	var out report
	out.row("VERSION", "UPDATES TO (KNOWN RISKS)")
	for _, node := range graph.Nodes() {
		out.row(node.Version, strings.Join(targets[node.Version], ", "))
	}
	return &out
}
