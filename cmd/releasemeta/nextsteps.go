package main

import (
	"fmt"
	"slices"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/release"
)

// mirrorSteps says how to mend a mirror. command is empty if no repair list was written.
func mirrorSteps(mend *repairs, command string) (steps []string) {
	const maxCorruptShown = 5
	if len(mend.corrupt) > 0 {
		steps = append(steps, "oc does not replace what is corrupt, so first delete it from the registry:")
	}
	for _, name := range mend.corrupt[:min(len(mend.corrupt), maxCorruptShown)] {
		steps = append(steps, "  "+name)
	}
	if more := len(mend.corrupt) - maxCorruptShown; more > 0 {
		steps = append(steps, fmt.Sprintf("  and %d more, which -o json marks as corrupt", more))
	}

	if command == "" {
		if len(mend.sources) > 0 {
			steps = append(steps, "To mend the mirror, check again with --repair-list FILE.")
		}
		return steps
	}
	if len(mend.sources) > 0 {
		steps = append(steps, "To mend the mirror, run this where both it and the source can be reached, and check again:", "  "+command)
	}
	if len(mend.uncovered) > 0 {
		steps = append(steps, "Not in the repair list, since no rule leads to a mirror: "+printable.Some(mend.uncovered))
	}
	if len(mend.sourceless) > 0 {
		steps = append(steps, "Not in the repair list, since only the mirror's name is known (use the source's, and --mirrors): "+printable.Some(mend.sourceless))
	}
	return steps
}

// diskSteps says how to mend the files of --from. It gives no advice for a name that was not found at all, which
// may only be mistyped.
func diskSteps(found *release.Report) []string {
	isDamaged := func(p release.Problem) bool {
		return p.Missing() && (p.Corrupt() || p.Part != "image" || found.Version != "")
	}
	for _, image := range imagesOf(found) {
		if image.Status == release.Missing && slices.ContainsFunc(image.Problems, isDamaged) {
			return []string{"Copy the files to the drive again. If the originals fail too, make the archive anew."}
		}
	}
	return nil
}
