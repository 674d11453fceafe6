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

// outlook is what OLM will make of one Subscription.
type outlook struct {
	way []*catalog.Bundle
	// whole counts the bundles at the start of the way that can be installed.
	whole int
	// obstacle says why it gets no further, if there is anything further. Its severity is the one for an operator that
	// must get past it.
	obstacle verdict
	advice   string
	// isUnresolved says that the Subscription finds no catalog, package or channel.
	isUnresolved bool
}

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
		isTakenAway := o.isUnresolved && o.obstacle.severity != Warning && c.workedBefore(ctx, s, earlier)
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

// outlookWithoutSubscription allows for an update that is under way, when the Subscription names the new version already.
func (c *checker) outlookWithoutSubscription(operator cluster.Operator) outlook {
	for _, next := range c.after.Operators {
		if next.Namespace == operator.Namespace && next.Replaces == operator.Name {
			return outlook{obstacle: verdict{severity: Warning, text: "is being replaced by " + next.Name}, advice: "Wait until it is gone."}
		}
	}
	return outlook{obstacle: verdict{severity: Blocking, text: "it has no Subscription"}, advice: "Subscribe to a newer version, or uninstall it" + dumpAgain + "."}
}

// isManual goes by the namespace, whose Subscriptions share their InstallPlans: one that is manual holds up the others.
func (c *checker) isManual(namespace string) bool {
	return slices.ContainsFunc(c.after.Subscriptions, func(s cluster.Subscription) bool { return s.IsManual && s.Namespace == namespace })
}

// checkWhereItEnds finds an operator that allows the target now, and that OLM will update to a version that does not.
func (c *checker) checkWhereItEnds(subject string, operator cluster.Operator, s cluster.Subscription, o outlook) {
	if o.whole == 0 || c.isManual(s.Namespace) || !c.allowsTarget(operator.MaxOpenShiftVersion) {
		return
	}
	if last := o.way[o.whole-1]; !c.allowsTarget(last.MaxOpenShiftVersion) {
		c.add(OperatorsTopic, Blocking, subject, "OLM will update it to "+last.Name+", which allows OpenShift only up to "+last.MaxOpenShiftVersion,
			"Mirror a later version, or set its installPlanApproval to Manual.")
	}
}

// outlooks has one for each Subscription. OLM resolves a namespace as a whole, so one that fails stops the others there.
func (c *checker) outlooks(sources map[string]*source) (all []outlook) {
	subscriptions := c.after.Subscriptions
	for _, s := range subscriptions {
		all = append(all, c.outlookOf(s, sources))
	}
	for i, failed := range all {
		if !failed.isUnresolved || failed.obstacle.severity == Warning {
			continue
		}
		for j, s := range subscriptions {
			if o := &all[j]; s.Namespace == subscriptions[i].Namespace && o.whole > 0 {
				text := "nothing in its namespace is updated while the Subscription " + subscriptions[i].Name + " does not resolve"
				o.whole, o.obstacle, o.advice = 0, verdict{severity: failed.obstacle.severity, text: text}, "Mend that Subscription, or delete it."
			}
		}
	}
	return all
}

func (c *checker) outlookOf(s cluster.Subscription, sources map[string]*source) outlook {
	name := "the catalog " + s.SourceNamespace + "/" + s.Source
	image, exists := imageOfSource(c.after, s)
	switch from := sources[image]; {
	case !exists:
		advice := "Point the Subscription at a CatalogSource that is there, or give the new one that name."
		return outlook{obstacle: verdict{severity: Blocking, text: name + " is not there"}, advice: advice, isUnresolved: true}
	case image == "":
		return outlook{obstacle: verdict{severity: Warning, text: name + " has no image, so it was not read"}}
	case from.verdict.severity != "":
		obstacle := from.verdict
		obstacle.text = name + " is of no use here: " + obstacle.text
		return outlook{obstacle: obstacle, advice: cmp.Or(from.advice, c.advise(obstacle, "the catalog")), isUnresolved: true}
	default:
		return c.outlookIn(from.report, s)
	}
}

func (c *checker) outlookIn(found *catalog.Report, s cluster.Subscription) outlook {
	way, isAtHead, err := c.wayUp(found.Catalog, s)
	if err != nil {
		advice := "Mirror the catalog with that package and channel, or change the Subscription."
		return outlook{obstacle: verdict{severity: Blocking, text: err.Error()}, advice: advice, isUnresolved: true}
	}
	o := outlook{way: way}
	if isGiven := c.installedBy(s).Name != ""; len(way) == 0 && !isAtHead && isGiven { // A skipRange needs its version.
		o.obstacle = verdict{severity: Blocking, text: "no bundle in its channel replaces or skips it, so it will stay as it is"}
		o.advice = "Mirror the package with a minVersion of the installed one."
	}
	for _, bundle := range way {
		// A check that was cut short has no report for it.
		if i := slices.IndexFunc(found.Bundles, func(b catalog.BundleReport) bool { return b.Bundle == bundle }); i >= 0 {
			o.obstacle = judge(found.Bundles[i].Lacking...)
		}
		if o.obstacle.severity != "" {
			o.advice = c.advise(o.obstacle, "that bundle")
			o.obstacle.text = bundle.Name + " is on its way up, and has " + o.obstacle.text
			break
		}
		o.whole++
	}
	return o
}

func (c *checker) planUpdate(operator cluster.Operator, s cluster.Subscription, o outlook) operatorUpdate {
	u := operatorUpdate{operator: operator}
	forbids := "it allows OpenShift only up to " + operator.MaxOpenShiftVersion
	i := slices.IndexFunc(o.way, func(b *catalog.Bundle) bool { return c.allowsTarget(b.MaxOpenShiftVersion) })
	switch {
	case i >= 0 && i < o.whole:
		u.needed = o.way[i]
		c.add(OperatorsTopic, Warning, nameOf(operator), forbids+", so it must first be updated to "+u.needed.Name, "")
		c.warnOfFaults(nameOf(operator), s, o)
	case i < 0 && len(o.way) > 0, o.obstacle.severity == "":
		advice := fmt.Sprintf("Mirror a version that allows %d.%d, and subscribe to its catalog and channel.", c.to.Major, c.to.Minor)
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
	} else if condition, hasFailed := failureOf(s); hasFailed {
		c.add(OperatorsTopic, Warning, subject, "its Subscription does not resolve now: "+describe(condition), "")
	}
}
