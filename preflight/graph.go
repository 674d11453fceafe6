package preflight

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/cluster"
	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/internal/resolve"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/release"
	"github.com/releasemeta/releasemeta/upgrade"
)

// graphImage is the one that oc-mirror builds.
const graphImage = "localhost/openshift/graph-image:latest"

// Graph returns the update graph that [Check] goes by, which needs no Cluster. With from and to, which may both be empty, it
// has only their minor versions and those between. The warnings say what it may lack, and are safe to print.
//
// If only some releases could not be read, the error comes with a graph of the others.
func Graph(ctx context.Context, p metadata.ImageMetadataProvider, from, to string, options Options) (graph *upgrade.Graph, warnings []string, err error) {
	c, err := newChecker(p, to, options)
	if err != nil {
		return nil, nil, err
	}
	c.after.IsInstall = false // It is this call's own copy.
	graph, listErr := c.readGraph(ctx, from, to)
	for _, f := range c.all {
		if f.Severity == Undecided {
			return nil, nil, errors.New(f.Subject + ": " + f.Message)
		}
		warnings = append(warnings, f.Subject+": "+f.Message)
	}
	if errors.Is(listErr, errclass.ErrSentEarlier) && to == "" {
		warnings, listErr = append(warnings, "the releases that earlier runs sent are left out"), nil
	}
	if c.Channel != "" {
		graph, err = graph.InChannel(c.Channel)
	}
	return graph, warnings, cmp.Or(listErr, err)
}

// repositories returns where the releases are listed, and the name that the cluster will know them by.
func (c *checker) repositories() (listed, named string) {
	sources := []string{release.Repository}
	if c.after.Version != nil {
		if running, err := metadata.ParseReference(c.after.Version.Image); err == nil {
			sources = append(sources, running.Name())
		}
	}
	service := cmp.Or(c.after.UpdateService, &cluster.UpdateService{})
	if c.drive != nil {
		return release.Repository, release.Repository
	}
	for _, source := range sources {
		for _, place := range mirrorsOf(c.rules, source+"@"+string(digest.FromString(""))) {
			if service.Releases == "" || place == service.Releases {
				return cmp.Or(service.Releases, source), source
			}
		}
	}
	// With no rule for it, a cluster goes on using the repository that it was installed from.
	listed = cmp.Or(service.Releases, sources[len(sources)-1])
	return listed, listed
}

// mirrorsOf returns the repositories, other than its own, in which a node looks for an image.
func mirrorsOf(rules *mirror.Set, imageRef string) (repositories []string) {
	ref, _ := metadata.ParseReference(imageRef) // One that does not parse has no mirror.
	for _, candidate := range rules.Candidates(ref) {
		if candidate.Mirror {
			repositories = append(repositories, candidate.Ref.Name())
		}
	}
	return repositories
}

// readGraph always returns a graph. With an error, it has the releases that could be read.
func (c *checker) readGraph(ctx context.Context, from, to string) (graph *upgrade.Graph, err error) {
	var data *upgrade.Data
	async.All(func() { graph, err = c.readReleases(ctx, from, to) }, func() { data = c.readGraphData(ctx) })
	if data != nil {
		graph = graph.WithData(data)
	}
	return graph, err
}

func (c *checker) readReleases(ctx context.Context, from, to string) (*upgrade.Graph, error) {
	if c.Graph != nil {
		return c.Graph, nil
	}
	listed, named := c.repositories()
	releases, listErr := upgrade.ListReleases(ctx, c.provider, c.pullRules(), listed, c.pullSecret, from, to)
	graph, err := upgrade.FromReleases(releases, c.architecture)
	if err == nil && c.after.IsInstall && graph.Image(c.to.String()) == "" {
		graph, err = upgrade.FromReleases(releases, upgrade.Multi) // It installs on nodes of any one architecture too.
	}
	if err != nil {
		graph, _ = upgrade.FromReleases(nil, c.architecture) // No releases are no error.
	}
	return graph.Renamed(named), cmp.Or(err, listErr)
}

func (c *checker) readGraphData(ctx context.Context) *upgrade.Data {
	if c.GraphData != nil || c.Graph != nil || c.after.IsInstall {
		return c.GraphData
	}
	const unseen, advice = "updates that were blocked after their release was built are not known", "Mirror the graph image (graph: true), and apply the UpdateService that names it."
	var err error
	var data *upgrade.Data
	switch service := c.after.UpdateService; {
	case c.drive != nil:
		data, err = upgrade.ReadDataImage(ctx, c.drive, graphImage, nil)
	case service == nil || service.GraphDataImage == "":
		c.add(PathTopic, Warning, "graph data", "none was given, and no UpdateService names any, so "+unseen, advice)
	default:
		data, err = c.readFromMirror(ctx, service.GraphDataImage)
	}
	if err != nil {
		severity, advice := severityOf(err, Warning), advice
		if severity == Undecided {
			advice = checkAgain
		}
		c.add(PathTopic, severity, "graph data", "it could not be read, so "+unseen+": "+err.Error(), advice)
	}
	return data
}

// readFromMirror asks the places that the rules give, and not the source of an image that has mirrors.
func (c *checker) readFromMirror(ctx context.Context, imageRef string) (data *upgrade.Data, first error) {
	ref, err := metadata.ParseReference(imageRef)
	if err != nil {
		return nil, err
	}
	places := slices.DeleteFunc(c.rules.Candidates(ref), func(place mirror.Candidate) bool { return !place.Mirror })
	if len(places) == 0 {
		places = append(places, c.rules.Direct(ref))
	}
	for _, place := range places {
		data, err := upgrade.ReadDataImage(ctx, c.provider, place.String(), c.pullSecret, resolve.Directly(place.Insecure))
		if err == nil {
			return data, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, first
}

// isMulti is all that an update service's answer tells of a release's architecture.
func isMulti(node upgrade.Node) bool { return node.Metadata[payload.ArchitectureKey] == upgrade.Multi }
