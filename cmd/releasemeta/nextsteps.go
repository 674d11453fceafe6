package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/release"
)

// mirrorSteps says how to mend a mirror. command is empty if no repair list was written.
func mirrorSteps(mend release.Repairs, command string) (steps []string) {
	steps = removalSteps(mend.Corrupt)
	switch {
	case len(mend.Copies) == 0:
	case command == "":
		steps = append(steps, "To mend the mirror, check again with --repair-list FILE.")
	default:
		steps = append(steps, "To mend the mirror, run this where both it and the source can be reached, and check again:", "  "+command)
	}
	if len(mend.Copies)+len(mend.Sourceless) > 0 {
		steps = append(steps, "Behind an air gap, push the drive again: check --from DRIVE says whether it is whole.")
	}
	if command == "" {
		return steps
	}
	if len(mend.Uncovered) > 0 {
		steps = append(steps, "Not in the repair list, since no rule leads to a mirror: "+printable.Some(labelsOf(mend.Uncovered)))
	}
	if len(mend.Sourceless) > 0 {
		steps = append(steps, "Not in the repair list, since only the mirror's name is known (use the source's, and --mirrors): "+printable.Some(labelsOf(mend.Sourceless)))
	}
	return steps
}

// removalSteps says how to make a registry take corrupt parts anew. A DELETE request would not do: it only
// unlinks the file, and the registry drops the next upload for the file that it has. The check cannot tell
// which registry it asked, so each step names the one that it is true of.
func removalSteps(corrupt []metadata.Reference) []string {
	const maxShown = 5
	if len(corrupt) == 0 {
		return nil
	}
	steps := []string{"Mirroring again does not replace what is corrupt, so first remove it from the registry's storage:"}
	for _, name := range corrupt[:min(len(corrupt), maxShown)] {
		steps = append(steps, "  "+name.String())
	}
	if more := len(corrupt) - maxShown; more > 0 {
		steps = append(steps, fmt.Sprintf("  and %d more, which -o json marks as corrupt", more))
	}
	return append(steps,
		"With HASH for a digest's hex digits:",
		"  in distribution (docker-registry), remove blobs/sha256/*/HASH if it is there, and restart the registry if it has a cache",
		"  in Gitea, remove packages/*/*/HASH")
}

// diskSteps says how to mend the files of --from. It gives no advice without a sign of damage: a name may be
// mistyped, and an image or a platform may have been left out on purpose.
func diskSteps(found *release.Report) []string {
	isDamaged := func(p release.Problem) bool {
		lookup, ok := errors.AsType[*metadata.Error](p.Err)
		return p.Corrupt() || ok && len(lookup.Attempts) > 0 && errors.Is(lookup.Attempts[0].Err, errclass.ErrDamagedDrive)
	}
	for _, image := range imagesOf(found) {
		if slices.ContainsFunc(image.Problems, isDamaged) {
			return []string{"Copy the files to the drive again. If the originals fail too, make them anew."}
		}
	}
	return nil
}
