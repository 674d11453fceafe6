package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/release"
)

// checkFlags are those that both checks take.
type checkFlags struct {
	deep       bool
	repairList string
	// imageLists is only for the check of any images.
	imageLists []string
}

func (a *app) addDepthFlags(command *cobra.Command, deep *bool) {
	command.Flags().Var(&a.flags.concurrency, "concurrency", "have at most `N` requests in flight (default 64, of which 16 are downloads)")
	command.Flags().BoolVar(deep, "deep", false, "download and hash every blob, to find corrupt ones")
}

func (a *app) addCheckFlags(command *cobra.Command, f *checkFlags) {
	a.addDepthFlags(command, &f.deep)
	command.Flags().StringVar(&f.repairList, "repair-list", "", "write what is missing to `FILE`, for oc image mirror -f")
}

func (a *app) releaseCheckCommand() *cobra.Command {
	var flags checkFlags
	var requireSignatures bool
	command := &cobra.Command{
		Use:   "check REF",
		Short: "Check that nodes could pull a release, and all its components, from the mirrors",
		Long: `Check that for the release and each of its components, the mirror that a node would use holds
every manifest and blob, for every architecture or for those of --platform. The source does
not count. Without mirror rules, images are checked where they are named.

Exit status: 0 all is there, 3 something is missing, 1 it could not tell.`,
		Example: `  releasemeta release check 4.18.3 --mirrors cluster-resources/
  releasemeta release check 4.18.3 --from /media/drive --deep
  releasemeta release check 4.21.0-multi --mirrors idms.yaml --require-signatures \
      --repair-list missing.txt`,
	}
	a.addCheckFlags(command, &flags)
	command.Flags().BoolVar(&requireSignatures, "require-signatures", false, "verify the sigstore signatures that the payload's ClusterImagePolicy demands")
	return a.leaf(command, func(ctx context.Context, args []string) error {
		return a.check(flags, a.printCheck, func(options release.CheckOptions) (*release.Report, error) {
			options.Version, options.RequireSignatures = a.versions[args[0]], requireSignatures
			return release.Check(ctx, a.images, a.rules, args[0], a.pullSecret, options)
		})
	}, takesVersion, takesPlatforms, reportsWarnings)
}

func (a *app) imagesCheckCommand() *cobra.Command {
	var flags checkFlags
	command := &cobra.Command{
		Use:   "check [REF...]",
		Short: "Check a whole drive, or that nodes could pull any images from the mirrors",
		Long: `With --from and no names, check a whole drive: that it is sound, and that oc-mirror could push it.
With names, check any images, such as operators, as "release check" does a release's.

Exit status: 0 all is there, 3 something is missing, 1 it could not tell.`,
		Example: `  releasemeta check --from /media/drive --deep
  releasemeta check registry.redhat.io/ubi9/ubi:9.5 --mirrors cluster-resources/
  releasemeta check --images working-dir/dry-run/mapping.txt --mirrors cluster-resources/ --deep`,
	}
	a.addCheckFlags(command, &flags)
	command.Flags().StringArrayVar(&flags.imageLists, "images", nil, "`FILE` with an image on each line, or oc-mirror's mapping.txt (repeatable)")
	return a.leaf(command, func(ctx context.Context, args []string) error {
		if a.disk != nil && len(args)+len(flags.imageLists) == 0 {
			return a.checkDrive(ctx, flags)
		}
		images, skipped, err := listImages(args, flags.imageLists)
		if err != nil {
			return err
		}
		a.warnOfShortNames(images)
		return a.check(flags, a.printCheck, func(options release.CheckOptions) (*release.Report, error) {
			found, err := release.CheckImages(ctx, a.images, a.rules, images, a.pullSecret, options)
			if found != nil {
				found.Warnings = slices.Concat(found.Warnings, a.mirrorTagsWarnings(found), skipped)
			}
			return found, err
		})
	}, takesPlatforms, reportsWarnings)
}

