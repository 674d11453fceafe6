package preflight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/catalog"
	"github.com/releasemeta/releasemeta/cluster"
	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/release"
)

// hashTag matches the tags that oc-mirror makes of a filter or a digest, which mean nothing to a person.
var hashTag = regexp.MustCompile(`[0-9a-f]{32}`)

// source is a catalog that some Subscriptions need, and what became of reading it.
type source struct {
	image         string
	subscriptions []cluster.Subscription
	report        *catalog.Report
	// verdict says why it is of no use, if it is not.
	verdict verdict
	// advice takes the place of the usual one for that verdict.
	advice string
}

func imageOfSource(in *cluster.Cluster, s cluster.Subscription) (image string, exists bool) {
	for _, source := range in.CatalogSources {
		if source.Namespace == s.SourceNamespace && source.Name == s.Source {
			return source.Image, true
		}
	}
	return "", false
}

// readSources reads each catalog that a Subscription needs, once, and checks the bundles on the ways up.
func (c *checker) readSources(ctx context.Context) map[string]*source {
	sources := map[string]*source{}
	for _, s := range c.after.Subscriptions {
		if image, _ := imageOfSource(c.after, s); image != "" {
			sources[image] = cmp.Or(sources[image], &source{image: image})
			sources[image].subscriptions = append(sources[image].subscriptions, s)
		}
	}
	all := slices.Collect(maps.Values(sources))
	async.For(len(all), 4, func(i int) { c.readSource(ctx, c.pullRules(), all[i]) })
	return sources
}

func (c *checker) readSource(ctx context.Context, rules *mirror.Set, from *source) {
	if isInsideCluster(from.image) {
		from.verdict = verdict{severity: Warning, text: "it is in the cluster's own registry"}
		return
	}
	image, otherTags := c.nameOnDrive(ctx, from.image)
	if image == "" {
		from.verdict = verdict{severity: Warning, text: "it is not on the drive"}
		if len(otherTags) > 0 {
			from.verdict.text += ", which has it with the tag " + printable.Some(otherTags)
			from.advice = "To judge by that one, apply a CatalogSource for it, and the changed Subscription."
		}
		return
	}
	onWaysUp := func(read *catalog.Catalog) (bundles []*catalog.Bundle) {
		for _, s := range from.subscriptions {
			way, _, _ := c.wayUp(read, s) // The operator's own finding has the error.
			bundles = append(bundles, way...)
		}
		return bundles
	}
	options := catalog.CheckOptions{CheckOptions: c.checkOptions(), Bundles: onWaysUp}
	if len(c.Platforms) > 1 { // A catalog is one pod, which need not be built for every node.
		options.Roles = map[string]release.Role{image: release.RelatedImage}
	}
	found, err := catalog.Check(ctx, c.provider, rules, image, c.pullSecret, options)
	if errors.Is(err, catalog.ErrNotCatalog) { // OLM serves other kinds too, such as SQLite.
		from.verdict = verdict{severity: Warning, text: causeOf(err)}
		return
	} else if found == nil {
		from.verdict = verdict{severity: Blocking, text: causeOf(err)}
		return
	}
	from.report, from.verdict = found, judge(found.Images.Components[0])
	switch {
	case len(found.Faults) > 0:
		from.verdict = verdict{severity: Blocking, text: "opm would refuse it: " + printable.SomeClauses(found.Faults)}
	case from.verdict.severity == "" && found.Catalog == nil:
		from.verdict = verdict{severity: severityOf(found.ReadErr, Blocking), text: fmt.Sprint(found.ReadErr)}
	}
	c.addWarnings(OperatorsTopic, found.Images.Warnings)
}

// nameOnDrive finds a catalog that is named at the mirror, where the push may put it below a namespace. With no drive it
// returns the name as it is. If it is not there, the name is empty, and the tags are those that its repository has.
func (c *checker) nameOnDrive(ctx context.Context, imageRef string) (name string, otherTags []string) {
	ref, err := metadata.ParseReference(imageRef)
	if c.drive == nil || err != nil {
		return imageRef, nil
	}
	for hasMore := true; hasMore; _, ref.Repository, hasMore = strings.Cut(ref.Repository, "/") {
		if _, err := c.drive.GetManifest(ctx, ref.String(), nil); !errors.Is(err, metadata.ErrNotFound) {
			return ref.String(), nil
		}
		tags, _ := metadata.Tags(ctx, c.drive, ref.Name(), nil) // Most of these repositories do not exist.
		otherTags = append(otherTags, slices.DeleteFunc(tags, hashTag.MatchString)...)
	}
	return "", otherTags
}

