package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/spf13/cobra"

	"github.com/releasemeta/releasemeta/cluster"
	"github.com/releasemeta/releasemeta/disk"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
)

// app is what every command works with.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	flags          flags
	// started says that the command line parsed, so that a later error is not about usage.
	started bool

	// cluster is clusterNow with --apply's objects applied. It has no objects without --cluster, and the other two may be nil.
	cluster, clusterNow, applied *cluster.Cluster
	// flagRules are those of --mirrors and --registry-overrides.
	flagRules []mirror.Rule
	// rules are those that the command follows. nodesRules are the same without --mirror-tags, as a node has them.
	rules, nodesRules *mirror.Set
	// shortNameWarnings are about rules that matter only to a name without a host.
	shortNameWarnings []string
	pullSecret        []byte
	platforms         []ocispec.Platform
	images            metadata.ImageMetadataProvider
	// disk is the same provider as images with --from, and otherwise nil.
	disk *disk.Provider
	// transport reaches servers other than registries. It is nil with --from.
	transport http.RoundTripper
	// versions maps each image name that was expanded from a bare version to the version its payload must have.
	versions map[string]string
}

// trait is a way in which a command differs from most.
type trait int

const (
	// takesVersion lets each argument be a bare version.
	takesVersion trait = iota
	// takesPlatforms lets it have more than one --platform.
	takesPlatforms
	// reportsWarnings puts the warnings about --from in the command's result, and not on standard error.
	reportsWarnings
	// defaultsToReleases makes the release repository the command's default argument.
	defaultsToReleases
	// reportsCluster puts the warnings about --cluster in the command's result.
	reportsCluster
	// printsDot lets it have -o dot.
	printsDot
)

// leaf gives a command its action, which runs once the common flags have been loaded. The
// command's Use names its arguments.
func (a *app) leaf(command *cobra.Command, action func(ctx context.Context, args []string) error, traits ...trait) *cobra.Command {
	names := strings.Fields(command.Use)[1:]
	if slices.Contains(traits, takesVersion) {
		command.Long += "\n\nA release may be named by its version, such as 4.18.3 or 4.18.3-multi."
	}
	command.ValidArgsFunction = cobra.NoFileCompletions
	command.Args = func(command *cobra.Command, args []string) error {
		fewest := len(names) - strings.Count(command.Use, "[")
		if len(args) < fewest || len(args) > len(names) && !strings.Contains(command.Use, "...") {
			return fmt.Errorf("%s takes %s, and got %d arguments", command.Name(), cmp.Or(strings.Join(names, " and "), "no arguments"), len(args))
		}
		return nil
	}
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		a.started = true
		if err := a.load(traits); err != nil {
			return err
		}
		if len(a.platforms) > 1 && !slices.Contains(traits, takesPlatforms) {
			return badInput("--platform: %s takes only one", command.Name())
		}
		a.addNodesPlatforms(slices.Contains(traits, takesPlatforms))
		if args, err = a.expand(args, traits); err != nil {
			return err
		}
		a.warnOfShortNames(args[:min(len(args), 1)])
		disconnect, err := a.connect()
		if err != nil {
			return err
		}
		defer disconnect()
		ctx := command.Context()
		if a.flags.timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, a.flags.timeout)
			defer cancel()
		}
		if err = action(ctx, args); err != nil {
			a.hintAtOtherStreams()
		}
		if a.disk != nil && !slices.Contains(traits, reportsWarnings) {
			for _, warning := range a.disk.Warnings() {
				a.warn(warning)
			}
		}
		return err
	}
	return command
}

