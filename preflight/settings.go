package preflight

import (
	"regexp"
	"slices"
	"strings"

	"github.com/blang/semver/v4"

	"github.com/releasemeta/releasemeta/cluster"
	"github.com/releasemeta/releasemeta/internal/printable"
)

const (
	dumpAgain      = ", and collect the cluster's objects again"
	checkAgain     = "Mend that, and check again."
	checkAfterPush = "Check again after the push."
	addOperators   = "Add the ClusterServiceVersions of all namespaces to the cluster's objects."
)

// incompatibleOperator finds each namespace/name in OLM's message, such as "... for logging/logging.v6.0.0 is 4.17".
var incompatibleOperator = regexp.MustCompile(`([a-z0-9-]+/\S+) (?:is|has) `)

func (c *checker) checkSettings() {
	var platforms []string
	for _, p := range c.Platforms {
		platforms = append(platforms, p.Architecture)
	}
	switch nodes := strings.Join(platforms, ", "); {
	case c.after.IsInstall && nodes == "": // The installer takes its own architecture, which is the release's.
		c.summarize(ClusterTopic, "a new one, with nodes of the release's architecture")
	case c.after.IsInstall:
		c.summarize(ClusterTopic, "a new one, with %s nodes", nodes)
	case nodes != "":
		c.summarize(ClusterTopic, "at %s, with %s nodes", c.from, nodes)
	default:
		c.summarize(ClusterTopic, "at %s", c.from)
		c.add(ClusterTopic, Warning, "nodes", "no node's architecture was given, so each image was checked for all that it lists", "Add the nodes to the cluster's objects.")
	}
	for _, warning := range c.after.Warnings {
		if bad := c.after.Invalid.Rules; bad != nil && bad.Error() == warning && c.Cluster.Invalid.Rules == nil {
			c.add(ClusterTopic, Blocking, "mirror rules", warning, "Mend that object before you apply it.")
		} else {
			c.add(ClusterTopic, Warning, "objects", warning, "")
		}
	}
	for _, s := range c.Apply.Subscriptions {
		if s.Namespace == "" {
			c.add(OperatorsTopic, Warning, s.Name, "the applied Subscription has no namespace, so it replaces none", "Give it its metadata.namespace.")
		}
	}
	for _, name := range c.after.Extensions() {
		c.add(OperatorsTopic, Warning, name, "it is a ClusterExtension of OLM v1, which was not judged", "")
	}
}

func findCondition(conditions []cluster.Condition, name, status string) (cluster.Condition, bool) {
	for _, condition := range conditions {
		if condition.Type == name && condition.Status == status {
			return condition, true
		}
	}
	return cluster.Condition{}, false
}

func minorOf(v semver.Version) semver.Version {
	if v.Major == 4 && v.Minor == 23 { // OLM counts it as 5.0.
		return semver.Version{Major: 5}
	}
	return semver.Version{Major: v.Major, Minor: v.Minor}
}

func (c *checker) changesMinor() bool { return !c.after.IsInstall && minorOf(c.to).GT(minorOf(c.from)) }

// checkUpgradeable goes by the preconditions of the cluster-version operator.
func (c *checker) checkUpgradeable(updates []operatorUpdate) {
	if c.after.IsInstall {
		return
	}
	for _, name := range []string{"Invalid", "Failing", "Progressing"} {
		if condition, has := findCondition(c.after.Version.Conditions, name, "True"); has {
			c.add(ClusterTopic, Warning, name, describeCondition(condition), "Wait until that has passed: oc refuses to start an update before.")
		}
	}
	if c.from.EQ(c.to) {
		return
	}
	if c.after.Version.HasOverrides && (c.changesMinor() || c.from.LT(semver.Version{Major: 4, Minor: 22})) {
		c.add(ClusterTopic, Blocking, "overrides", "the ClusterVersion has unmanaged overrides", "Remove them from its spec.overrides"+dumpAgain+".")
	}
	condition, has := findCondition(c.after.Version.Conditions, "Upgradeable", "False")
	if !has || !c.changesMinor() {
		return
	}
	if condition.Reason != "IncompatibleOperatorsInstalled" || len(updates) == 0 {
		c.add(ClusterTopic, Blocking, "Upgradeable", "the cluster refuses a new minor version: "+describeCondition(condition), "Do what that says"+dumpAgain+".")
		return
	}
	// Each of the updates has a finding of its own, which blocks unless it has a way up.
	for _, named := range incompatibleOperator.FindAllStringSubmatch(condition.Message, -1) {
		if !slices.ContainsFunc(updates, func(u operatorUpdate) bool { return nameOf(u.operator) == named[1] }) {
			c.add(ClusterTopic, Blocking, "Upgradeable", "the cluster refuses a new minor version because of "+printable.Short(named[1])+", which was not given", addOperators)
		}
	}
}

func describeCondition(condition cluster.Condition) string {
	return printable.Short(strings.Trim(condition.Reason+": "+strings.Join(strings.Fields(condition.Message), " "), ": "))
}
