package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/releasemeta/releasemeta/disk"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/release"
)

// describeDrive says what a drive carries, then what is wrong and what to do.
func describeDrive(found *disk.Report, deep bool) *report {
	var out report
	describeContents(&out, found)
	out.row()
	var images []release.ImageReport
	var faults []string
	for _, image := range found.Images {
		images = append(images, asImageReport(image))
	}
	for _, f := range found.Faults {
		faults = append(faults, f.Text)
	}
	out.someRows("fault:", faults)
	describeFailures(&out, images, maxFailureLines/2)
	out.someRows("warning:", found.Warnings)
	out.someRows("not checked:", found.PassedOver)
	for _, advice := range found.Advice {
		out.row(advice)
	}
	if found.SentEarlier > 0 {
		out.row(fmt.Sprintf("It is incremental, and leaves %s to earlier runs: push it where oc-mirror's cache has those.", printable.Count(found.SentEarlier, "blob")))
	}
	if !deep && found.Status() == disk.Present {
		out.row("Layers were not read: add --deep to find corrupt ones.")
	}
	verdict := map[disk.Status]string{disk.Present: "passes", disk.Missing: "fails", disk.Unknown: "could not be judged"}[found.Status()]
	summary := "The drive " + verdict + ": " + tallyOf(images)
	if len(faults) > 0 {
		summary += ", and " + printable.Count(len(faults), "fault")
	}
	out.row(summary)
	return &out
}

func describeContents(out *report, found *disk.Report) {
	var releases, catalogs []string
	for _, r := range found.Releases {
		signature := map[bool]string{true: "with a signature", false: "with no signature"}[r.Signed]
		name := r.Tag
		if len(r.Architectures) > 0 {
			name = r.Version + " for " + strings.Join(r.Architectures, ", ")
		}
		releases = append(releases, name+", "+signature+unlessPresent(r.Status))
	}
	for _, c := range found.Catalogs {
		catalogs = append(catalogs, fmt.Sprintf("%s, with %s of %s%s", c.Image, printable.Count(c.Bundles, "bundle"), cmp.Or(printable.Some(c.Packages), "no package"), unlessPresent(c.Status)))
	}
	byKind := map[disk.Kind][]string{}
	for _, image := range found.Images {
		byKind[image.Kind] = append(byKind[image.Kind], image.Image)
	}
	out.someFields("Release", releases)
	out.someFields("Catalog", catalogs)
	out.field("Graph image", printable.Some(byKind[disk.GraphImage]))
	out.field("Other images", printable.Some(byKind[disk.OtherImage]))
	out.field("Size", describeSize(found.Size))
}

func unlessPresent(status disk.Status) string {
	return map[disk.Status]string{disk.Missing: ": not whole", disk.Unknown: ": not known to be whole"}[status]
}

// describeSize uses the decimal units that drives are sold in.
func describeSize(bytes int64) string {
	size, units := float64(bytes)/1000, []string{"kB", "MB", "GB", "TB"}
	for ; size >= 1000 && len(units) > 1; units = units[1:] {
		size /= 1000
	}
	return fmt.Sprintf("%.1f %s", size, units[0])
}
