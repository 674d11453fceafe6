package preflight

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/blang/semver/v4"

	"github.com/releasemeta/releasemeta/catalog"
	"github.com/releasemeta/releasemeta/cluster"
	"github.com/releasemeta/releasemeta/internal/printable"
)

// operatorUpdate is an operator that forbids a minor version on the path.
type operatorUpdate struct {
	operator cluster.Operator
	// needed is the first bundle on its way up that allows the target, or nil if none is known.
	needed *catalog.Bundle
}

func (c *checker) instruction(u operatorUpdate) string {
	if u.needed == nil {
		return fmt.Sprintf("Update the operator %s to a version that allows %d.%d.", nameOf(u.operator), c.to.Major, c.to.Minor)
	}
	how := "OLM does that by itself"
	if c.isManual(u.operator.Namespace) {
		how = "approve each of its InstallPlans"
	}
	return fmt.Sprintf("Update the operator %s to %s or later: %s.", nameOf(u.operator), u.needed.Name, how)
}

// allowsTarget reads olm.maxOpenShiftVersion as OLM does, for which one that does not parse allows no new minor version.
func (c *checker) allowsTarget(maxVersion string) bool {
	if maxVersion == "" || !c.changesMinor() {
		return true
	}
	highest, err := semver.ParseTolerant(maxVersion)
	return err == nil && highest.Patch == 0 && minorOf(highest).GE(minorOf(c.to))
}

func (c *checker) isAllowedBy(b *catalog.Bundle) bool { return c.allowsTarget(b.MaxOpenShiftVersion) }

// checkOperators returns the operators that forbid the target.
func (c *checker) checkOperators(ctx context.Context) (updates []operatorUpdate) {
	if len(c.after.Subscriptions)+len(c.after.Operators) == 0 {
		if !c.after.IsInstall {
			c.summarize(OperatorsTopic, "none were given")
		}
		return nil
	}
	sources, earlier, subscribed := c.readSources(ctx), map[string]*source{}, map[string]bool{}
	c.summarize(OperatorsTopic, "%s, from %s", printable.Count(len(c.after.Subscriptions), "Subscription"), printable.Count(len(sources), "catalog"))
	for i, o := range c.outlooks(sources) {
		s := c.after.Subscriptions[i]
		operator, subject := c.installedBy(s), s.Namespace+"/"+cmp.Or(s.InstalledCSV, s.Name)
		subscribed[nameOf(operator)] = true
		if s.InstalledCSV != "" && operator.Name == "" {
			c.add(OperatorsTopic, Warning, subject, "its ClusterServiceVersion was not given, so its images and the versions that it allows were not judged", addOperators)
		}
		isTakenAway := o.isUnresolved && c.workedBefore(ctx, s, earlier)
		if isTakenAway {
			takes := map[Severity]string{Blocking: "takes", Undecided: "may take"}[o.obstacle.severity]
			c.add(OperatorsTopic, o.obstacle.severity, subject, "applying the objects "+takes+" away what its Subscription needs: "+o.obstacle.text, o.advice)
		}
		if !c.allowsTarget(operator.MaxOpenShiftVersion) {
			updates = append(updates, c.planUpdate(operator, s, o))
		} else if !isTakenAway {
			c.warnOfFaults(subject, s, o)
		}
		c.checkWhereItEnds(subject, operator, s, o)
	}
	for _, operator := range c.after.Operators {
		if !subscribed[nameOf(operator)] && !c.allowsTarget(operator.MaxOpenShiftVersion) {
			updates = append(updates, c.planUpdate(operator, cluster.Subscription{}, c.outlookWithoutSubscription(operator)))
		}
	}
	return updates
}

// isManual goes by the namespace, whose Subscriptions share their InstallPlans: one that is manual holds up the others.
func (c *checker) isManual(namespace string) bool {
	return slices.ContainsFunc(c.after.Subscriptions, func(s cluster.Subscription) bool { return s.IsManual && s.Namespace == namespace })
}

// checkWhereItEnds finds an operator that OLM will take past a version that allows the target, to one that does not.
func (c *checker) checkWhereItEnds(subject string, operator cluster.Operator, s cluster.Subscription, o outlook) {
	if o.whole == 0 || c.isManual(s.Namespace) {
		return
	}
	everAllows := c.allowsTarget(operator.MaxOpenShiftVersion) || slices.ContainsFunc(o.way[:o.whole], c.isAllowedBy)
	if last := o.way[o.whole-1]; everAllows && !c.isAllowedBy(last) {
		c.add(OperatorsTopic, Blocking, subject, "OLM will update it to "+last.Name+", which allows OpenShift only up to "+last.MaxOpenShiftVersion,
			"Mirror a later version, or set its installPlanApproval to Manual.")
	}
}

func (c *checker) planUpdate(operator cluster.Operator, s cluster.Subscription, o outlook) operatorUpdate {
	u := operatorUpdate{operator: operator}
	forbids := "it allows OpenShift only up to " + operator.MaxOpenShiftVersion
	i := slices.IndexFunc(o.way, c.isAllowedBy)
	switch {
	case i >= 0 && i < o.whole:
		u.needed = o.way[i]
		c.add(OperatorsTopic, Warning, nameOf(operator), forbids+", so it must first be updated to "+u.needed.Name, "")
		c.warnOfFaults(nameOf(operator), s, o)
	case i < 0 && len(o.way) > 0, o.obstacle.severity == "":
		advice := fmt.Sprintf("Mirror a version that allows %d.%d, and subscribe to its catalog and channel.", c.to.Major, c.to.Minor)
		if c.to.Major == c.from.Major && c.to.Minor > c.from.Minor+1 {
			advice += " If it needs a catalog for each minor version, check and update one minor version at a time."
		}
		c.add(OperatorsTopic, Blocking, nameOf(operator), forbids+", and its channel has no way up to a bundle that allows more", advice+c.unusedCatalogs())
	default:
		c.add(OperatorsTopic, o.obstacle.severity, nameOf(operator), forbids+", and "+o.obstacle.text, o.advice)
	}
	return u
}

// warnOfFaults says what is wrong with an operator, and would not stop the update.
func (c *checker) warnOfFaults(subject string, s cluster.Subscription, o outlook) {
	if o.obstacle.severity != "" {
		c.add(OperatorsTopic, Warning, subject, o.obstacle.text, o.advice)
	} else if condition, hasFailed := resolutionFailure(s); hasFailed {
		c.add(OperatorsTopic, Warning, subject, "its Subscription does not resolve now: "+describeCondition(condition), "")
	}
}