func listImages(args, lists []string) (images, warnings []string, err error) {
	for _, arg := range args {
		if looksLikeVersion.MatchString(arg) {
			return nil, nil, badInput("%s is a release's version: use releasemeta release check", arg)
		}
		image := strings.TrimPrefix(arg, "docker://") // As skopeo and oc-mirror write it.
		if _, err := metadata.ParseReference(image); err != nil {
			return nil, nil, err
		}
		images = append(images, image)
	}
	for _, path := range lists {
		list, err := release.LoadImageList(path)
		if err != nil {
			return nil, nil, badInput("--images: %w", err)
		}
		images = append(images, list.Images...)
		for _, warning := range list.Warnings {
			warnings = append(warnings, printable.Text(path)+": "+warning)
		}
	}
	if len(images) == 0 {
		return nil, nil, badInput("check takes images as arguments, or in --images FILE, or a whole drive with --from")
	}
	return images, warnings, nil
}

// mirrorTagsWarnings names the images that were found only because of --mirror-tags, which nodes lack.
func (a *app) mirrorTagsWarnings(found *release.Report) []string {
	if a.disk != nil {
		return nil
	}
	var names []string
	for _, image := range found.Components {
		ref, _ := metadata.ParseReference(image.Image) // The check has parsed it.
		nodesLookThere := func(c mirror.Candidate) bool {
			return c.Ref.Name() == image.Location.Name()
		}
		if image.Status == release.Present && !slices.ContainsFunc(a.nodesRules.Candidates(ref), nodesLookThere) {
			names = append(names, image.Image)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("nodes do not look for tags in digest-only mirrors, and only --mirror-tags led to %s: %s", printable.Count(len(names), "image"), printable.Some(names))}
}

// check runs any check of a mirror, and has show print its report with the next steps.
func (a *app) check(flags checkFlags, show func(found *release.Report, steps []string) error, run func(release.CheckOptions) (*release.Report, error)) error {
	if len(a.flags.mirrors)+len(a.flags.registryOverrides) > 0 && a.nodesRules.Empty() {
		return badInput("--mirrors and --registry-overrides: with no rules, the source would pass for the mirror")
	}
	if err := a.flags.checkRepairList(flags.repairList, flags.imageLists); err != nil {
		return err
	}
	bar := a.newProgress("Checking", flags.deep)
	options := release.CheckOptions{Platforms: a.platforms, Deep: flags.deep, Concurrency: int(a.flags.concurrency), BytesProgress: bar.set, Waiting: bar.wait}
	if len(a.flags.clusters) > 0 {
		options.Nodes = a.cluster.CheckOptions().Nodes
	}
	if !flags.deep {
		options.Progress = func(done, total int) { bar.set(int64(done), int64(total)) }
	}
	found, err := run(options)
	bar.clear()
	if found == nil {
		return err
	}
	if err != nil {
		a.warn("the check was cut short: " + describeError(err))
		flags.repairList = "" // A partial list would look complete.
	}
	if a.disk != nil {
		found.Warnings = append(a.disk.Warnings(), found.Warnings...)
	}
	// The report is printed even if the repair list cannot be written, since a check may take hours.
	steps, listErr := a.planRepairs(found, flags.repairList)
	return cmp.Or(listErr, show(found, steps))
}

func exitFor(status release.Status) error {
	switch status {
	case release.Present:
		return nil
	case release.Missing:
		return reported{exitNegative}
	}
	return reported{exitFailed}
}

// planRepairs writes the repair list, if one is wanted, and says what to do next.
func (a *app) planRepairs(found *release.Report, repairList string) (steps []string, err error) {
	if isOfRelease(found) && !a.wantsJSON() {
		found.Release.Name = "the release"
	}
	mend, command := found.Repairs(), ""
	if repairList != "" {
		if err = writeRepairList(repairList, mend.Copies); err != nil {
			err = badInput("--repair-list: %w", err)
		} else {
			command = a.flags.repairCommand(repairList)
		}
	}
	steps = mirrorSteps(mend, command)
	if a.disk != nil {
		steps = diskSteps(found)
	}
	if a.wantsJSON() && command != "" {
		err = linesOf(steps...).print(a.stderr)
	}
	return steps, err
}

func (a *app) printCheck(found *release.Report, steps []string) error {
	if a.wantsJSON() {
		return cmp.Or(a.printCheckJSON(found), exitFor(found.Status()))
	}
	return cmp.Or(describeCheck(found, steps).print(a.stdout), exitFor(found.Status()))
}
