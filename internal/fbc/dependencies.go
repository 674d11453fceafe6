package fbc

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/internal/printable"
)

// GVK is an API that a bundle provides or needs.
type GVK struct{ Group, Version, Kind string }

// PackageRange is some versions of a package. A constraint calls the package Name.
type PackageRange struct{ PackageName, Name, VersionRange string }

// Package returns its name, from whichever field has it.
func (r *PackageRange) Package() string { return cmp.Or(r.PackageName, r.Name) }

// Requirement is a dependency, which one single bundle must meet. One of its fields is set.
type Requirement struct {
	Package       *PackageRange
	GVK           *GVK
	Label         string
	CEL           *struct{}
	All, Any, Not *struct{ Constraints []Requirement }
}

// Requirements returns all of a bundle's dependencies.
func (b *Bundle) Requirements() (all []Requirement) {
	for _, p := range Values[PackageRange](b.Document, "olm.package.required") {
		all = append(all, Requirement{Package: &p})
	}
	for _, gvk := range Values[GVK](b.Document, "olm.gvk.required") {
		all = append(all, Requirement{GVK: &gvk})
	}
	return slices.Concat(all, Values[Requirement](b.Document, "olm.label.required"), Values[Requirement](b.Document, "olm.constraint"))
}

func (r Requirement) String() string {
	list := func(start string, parts []Requirement) string {
		texts := make([]string, len(parts))
		for i, part := range parts {
			texts[i] = part.String()
		}
		return start + " (" + strings.Join(texts, "; ") + ")"
	}
	switch {
	case r.Package != nil:
		return "the package " + r.Package.Package() + " " + r.Package.VersionRange
	case r.GVK != nil:
		return "the API " + r.GVK.Kind + "." + r.GVK.Version + "." + r.GVK.Group
	case r.Label != "":
		return "the label " + r.Label
	case r.All != nil:
		return list("all of", r.All.Constraints)
	case r.Any != nil:
		return list("one of", r.Any.Constraints)
	case r.Not != nil:
		return list("none of", r.Not.Constraints)
	}
	return "a CEL rule"
}

// provider is a bundle, with what it offers.
type provider struct {
	*Bundle
	gvks   []GVK
	labels []struct{ Label string }
}

// truth is ordered, so that min is "and" and max is "or".
type truth int

const (
	no truth = iota
	perhaps
	yes
)

func (r Requirement) isMetBy(p provider) truth {
	each := func(parts []Requirement, start truth, combine func(a, b truth) truth) truth {
		for _, part := range parts {
			start = combine(start, part.isMetBy(p))
		}
		return start
	}
	and, or := func(a, b truth) truth { return min(a, b) }, func(a, b truth) truth { return max(a, b) }
	isMet := false
	switch {
	case r.Package != nil && r.Package.Package() == p.Package:
		holds, err := ParseRange(r.Package.VersionRange)
		isMet = err == nil && holds(p.Semver)
	case r.Package != nil:
	case r.GVK != nil:
		isMet = slices.Contains(p.gvks, *r.GVK)
	case r.Label != "":
		isMet = slices.Contains(p.labels, struct{ Label string }{r.Label})
	case r.All != nil:
		return each(r.All.Constraints, yes, and)
	case r.Any != nil:
		return each(r.Any.Constraints, no, or)
	case r.Not != nil:
		return yes - each(r.Not.Constraints, no, or)
	default:
		return perhaps
	}
	if isMet {
		return yes
	}
	return no
}

// Unmet describes the dependencies of some bundles that no bundle of the catalog is known to meet. The texts are safe to print.
func (c *Catalog) Unmet(bundles []*Bundle) (texts []string) {
	var providers []provider
	for _, p := range c.Packages {
		for _, b := range p.Bundles {
			providers = append(providers, provider{b, Values[GVK](b.Document, "olm.gvk"), Values[struct{ Label string }](b.Document, "olm.label")})
		}
	}
	verdicts, needing := map[string]truth{}, map[string][]string{}
	for _, b := range bundles {
		for _, r := range b.Requirements() {
			text := r.String()
			verdict, isKnown := verdicts[text]
			for i := 0; i < len(providers) && !isKnown && verdict != yes; i++ {
				verdict = max(verdict, r.isMetBy(providers[i]))
			}
			verdicts[text] = verdict
			if verdict != yes {
				why := map[truth]string{no: "this catalog does not have, so another must", perhaps: "was not evaluated"}[verdict]
				key := printable.Short(b.Package+" needs "+text) + ", which " + why
				needing[key] = append(needing[key], b.Name)
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(needing)) {
		texts = append(texts, key+" ("+printable.Some(needing[key])+")")
	}
	return texts
}
