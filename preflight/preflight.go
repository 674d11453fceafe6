// Package preflight says whether a cluster's update, or its installation, will work with what a mirror or a drive holds.
// It only puts together packages cluster, upgrade, release, signature and catalog, and changes nothing.
package preflight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/blang/semver/v4"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/cluster"
	"github.com/releasemeta/releasemeta/disk"
	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/batch"
	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
	"github.com/releasemeta/releasemeta/release"
	"github.com/releasemeta/releasemeta/signature"
	"github.com/releasemeta/releasemeta/upgrade"
)

// Options are the choices for [Check]. Only Cluster is required.
type Options struct {
	// Cluster has a ClusterVersion, or for an install an install-config.yaml.
	Cluster *cluster.Cluster
	// Apply has the objects that will be applied first, such as oc-mirror's cluster-resources.
	Apply *cluster.Cluster

	// Rules, PullSecret and Platforms add to the cluster's. PullSecret is tried after the cluster's own.
	Rules      []mirror.Rule
	PullSecret []byte
	Platforms  []ocispec.Platform

	// Graph, if set, takes the place of the releases that the mirror holds. GraphData takes the place of the
	// UpdateService's, or the drive's. With Channel, the path goes only through that one's releases.
	Graph     *upgrade.Graph
	GraphData *upgrade.Data
	Channel   string
	// Keys are those that the cluster trusts for releases. The default is Red Hat's.
	Keys *signature.Keys

	// Deep, Concurrency and Waiting are as in [release.CheckOptions].
	Deep        bool
	Concurrency int
	Waiting     func(registry string, cause error)
	// Progress, if set, is told how many images have been checked, and how many are known so far. It and Waiting are
	// never called concurrently.
	Progress func(done, total int)
}

// ErrNoCluster means that the objects say neither what the cluster runs, nor that it is to be installed.
var ErrNoCluster = errors.New("the cluster's objects have neither a ClusterVersion nor an install-config.yaml")

// Check finds out whether a cluster can be updated to a version, or installed at it. It judges the cluster as it will be
// once Apply has been applied, and reports all that it finds.
//
// p needs the trust and the proxy of that cluster, as [cluster.Cluster.ClientOptions] gives them. If it is a
// [*disk.Provider], only what the drive brings is judged.
//
// The error is for a check that cannot be made, or is that of ctx.
func Check(ctx context.Context, p metadata.ImageMetadataProvider, version string, options Options) (*Report, error) {
	if options.Cluster == nil || options.Cluster.Version == nil && !options.Cluster.IsInstall {
		return nil, ErrNoCluster
	}
	target, err := payload.ParseReleaseName(version)
	if err != nil {
		return nil, err
	}
	c, err := newChecker(p, version, options)
	if err != nil {
		return nil, err
	}
	c.from, c.to = target.Version, target.Version
	if !c.after.IsInstall {
		if c.from, err = semver.Parse(c.after.Version.Version); err != nil {
			return nil, fmt.Errorf("the cluster's version, %s, does not parse", printable.Quote(c.after.Version.Version))
		}
	}
	ctx = batch.Share(ctx)
	c.checkSettings()
	var path []upgrade.Step
	var updates []operatorUpdate
	async.All(func() {
		path = c.findPath(ctx)
		c.checkReleases(ctx, path)
	}, func() {
		c.checkRunning(ctx)
	}, func() {
		updates = c.checkOperators(ctx)
	})
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c.checkUpgradeable(updates)
	report := &Report{Path: path, Steps: c.steps(path, updates)}
	c.fill(report)
	return report, nil
}

// checker is the state of one check.
type checker struct {
	Options
	findings
	provider metadata.ImageMetadataProvider
	// drive is the provider, or nil.
	drive *disk.Provider
	// after is the cluster once Apply has been applied. rules are its own, and rulesBefore those that it has now.
	after              *cluster.Cluster
	rules, rulesBefore *mirror.Set
	pullSecret         []byte
	// from is the same as to for an install.
	from, to semver.Version
	// architecture is such as "amd64" or "multi", or is empty if nothing says.
	architecture string

	progress    sync.Mutex
	done, total int
}

// newChecker takes only the architecture from the target, which [Graph] may leave empty.
func newChecker(p metadata.ImageMetadataProvider, target string, options Options) (c *checker, err error) {
	if options.Concurrency < 0 {
		return nil, errors.New("the option Concurrency must not be negative")
	}
	c = &checker{Options: options, findings: findings{checked: map[Topic]string{}}, provider: p, after: options.Cluster.Apply(options.Apply)}
	c.Cluster, c.Apply = cmp.Or(c.Cluster, &cluster.Cluster{}), cmp.Or(c.Apply, &cluster.Cluster{})
	c.drive, _ = p.(*disk.Provider)
	c.Platforms = slices.Concat(c.after.Platforms, c.Platforms)
	slices.SortFunc(c.Platforms, func(a, b ocispec.Platform) int {
		return cmp.Compare(metadata.FormatPlatform(a), metadata.FormatPlatform(b))
	})
	c.Platforms = slices.CompactFunc(c.Platforms, func(a, b ocispec.Platform) bool { return metadata.FormatPlatform(a) == metadata.FormatPlatform(b) })
	if c.architecture, err = c.after.Architecture(target, c.Platforms...); err != nil {
		return nil, err
	}
	if c.Graph != nil && c.architecture == upgrade.Multi && !slices.ContainsFunc(c.Graph.Nodes(), isMulti) {
		return nil, errors.New("the graph has no multi-architecture release, which is what the cluster needs")
	}
	if c.rulesBefore, err = mirror.New(append(c.Cluster.Rules.Rules(), c.Rules...)...); err != nil {
		return nil, err
	}
	if c.rules, err = mirror.New(append(c.after.Rules.Rules(), c.Rules...)...); err != nil {
		return nil, err
	}
	c.pullSecret, err = registryclient.MergePullSecrets(c.after.PullSecret, c.PullSecret)
	return c, err
}

// pullRules returns the rules by which images are looked for. On a drive each is under its own name.
func (c *checker) pullRules() *mirror.Set {
	if c.drive != nil {
		return nil
	}
	return c.rules
}

// checkOptions are for one check of images, whose progress is added to that of the others.
func (c *checker) checkOptions() release.CheckOptions {
	options := c.after.CheckOptions()
	options.Platforms, options.Deep, options.Concurrency = c.Platforms, c.Deep, c.Concurrency
	if c.Waiting != nil {
		options.Waiting = func(registry string, cause error) {
			c.progress.Lock()
			defer c.progress.Unlock()
			c.Waiting(registry, cause)
		}
	}
	if c.Progress != nil {
		options.Progress = func(done, total int) {
			c.progress.Lock()
			defer c.progress.Unlock()
			if c.done++; done == 1 {
				c.total += total
			}
			c.Progress(c.done, c.total)
		}
	}
	return options
}

func (c *checker) steps(path []upgrade.Step, updates []operatorUpdate) (steps []Step) {
	if c.after.IsInstall || len(path) == 0 {
		return nil
	}
	for _, u := range updates {
		steps = append(steps, Step{Text: printable.Text(c.instruction(u))})
	}
	for _, step := range path[1:] {
		command := "oc adm upgrade --allow-explicit-upgrade --to-image " + printable.ShellWord(step.Image)
		if len(step.Risks) > 0 {
			command += " --allow-not-recommended"
		}
		steps = append(steps, Step{"Update to " + step.Version + ", and wait until it is done:", command})
	}
	return steps
}
