package preflight

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/cluster"
	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/release"
)

// checkRunning checks what runs now, which nodes must pull again as each is drained.
func (c *checker) checkRunning(ctx context.Context) {
	if c.after.IsInstall {
		return
	}
	checks := []func(){}
	for _, operator := range c.after.Operators {
		checks = append(checks, func() { c.checkRulesAreKept(ctx, operator) })
		if c.drive == nil {
			checks = append(checks, func() { c.checkDeployments(ctx, operator) })
		}
	}
	switch running := c.after.Version; {
	case c.drive != nil:
		c.summarize(RunningTopic, "not judged, since it is in the mirror and not on the drive")
	case running.Image == "":
		c.add(RunningTopic, Warning, running.Version, "the ClusterVersion names no image, so the running release was not checked", "")
	default:
		c.summarize(RunningTopic, "%s and %s, which drained nodes pull again", running.Version, printable.Count(len(c.after.Operators), "operator"))
		checks = append(checks, func() {
			found, err := release.Check(ctx, c.provider, c.rules, running.Image, c.pullSecret, c.checkOptions())
			c.reportImages(RunningTopic, running.Version, "the running release", found, err)
		})
	}
	async.All(checks...)
}

func nameOf(operator cluster.Operator) string { return operator.Namespace + "/" + operator.Name }

func isInsideCluster(imageRef string) bool {
	ref, _ := metadata.ParseReference(imageRef) // One that does not parse has no host.
	host, _ := address.SplitHost(ref.Registry)
	return strings.HasSuffix(host, ".svc") || strings.HasSuffix(host, ".svc.cluster.local")
}

// checkOperatorImages leaves out what cannot be asked for from outside the cluster.
func (c *checker) checkOperatorImages(ctx context.Context, rules *mirror.Set, operator cluster.Operator, names []string) (*release.Report, error) {
	options := c.checkOptions()
	options.Roles = map[string]release.Role{}
	for _, name := range names {
		if _, err := metadata.ParseReference(name); err != nil || isInsideCluster(name) {
			c.add(RunningTopic, Warning, nameOf(operator), "the image "+printable.Short(name)+" cannot be asked for from here", "")
		} else {
			options.Roles[name] = release.RelatedImage
		}
	}
	return release.CheckImages(ctx, c.provider, rules, slices.Sorted(maps.Keys(options.Roles)), c.pullSecret, options)
}

func (c *checker) checkDeployments(ctx context.Context, operator cluster.Operator) {
	found, err := c.checkOperatorImages(ctx, c.rules, operator, operator.Images)
	c.reportImages(RunningTopic, nameOf(operator), "the installed version", found, err)
}

// checkRulesAreKept finds the images that an operator can pull now, and could not once the objects are applied. Each run of
// oc-mirror writes mirror sets of the same names, with only its own rules.
func (c *checker) checkRulesAreKept(ctx context.Context, operator cluster.Operator) {
	lost := slices.DeleteFunc(slices.Concat(operator.Images, operator.RelatedImages), func(name string) bool {
		before, after := mirrorsOf(c.rulesBefore, name), mirrorsOf(c.rules, name)
		return len(before) == 0 || slices.Equal(before, after) || c.drive != nil && len(after) > 0
	})
	if len(lost) == 0 {
		return
	}
	having := func(rules *mirror.Set, status release.Status) (names []string) {
		found, _ := c.checkOperatorImages(ctx, rules, operator, lost) // Only the context can fail it.
		for _, image := range cmp.Or(found, &release.Report{}).Components {
			switch image.Status {
			case status:
				names = append(names, image.Image)
			case release.Unknown:
				c.add(RunningTopic, Undecided, nameOf(operator), "the rules for its images change, and "+judge(image).text, checkAgain)
			}
		}
		return names
	}
	if c.drive == nil {
		lost = having(c.rules, release.Missing)
		lost = having(c.rulesBefore, release.Present)
	}
	if len(lost) > 0 {
		for i := range lost {
			lost[i], _, _ = strings.Cut(lost[i], "@")
		}
		c.add(RunningTopic, Blocking, nameOf(operator), "applying the objects takes away the mirror rule for "+printable.Some(slices.Compact(lost)),
			"Give the new mirror sets names of their own, so that they do not replace the cluster's.")
	}
}
