package main

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/release"
)

// maxFailureLines leaves room on one screen for the warnings, the next steps and the summary.
const maxFailureLines = 16

// particulars are the parts of an error that differ from one blob to the next.
var particulars = regexp.MustCompile(`sha\d+[:-][0-9a-f]{64,}|\d+ bytes, not \d+`)

// failureKind is a problem without its digests, sizes and platform, so that images that fail alike can be grouped.
type failureKind struct {
	repository, part, cause string
}

func kindOf(p release.Problem) failureKind {
	kind := failureKind{part: p.Part, cause: particulars.ReplaceAllString(describeCause(p.Err), "…")}
	if p.Location.Repository != "" {
		kind.repository = p.Location.Name()
	}
	if first, rest, _ := strings.Cut(p.Part, " "); strings.Contains(first, "/") { // It is a platform.
		kind.part = rest
	}
	return kind
}

// failureGroup is the images that fail in the same ways.
type failureGroup struct {
	status   release.Status
	kinds    []failureKind
	images   []release.ImageReport
	problems map[failureKind][]release.Problem
}

// groupFailures returns the groups of missing images and then those of unknown ones, the largest first.
func groupFailures(images []release.ImageReport) (groups []*failureGroup) {
	byKinds := map[string]*failureGroup{}
	for _, image := range images {
		if image.Status == release.Present {
			continue
		}
		var kinds []failureKind
		problems := map[failureKind][]release.Problem{}
		for _, p := range image.Problems {
			kind := kindOf(p)
			if problems[kind] == nil {
				kinds = append(kinds, kind)
			}
			problems[kind] = append(problems[kind], p)
		}
		key := fmt.Sprint(image.Status, kinds)
		if byKinds[key] == nil {
			byKinds[key] = &failureGroup{status: image.Status, kinds: kinds, problems: map[failureKind][]release.Problem{}}
			groups = append(groups, byKinds[key])
		}
		group := byKinds[key]
		group.images = append(group.images, image)
		for _, kind := range kinds {
			group.problems[kind] = append(group.problems[kind], problems[kind]...)
		}
	}
	slices.SortStableFunc(groups, func(a, b *failureGroup) int {
		return cmp.Or(cmp.Compare(a.status, b.status), cmp.Compare(len(b.images), len(a.images)))
	})
	return groups
}

func (g *failureGroup) describe(out *report) {
	if first := g.images[0]; len(g.images) > 1 {
		out.row(fmt.Sprintf("%s: %d images: %s", g.status, len(g.images), printable.Some(labelsOf(g.images))))
	} else if first.Name != "" {
		out.row(fmt.Sprintf("%s: %s (%s)", g.status, first.Name, first.Image))
	} else {
		out.row(fmt.Sprintf("%s: %s", g.status, first.Image))
	}
	for _, kind := range g.kinds {
		places, parts := map[metadata.Reference]bool{}, map[string]bool{}
		for _, p := range g.problems[kind] {
			places[p.Location], parts[p.Part] = true, true
		}
		first, part := g.problems[kind][0], kind.part
		if len(parts) == 1 {
			part = first.Part
		}
		switch {
		case kind.repository == "":
			out.row("  " + kind.cause)
		case len(places) == 1:
			out.row(fmt.Sprintf("  %s at %s: %s", part, first.Location, describeCause(first.Err)))
		default:
			out.row(fmt.Sprintf("  %s at %s: %s", printable.Count(len(places), part), kind.repository, kind.cause))
		}
	}
}

// describeFailures says what is wrong with some images.
func describeFailures(out *report, images []release.ImageReport, maxLines int) {
	groups, lines := groupFailures(images), 0
	for i, group := range groups {
		lines += 1 + len(group.kinds)
		if lines > maxLines && i > 0 {
			rest := 0
			for _, other := range groups[i:] {
				rest += len(other.images)
			}
			out.row(fmt.Sprintf("and %s in other ways: -o json lists every problem", printable.Count(rest, "more image")))
			break
		}
		group.describe(out)
	}
}

// describeCheck says what is wrong and what to do next.
func describeCheck(found *release.Report, nextSteps []string) *report {
	var out report
	describeFailures(&out, imagesOf(found), maxFailureLines)
	if found.PayloadErr != nil && len(found.Components) == 0 && found.Release.Status != release.Present {
		out.row("No component was checked, since the release could not be read.")
	} else if found.PayloadErr != nil {
		out.row("The list of components may be incomplete: " + withoutHint(found.PayloadErr))
	}
	for _, warning := range found.Warnings {
		out.row("warning: " + warning)
	}
	for _, step := range nextSteps {
		out.row(step)
	}
	summarize(&out, found)
	return &out
}

func tallyOf(images []release.ImageReport) string {
	counts := map[release.Status]int{}
	for _, image := range images {
		counts[image.Status]++
	}
	return fmt.Sprintf("%d of %d images present, %d missing, %d unknown", counts[release.Present], len(images), counts[release.Missing], counts[release.Unknown])
}

func summarize(out *report, found *release.Report) {
	platforms, tally := cmp.Or(printable.Short(strings.Join(platformNames(found), ", ")), "every listed platform"), tallyOf(imagesOf(found))
	if !isOfRelease(found) {
		out.row("For " + platforms + ": " + tally)
		return
	}
	if found.Digest != "" {
		out.row(fmt.Sprintf("Release %s, for %s", found.Digest, platforms))
	}
	out.row(cmp.Or(printable.Short(found.Version), found.Release.Image) + ": " + tally)
}

func isOfRelease(found *release.Report) bool { return found.Release.Image != "" }

func imagesOf(found *release.Report) []release.ImageReport {
	if !isOfRelease(found) {
		return found.Components
	}
	return append([]release.ImageReport{found.Release}, found.Components...)
}

func labelsOf(images []release.ImageReport) (labels []string) {
	for _, image := range images {
		labels = append(labels, cmp.Or(image.Name, image.Image))
	}
	return labels
}

func platformNames(found *release.Report) []string {
	names := []string{}
	for _, p := range found.Platforms {
		names = append(names, metadata.FormatPlatform(p))
	}
	return names
}

// describeCause describes a problem's error without the image's name and location, which the report shows beside
// it.
func describeCause(err error) string {
	lookup, ok := errors.AsType[*metadata.Error](err)
	switch {
	case !ok:
		return describeError(err)
	case len(lookup.Attempts) == 1 && errors.Is(lookup.Attempts[0].Err, errclass.ErrCorrupt):
		return "corrupt: " + describeError(lookup.Attempts[0].Err)
	case len(lookup.Attempts) == 1 && errors.Is(lookup.Attempts[0].Err, lookup.Err):
		return describeError(lookup.Attempts[0].Err)
	}
	nameless := *lookup
	nameless.Ref = ""
	return describeError(&nameless)
}