// load checks the common flags, and reads the rules and the pull secret.
func (a *app) load(traits []trait) (err error) {
	if isDot := a.flags.output == "dot" && slices.Contains(traits, printsDot); a.flags.output != "text" && !a.wantsJSON() && !isDot {
		return badInput("--output %q: want text or json", a.flags.output)
	}
	if a.flags.timeout < 0 {
		return badInput("--timeout must not be negative")
	}
	if len(a.flags.from) > 0 && (len(a.flags.mirrors)+len(a.flags.registryOverrides) > 0 || a.flags.mirrorTags) {
		return badInput("--from reads only from disk, so it cannot be combined with --mirrors, --mirror-tags or --registry-overrides")
	}
	if a.platforms, err = a.flags.parsePlatforms(); err != nil {
		return err
	}
	if err := a.loadCluster(!slices.Contains(traits, reportsCluster)); err != nil {
		return err
	}
	var reader mirror.Reader
	a.flagRules, err = a.flags.loadRules(&reader)
	for _, warning := range reader.Warnings {
		if warning.ShortNames {
			a.shortNameWarnings = append(a.shortNameWarnings, warning.String())
		} else {
			a.warn(warning.String())
		}
	}
	if err != nil {
		return err
	}
	if a.nodesRules, err = mirror.New(append(a.cluster.Rules.Rules(), a.flagRules...)...); err != nil {
		return inputError{err}
	}
	if len(a.flags.mirrors) > 0 && a.nodesRules.Empty() {
		a.warn("--mirrors holds no rules")
	}
	a.pullSecret, err = a.flags.loadPullSecret(a.cluster.PullSecret)
	return err
}

func (a *app) loadCluster(shouldWarn bool) (err error) {
	if a.clusterNow, err = a.loadObjects("--cluster", a.flags.clusters); err != nil {
		return err
	}
	if a.applied, err = a.loadObjects("--apply", a.flags.applied); err != nil {
		return err
	}
	a.cluster = a.clusterNow.Apply(a.applied)
	for _, warning := range a.cluster.Warnings {
		if shouldWarn {
			a.warn(warning)
		}
	}
	return nil
}

// addNodesPlatforms gives a check the nodes' platforms too. A command that reads one image takes theirs if they agree.
func (a *app) addNodesPlatforms(takesSeveral bool) {
	nodes := a.cluster.Platforms
	if !takesSeveral && len(a.platforms)+len(nodes) != 1 {
		return
	}
	for _, p := range nodes {
		if !slices.ContainsFunc(a.platforms, func(other ocispec.Platform) bool { return metadata.FormatPlatform(other) == metadata.FormatPlatform(p) }) {
			a.platforms = append(a.platforms, p)
		}
	}
}

// connect sets up where images come from. It contacts nothing yet.
func (a *app) connect() (disconnect func(), err error) {
	a.rules = a.nodesRules
	if len(a.flags.from) > 0 {
		if a.disk, err = disk.Open(a.flags.from...); err != nil {
			return nil, badInput("--from: %w", err)
		}
		a.images, a.rules = a.disk, nil           // A cluster's rules lead to its mirrors, and not to a drive.
		return func() { _ = a.disk.Close() }, nil // Nothing was written.
	}
	if a.flags.mirrorTags {
		a.rules = a.rules.WithTags()
	}
	var logger *slog.Logger
	if a.flags.verbose {
		logger = slog.New(slog.NewTextHandler(a.stderr, &slog.HandlerOptions{Level: slog.LevelDebug}))
	}
	client, err := a.flags.newClient(a.cluster, a.rules, logger)
	if err != nil {
		return nil, err
	}
	a.images, a.transport = client, client.Transport()
	return client.CloseIdleConnections, nil
}

// warnOfShortNames prints the warnings about short names, once, if any of the images has one.
func (a *app) warnOfShortNames(imageRefs []string) {
	if !slices.ContainsFunc(imageRefs, isShortName) {
		return
	}
	for _, warning := range a.shortNameWarnings {
		a.warn(warning)
	}
	a.shortNameWarnings = nil
}

// isShortName reports whether a reference gets its host by default.
func isShortName(imageRef string) bool {
	ref, err := metadata.ParseReference(imageRef)
	first, _, _ := strings.Cut(imageRef, "/")
	return err == nil && !strings.HasSuffix(first, ref.Registry)
}

// forPlatform returns the option for --platform or the nodes' platform, if there is one.
func (a *app) forPlatform() []metadata.Option {
	if len(a.platforms) == 0 {
		return nil
	}
	return []metadata.Option{metadata.ForPlatform(a.platforms[0])}
}

func (a *app) wantsJSON() bool { return a.flags.output == "json" }

func (a *app) warn(text string) { fmt.Fprintln(a.stderr, "releasemeta: warning:", text) }
