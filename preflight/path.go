package preflight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/release"
	"github.com/releasemeta/releasemeta/upgrade"
)

// severityOf returns what a failure to read something means, if its absence is only ifAbsent.
func severityOf(err error, ifAbsent Severity) Severity {
	switch {
	case errors.Is(err, errclass.ErrSentEarlier):
		return Warning
	case errors.Is(err, metadata.ErrNotFound):
		return ifAbsent
	}
	return Undecided
}

// findPath returns nothing if there is no path. The target is then checked all the same, if it is there.
func (c *checker) findPath(ctx context.Context) []upgrade.Step {
	if !c.after.IsInstall && c.from.EQ(c.to) && !c.movesToMulti() {
		c.summarize(PathTopic, "%s is what the cluster runs already", c.to)
		return []upgrade.Step{{Version: c.to.String(), Image: c.after.Version.Image}}
	}
	c.summarize(PathTopic, "none")
	graph, listErr := c.readGraph(ctx, c.from.String(), c.to.String())
	from, target := c.from.String(), graph.Image(c.to.String())
	if c.after.IsInstall && target != "" {
		c.summarize(PathTopic, "none is needed to install %s", c.to)
		return []upgrade.Step{{Version: c.to.String(), Image: target}}
	}
	var path []upgrade.Step
	var err error
	if c.Channel != "" {
		graph, err = graph.InChannel(c.Channel)
	}
	if c.after.IsInstall {
		err = fmt.Errorf("there is no %s release %s", cmp.Or(c.architecture, "such"), c.to)
	} else if err == nil {
		path, err = graph.Path(from, c.to.String())
	}
	if err != nil {
		c.reportNoPath(ctx, err, listErr)
		if target != "" {
			c.checkReleases(ctx, []upgrade.Step{{Version: from}, {Version: c.to.String(), Image: target}})
		}
		return nil
	}
	if listErr != nil && !errors.Is(listErr, errclass.ErrSentEarlier) {
		c.add(PathTopic, Warning, "releases", "some could not be read, so there may be a better path: "+listErr.Error(), "")
	}
	if len(path) == 1 { // The move to a multi-architecture release of the same version is a step too.
		path = append(path, path[0])
	}
	path[0].Image = cmp.Or(c.after.Version.Image, path[0].Image)
	c.reportPath(path)
	return path
}

// movesToMulti reports whether a cluster of one architecture is to take a multi-architecture release.
func (c *checker) movesToMulti() bool {
	return c.architecture == upgrade.Multi && !c.after.Version.Multi && len(c.after.Platforms) <= 1
}

func (c *checker) reportNoPath(ctx context.Context, err, listErr error) {
	severity, message := Blocking, err.Error()
	advice := "Mirror the releases of a path that is open. On the connected side, releasemeta upgrade path FROM TO --graph URL names them."
	switch {
	case c.to.LT(c.from):
		message, advice = "the cluster is at "+c.from.String()+", and cannot go back to an older version", "Name a newer one."
	case errors.Is(listErr, errclass.ErrSentEarlier):
		if c.driveHasTagOfTarget(ctx) {
			severity, advice = Warning, checkAfterPush
			message += "; but the drive leaves some releases to earlier runs, and those were not looked at"
		}
	case listErr != nil && !errors.Is(listErr, metadata.ErrNotFound):
		severity, message, advice = Undecided, "the releases could not all be read: "+listErr.Error()+"; without those, "+message, checkAgain
	case listErr != nil:
		message += "; and the releases could not all be read: " + listErr.Error()
	case c.after.IsInstall:
		advice = "Mirror that release."
	case !errors.Is(err, upgrade.ErrNoPath):
		advice = "Name one of those channels, or none."
	}
	c.add(PathTopic, severity, c.to.String(), message, advice)
}

// driveHasTagOfTarget tells a release that was sent earlier from one that never was: an incremental drive keeps its tag.
func (c *checker) driveHasTagOfTarget(ctx context.Context) bool {
	tags, _ := metadata.Tags(ctx, c.provider, release.Repository, nil) // The listing has read them.
	return slices.ContainsFunc(tags, func(name string) bool {
		tag, ok := payload.ParseReleaseTag(name)
		return ok && tag.Version.EQ(c.to) && (tag.Multi || c.architecture != upgrade.Multi)
	})
}

func (c *checker) reportPath(path []upgrade.Step) {
	var versions []string
	for _, step := range path {
		versions = append(versions, step.Version)
		for _, risk := range step.Risks {
			message := fmt.Sprintf("the update to it has the known risk %s: %s", risk.Name, strings.Join(strings.Fields(risk.Message), " "))
			c.add(PathTopic, Warning, step.Version, printable.Short(message), "Find out whether it applies to this cluster: "+printable.Short(risk.URL))
		}
	}
	c.summarize(PathTopic, "%s", strings.Join(versions, " → "))
}
