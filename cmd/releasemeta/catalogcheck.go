package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/releasemeta/releasemeta/catalog"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/release"
)

type catalogCheckJSON struct {
	imagesCheckJSON
	Faults    []string             `json:"faults"`
	Packages  []checkedPackageJSON `json:"packages"`
	ReadError string               `json:"readError,omitempty"`
}

type checkedPackageJSON struct {
	Name    string              `json:"name"`
	Status  release.Status      `json:"status"`
	Bundles []checkedBundleJSON `json:"bundles"`
}

type checkedBundleJSON struct {
	Name    string         `json:"name"`
	Status  release.Status `json:"status"`
	Lacking []string       `json:"lacking"`
}

func (a *app) catalogCheckCommand() *cobra.Command {
	var flags checkFlags
	var names []string
	command := &cobra.Command{
		Use:   "check REF",
		Short: "Check that opm would serve a catalog, and that nodes could pull its operators",
		Long: `Check a catalog's own image, and every image of its bundles, as a node would pull them.

Exit status: 0 all is there, 3 something is missing or opm would refuse it, 1 it could not tell.`,
		Example: "  releasemeta catalog check mirror.lab:5000/redhat/redhat-operator-index:v4.18 --mirrors cluster-resources/",
	}
	a.addCheckFlags(command, &flags)
	addPackageFlag(command, &names)
	return a.leaf(command, func(ctx context.Context, args []string) error {
		var found *catalog.Report
		show := func(_ *release.Report, steps []string) error {
			out := catalogCheckToJSON(found)
			return cmp.Or(printResult(a, out, describeCatalogCheck(found, out.Packages, steps)), exitFor(found.Status()))
		}
		return a.check(flags, show, func(options release.CheckOptions) (_ *release.Report, err error) {
			if found, err = catalog.Check(ctx, a.images, a.rules, args[0], a.pullSecret, catalog.CheckOptions{CheckOptions: options, Packages: names}); found == nil {
				return nil, err
			}
			found.Images.Warnings = append(found.Images.Warnings, a.mirrorTagsWarnings(found.Images)...)
			return found.Images, err
		})
	}, takesPlatforms, reportsWarnings)
}

func catalogCheckToJSON(found *catalog.Report) catalogCheckJSON {
	out := catalogCheckJSON{imagesCheckJSON: imagesToJSON(found.Images), Faults: orEmpty(found.Faults), Packages: []checkedPackageJSON{}}
	out.Status = found.Status()
	if found.ReadErr != nil {
		out.ReadError = describeError(found.ReadErr)
	}
	for _, b := range found.Bundles {
		if last := len(out.Packages) - 1; last < 0 || out.Packages[last].Name != b.Package {
			out.Packages = append(out.Packages, checkedPackageJSON{Name: b.Package, Status: release.Present})
		}
		p := &out.Packages[len(out.Packages)-1]
		p.Bundles = append(p.Bundles, checkedBundleJSON{b.Name, b.Status, orEmpty(labelsOf(b.Lacking))})
		if b.Status != release.Present && p.Status != release.Missing {
			p.Status = b.Status
		}
	}
	return out
}

// describeCatalogCheck leads with the packages and bundles, since those are what a person must mirror again.
func describeCatalogCheck(found *catalog.Report, packages []checkedPackageJSON, nextSteps []string) *report {
	var out report
	var lacking []string
	whole := 0
	for _, p := range packages {
		var names []string
		for _, b := range p.Bundles {
			if b.Status != release.Present {
				names = append(names, b.Name)
			}
		}
		if whole += len(p.Bundles) - len(names); len(names) > 0 {
			lacking = append(lacking, fmt.Sprintf("%s: %d of %s: %s", p.Name, len(names), printable.Count(len(p.Bundles), "bundle"), printable.Some(names)))
		}
	}
	out.someRows("opm would refuse it:", found.Faults)
	out.someRows("not whole:", lacking)
	describeFailures(&out, found.Images.Components, maxFailureLines/2)
	if found.ReadErr != nil {
		out.row("The catalog could not be read: " + describeError(found.ReadErr))
	} else if found.Catalog == nil {
		out.row("No bundle was checked, since the catalog could not be read.")
	}
	out.someRows("warning:", found.Images.Warnings)
	for _, step := range nextSteps {
		out.row(step)
	}
	summarize(&out, found.Images)
	verdict := fmt.Sprintf("%s: %d of %s whole, in %s", found.Status(), whole, printable.Count(len(found.Bundles), "bundle"), printable.Count(len(packages), "package"))
	if len(found.Faults) > 0 {
		verdict += ", and " + printable.Count(len(found.Faults), "fault")
	}
	out.row(verdict)
	return &out
}
