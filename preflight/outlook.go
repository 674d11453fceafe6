package preflight

import (
	"cmp"
	"slices"

	"github.com/releasemeta/releasemeta/catalog"
	"github.com/releasemeta/releasemeta/cluster"
)

// outlook is what OLM will make of one Subscription.
type outlook struct {
	way []*catalog.Bundle
	// whole counts the bundles at the start of the way that can be installed.
	whole int
	// obstacle says why it gets no further, if there is anything further. Its severity is the one for an operator that
	// must get past it.
	obstacle verdict
	advice   string
	// isUnresolved says that the Subscription finds no catalog, package or channel, or that its catalog gave no answer.
	isUnresolved bool
}

// outlooks has one for each Subscription. OLM resolves a namespace as a whole, so one that fails stops the others there.
func (c *checker) outlooks(sources map[string]*source) (all []outlook) {
	subscriptions := c.after.Subscriptions
	for _, s := range subscriptions {
		all = append(all, c.outlookOf(s, sources))
	}
	for i, s := range subscriptions {
		for j, other := range subscriptions {
			if other.Namespace != s.Namespace || !all[j].isUnresolved {
				continue
			}
			if text := "nothing in its namespace is updated unless the Subscription " + other.Name + " resolves"; all[j].obstacle.severity == Blocking {
				all[i].stop(Blocking, text+", and it does not", "Mend that Subscription, or delete it.")
			} else {
				all[i].stop(Undecided, text+", which is not known", checkAgain)
			}
		}
		// The cluster knows causes that are not judged here. A drive, or the applied objects, may be what mends them.
		if condition, hasFailed := resolutionFailure(s); hasFailed && c.drive == nil && c.isUnchanged(s.Namespace) {
			all[i].stop(Blocking, "its Subscription does not resolve now: "+describeCondition(condition), "Mend that"+dumpAgain+".")
		}
	}
	return all
}

// stop puts an obstacle at the start of the way, unless there is one.
func (o *outlook) stop(severity Severity, text, advice string) {
	if o.whole > 0 {
		o.whole, o.obstacle, o.advice = 0, verdict{severity: severity, text: text}, advice
	}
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
		obstacle.text = name + " could not be read: " + obstacle.text
		return outlook{obstacle: obstacle, advice: cmp.Or(from.advice, c.advise(obstacle, "the catalog")), isUnresolved: obstacle.severity != Warning}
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

// outlookWithoutSubscription allows for an update that is under way, when the Subscription names the new version already.
func (c *checker) outlookWithoutSubscription(operator cluster.Operator) outlook {
	for _, next := range c.after.Operators {
		switch isSuccessor := next.Namespace == operator.Namespace && next.Replaces == operator.Name; {
		case isSuccessor && next.HasFailed:
			return outlook{obstacle: verdict{severity: Blocking, text: "its update to " + next.Name + " has failed"}, advice: "Mend that" + dumpAgain + "."}
		case isSuccessor:
			return outlook{obstacle: verdict{severity: Warning, text: "is being replaced by " + next.Name}, advice: "Wait until it is gone."}
		}
	}
	return outlook{obstacle: verdict{severity: Blocking, text: "it has no Subscription"}, advice: "Subscribe to a newer version, or uninstall it" + dumpAgain + "."}
}