// wayUp returns the bundles that OLM would go through. With nothing installed, that is the channel's head. isAtHead says
// that there is nothing newer to reach.
func (c *checker) wayUp(in *catalog.Catalog, s cluster.Subscription) (way []*catalog.Bundle, isAtHead bool, err error) {
	packages, err := in.Select(s.Package)
	if err != nil {
		return nil, false, err
	}
	p, installed := packages[0], c.installedBy(s)
	if way, err = p.WayUp(s.Channel, s.InstalledCSV, installed.Version); err != nil {
		return nil, false, err
	}
	for _, channel := range p.Channels {
		if head := p.Bundle(channel.Head); head != nil && channel.Name == cmp.Or(s.Channel, p.DefaultChannel) {
			if isAtHead = head.Name == s.InstalledCSV; s.InstalledCSV == "" {
				way = []*catalog.Bundle{head}
			}
		}
	}
	return way, isAtHead, nil
}

// installedBy returns a zero operator if the Subscription has installed none, or if that was not given.
func (c *checker) installedBy(s cluster.Subscription) cluster.Operator {
	for _, operator := range c.after.Operators {
		if operator.Namespace == s.Namespace && operator.Name == s.InstalledCSV {
			return operator
		}
	}
	return cluster.Operator{}
}

// workedBefore reports whether a Subscription resolves as the cluster is now, if applying the objects changes what it
// resolves against.
func (c *checker) workedBefore(ctx context.Context, after cluster.Subscription, earlier map[string]*source) bool {
	i := slices.IndexFunc(c.Cluster.Subscriptions, func(s cluster.Subscription) bool { return s.Namespace == after.Namespace && s.Name == after.Name })
	if i < 0 {
		return false
	}
	before := c.Cluster.Subscriptions[i]
	image, _ := imageOfSource(c.Cluster, before)
	imageAfter, _ := imageOfSource(c.after, after)
	if isSame := image == imageAfter && before.Package == after.Package && before.Channel == after.Channel; isSame && c.rulesBefore.ImageOverrides() == c.rules.ImageOverrides() || image == "" {
		return false
	}
	if c.drive != nil { // The old catalog is in the mirror, so the Subscription's own status must do.
		_, hasFailed := resolutionFailure(before)
		return !hasFailed && image != imageAfter
	}
	if earlier[image] == nil {
		earlier[image] = &source{image: image}
		c.readSource(ctx, c.rulesBefore, earlier[image])
	}
	if earlier[image].verdict.severity != "" {
		return false
	}
	_, _, err := c.wayUp(earlier[image].report.Catalog, before)
	return err == nil
}

// isUnchanged reports whether applying the objects leaves a namespace's Subscriptions, and their catalogs' names, as they are.
func (c *checker) isUnchanged(namespace string) bool {
	inputs := func(in *cluster.Cluster) (all [][3]string) {
		for _, s := range in.Subscriptions {
			if image, _ := imageOfSource(in, s); s.Namespace == namespace {
				all = append(all, [3]string{image, s.Package, s.Channel})
			}
		}
		return all
	}
	return slices.Equal(inputs(c.Cluster), inputs(c.after))
}

func resolutionFailure(s cluster.Subscription) (cluster.Condition, bool) {
	return findCondition(s.Conditions, "ResolutionFailed", "True")
}

// unusedCatalogs returns a sentence to add to advice, or "". oc-mirror names a CatalogSource after its tag, so that of a
// new minor version replaces none, and the Subscriptions stay with the old one.
func (c *checker) unusedCatalogs() string {
	var names []string
	for _, source := range c.Apply.CatalogSources {
		isUsed := slices.ContainsFunc(c.after.Subscriptions, func(s cluster.Subscription) bool {
			return s.SourceNamespace == source.Namespace && s.Source == source.Name
		})
		if !isUsed {
			names = append(names, source.Name)
		}
	}
	if len(names) == 0 {
		return ""
	}
	return " The applied objects bring " + printable.Some(names) + ", which no Subscription uses: to try that, apply the changed Subscription too."
}
