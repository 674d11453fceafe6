package main

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/spf13/cobra"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/release"
)

func (a *app) releaseExtractCommand() *cobra.Command {
	var dir, name, commandOS string
	command := &cobra.Command{
		Use:   "extract REF",
		Short: "Write a release's manifests, or one of its programs, to a directory",
		Long: `Write the payload's manifests to DIR, unchanged. With --command, write that program instead,
stamped with the release as oc stamps it: oc, oc.rhel8, oc.rhel9, openshift-install,
openshift-baremetal-install, openshift-install-fips, ccoctl, ccoctl.rhel8 or ccoctl.rhel9.`,
		Example: `  releasemeta release extract 4.18.3 --to manifests/
  releasemeta release extract 4.18.3 --command openshift-install --to . --mirrors cluster-resources/
  releasemeta release extract 4.18.3 --command oc --command-os mac/arm64 --to .`,
	}
	command.Flags().StringVar(&dir, "to", "", "write to this `DIR` (required)")
	command.Flags().StringVar(&name, "command", "", "write the program with this `NAME`")
	command.Flags().StringVar(&commandOS, "command-os", "", "the program is for this `OS[/ARCH]`: linux, mac or windows, on amd64 unless ARCH says otherwise (default: this machine)")
	return a.leaf(command, func(ctx context.Context, args []string) error {
		wantsProgram := command.Flags().Changed("command")
		switch {
		case dir == "":
			return badInput("release extract needs --to DIR")
		case commandOS != "" && !wantsProgram:
			return badInput("--command-os needs --command")
		}
		r, err := a.lookUpRelease(ctx, args[0])
		if err != nil {
			return err
		}
		if !wantsProgram {
			return a.extractManifests(ctx, r, dir)
		}
		bar := a.newProgress("Downloading", true)
		program := release.Command{Name: name, Platform: parseCommandOS(commandOS), Progress: bar.set}
		allowExit := holdExit()
		extracted, err := release.New(a.images).ExtractCommand(ctx, r, a.pullSecret, program, dir)
		allowExit()
		bar.clear()
		if err != nil {
			return err
		}
		for _, warning := range extracted.Warnings {
			a.warn(warning)
		}
		return a.printFiles(dir, []string{filepath.Base(extracted.Path)})
	}, takesVersion)
}

// parseCommandOS parses an OS as oc spells it. An unsupported one fails later, when the release has no program for
// it.
func parseCommandOS(text string) (target ocispec.Platform) {
	if text == "" {
		return target
	}
	target.OS, target.Architecture, _ = strings.Cut(text, "/")
	if target.OS == "mac" {
		target.OS = "darwin"
	}
	target.Architecture = cmp.Or(target.Architecture, "amd64")
	return target
}

func (a *app) extractManifests(ctx context.Context, r *release.Release, dir string) error {
	allowExit := holdExit()
	names, err := r.ExtractManifests(ctx, dir)
	allowExit()
	if err != nil {
		return err
	}
	if a.wantsJSON() {
		return a.printFiles(dir, names)
	}
	return linesOf(fmt.Sprintf("Wrote %s of %s to %s", printable.Count(len(names), "file"), r.Version(), dir)).print(a.stdout)
}
