package cluster

import (
	"encoding/json"
	"slices"

	"github.com/releasemeta/releasemeta/internal/fbc"
)

// Subscription keeps an operator up to date from a catalog.
type Subscription struct {
	Namespace, Name string
	// Package and Channel are in the CatalogSource of that Source and SourceNamespace. Channel may be empty.
	Package, Channel, Source, SourceNamespace string
	// InstalledCSV names its [Operator], or is empty.
	InstalledCSV string
	// IsManual says that each update waits for approval.
	IsManual   bool
	Conditions []Condition
}

// Operator is a ClusterServiceVersion, and not one of the copies that OLM puts in other namespaces.
type Operator struct {
	Namespace, Name, Version string
	// Replaces names the one before it, which is there too while an update is under way.
	Replaces string
	// HasFailed says that its phase is Failed.
	HasFailed bool
	// Images are those of its deployments, and RelatedImages the others that it says it needs.
	Images, RelatedImages []string
	// MaxOpenShiftVersion is that property as it is written, or empty. If it is empty or repeated in the object, this is
	// text that does not parse, since OLM blocks for those too.
	MaxOpenShiftVersion string
}

// CatalogSource serves a catalog. Image is empty if it does so in another way.
type CatalogSource struct {
	Namespace, Name, Image string
}

// UpdateService serves the update graph of the releases in a repository.
type UpdateService struct{ Releases, GraphDataImage string }

// Extensions returns the names of OLM v1's ClusterExtensions, of which nothing else is read.
func (c *Cluster) Extensions() (names []string) {
	for _, o := range c.objects.of(extensionKind) {
		names = append(names, o.name)
	}
	return names
}

func isCopy(csv object) bool {
	home := csv.Annotations().Field("olm.operatorNamespace").Text()
	isAway := home != "" && csv.namespace != "" && home != csv.namespace
	return isAway || csv.Field("metadata", "labels").Has("olm.copiedFrom") || csv.Field("status", "reason").Text() == "Copied"
}

func (c *Cluster) readOperators() {
	type subscription struct {
		Spec   struct{ Name, Channel, Source, SourceNamespace, InstallPlanApproval string }
		Status struct {
			InstalledCSV string
			Conditions   []Condition
		}
	}
	for o, s := range decodeAll[subscription](c, subscriptionKind) {
		c.Subscriptions = append(c.Subscriptions, Subscription{
			Namespace: o.namespace, Name: o.name, Package: s.Spec.Name, Channel: s.Spec.Channel, Source: s.Spec.Source, SourceNamespace: s.Spec.SourceNamespace,
			InstalledCSV: s.Status.InstalledCSV, IsManual: s.Spec.InstallPlanApproval == "Manual", Conditions: s.Status.Conditions,
		})
	}
	for o, csv := range decodeAll[serviceVersion](c, csvKind) {
		c.Operators = append(c.Operators, csv.asOperator(o))
	}
	for _, o := range c.objects.of(catalogSourceKind) {
		c.CatalogSources = append(c.CatalogSources, CatalogSource{o.namespace, o.name, o.Field("spec", "image").Text()})
	}
	for _, o := range c.objects.of(updateServiceKind) {
		if c.UpdateService != nil {
			_ = c.warn(o, "it is left out, since there is another")
			continue
		}
		c.UpdateService = &UpdateService{o.Field("spec", "releases").Text(), o.Field("spec", "graphDataImage").Text()}
	}
}

type withImage struct{ Image string }

type serviceVersion struct {
	Spec struct {
		Version, Replaces string
		RelatedImages     []withImage
		Install           struct {
			Spec struct {
				Deployments []struct {
					Spec struct {
						Template struct {
							Spec struct{ InitContainers, Containers []withImage }
						}
					}
				}
			}
		}
	}
}

func (csv serviceVersion) asOperator(o object) Operator {
	var containers []withImage
	for _, deployment := range csv.Spec.Install.Spec.Deployments {
		containers = slices.Concat(containers, deployment.Spec.Template.Spec.InitContainers, deployment.Spec.Template.Spec.Containers)
	}
	images := distinctImages(containers)
	related := slices.DeleteFunc(distinctImages(csv.Spec.RelatedImages), func(name string) bool { return slices.Contains(images, name) })
	var annotation struct{ Properties []fbc.Property }
	_ = json.Unmarshal([]byte(o.Annotations().Field("operatorframework.io/properties").Text()), &annotation) // OLM has written it.
	return Operator{o.namespace, o.name, csv.Spec.Version, csv.Spec.Replaces, o.Field("status", "phase").Text() == "Failed", images, related, fbc.MaxOpenShiftVersion(annotation.Properties)}
}

func distinctImages(all []withImage) (names []string) {
	for _, one := range all {
		if one.Image != "" {
			names = append(names, one.Image)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
