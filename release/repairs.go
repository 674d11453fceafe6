package release

import (
	"cmp"
	"errors"
	"slices"

	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/signing"
	"github.com/releasemeta/releasemeta/metadata"
)

// Repairs is what would mend the images that a check found missing from a mirror.
type Repairs struct {
	// Corrupt has the parts that must first be removed from the registry's storage: see [Problem.Corrupt].
	Corrupt []metadata.Reference
	// Copies are sorted by destination. No two have the same one, since oc refuses that.
	Copies []Copy
	// Uncovered are the images that no copy mends since no rule leads to a mirror, and Sourceless those that were
	// given by a mirror's name, so that their source is not known.
	Uncovered, Sourceless []ImageReport
}

// Copy is an image, or a signature, to copy with all its platforms and with its digest unchanged.
type Copy struct {
	// From is at the source. To is at the mirror, and has a tag.
	From, To metadata.Reference
}

// Repairs plans how to mend the mirror.
func (r *Report) Repairs() Repairs {
	var plan Repairs
	for _, image := range slices.Concat([]ImageReport{r.Release}, r.Components) {
		isRefused := func(p Problem) bool { return errors.Is(p.Err, errclass.ErrRefusedByNodes) } // No copy mends that.
		if image.Status == Missing && len(image.Problems) > 0 && !slices.ContainsFunc(image.Problems, isRefused) {
			plan.add(image)
		}
	}
	compareNames := func(a, b metadata.Reference) int { return cmp.Compare(a.String(), b.String()) }
	// Images may share a blob, or be listed twice.
	slices.SortFunc(plan.Corrupt, compareNames)
	slices.SortStableFunc(plan.Copies, func(a, b Copy) int { return compareNames(a.To, b.To) })
	plan.Corrupt = slices.Compact(plan.Corrupt)
	plan.Copies = slices.CompactFunc(plan.Copies, func(a, b Copy) bool { return a.To == b.To })
	return plan
}

func (plan *Repairs) add(image ImageReport) {
	problems := problemsToMend(image.Problems)
	for _, problem := range problems {
		if problem.Corrupt() {
			plan.Corrupt = append(plan.Corrupt, problem.Location)
		}
	}
	source, err := metadata.ParseReference(image.Image)
	switch mirror := problems[0].Location; {
	case err != nil || mirror == metadata.Reference{}:
		plan.Uncovered = append(plan.Uncovered, image)
	case mirror.Name() == source.Name():
		plan.Sourceless = append(plan.Sourceless, image)
	default:
		for _, problem := range problems {
			plan.Copies = append(plan.Copies, copyFor(source, problem.Location))
		}
	}
}

// problemsToMend returns the problems at one mirror. A node stays with a mirror that has a partial copy, so that
// is the one to mend, and its problems come last. If none has any of the image, it is the first.
func problemsToMend(all []Problem) []Problem {
	last := all[len(all)-1]
	if hasNothing := last.Part == "image" && !last.Corrupt(); hasNothing {
		return all[:1]
	}
	return slices.DeleteFunc(slices.Clone(all), func(p Problem) bool { return p.Location.Name() != last.Location.Name() })
}

// copyFor returns the copy that brings the part of an image that a mirror lacks. oc needs a distinct tag for each
// destination, so an image named by digest gets repair-HEX. The usual sha256-HEX would overwrite the image's list
// of referrers.
func copyFor(source, lacked metadata.Reference) Copy {
	const maxHexInTag = 64
	if _, isSignature := signing.SignedDigest(lacked.Tag); isSignature {
		source.Tag, source.Digest = lacked.Tag, ""
	}
	to := metadata.Reference{Registry: lacked.Registry, Repository: lacked.Repository, Tag: source.Tag}
	if source.Digest != "" {
		source.Tag, to.Tag = "", "repair-"+source.Digest.Encoded()[:maxHexInTag]
	}
	return Copy{source, to}
}
