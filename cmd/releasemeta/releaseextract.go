package main

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/spf13/cobra"

	"github.com/releasemeta/releasemeta/internal/payload"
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
openshift-baremetal-install, openshift-install-fips, ccoctl, ccoctl.rhel8 or ccoctl.rhel9.
REF may be a version, such as 4.18.3 or 4.18.3-multi.`,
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
		var extracted *release.Extracted
		withTemporaryFiles(func() {
			extracted, err = release.New(a.images).ExtractCommand(ctx, r, a.pullSecret, program, dir)
		})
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

// contentLine is a line of YAML that is not blank, a comment or a separator.
var contentLine = regexp.MustCompile(`(?m)^(---[ \t]+)?[ \t]*([^\s#-]|-[^-]|--[^-])`)

// isExtracted picks the files that oc does: the manifests that hold anything, and the two that describe the release.
func isExtracted(name string, data []byte) bool {
	whole := payload.Directory + name
	return payload.IsManifest(name) && contentLine.Match(data) || whole == payload.ReferencesPath || whole == payload.MetadataPath
}

func (a *app) extractManifests(ctx context.Context, r *release.Release, dir string) error {
	manifests, err := r.Manifests(ctx)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil { //nolint:gosec // The umask decides, as for tar.
		return err
	}
	root, err := os.OpenRoot(dir) // It refuses to leave dir, even by way of a link that was already there.
	if err != nil {
		return err
	}
	defer root.Close()
	var names []string
	err = fs.WalkDir(manifests, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(manifests, name)
		if err != nil || !isExtracted(name, data) {
			return err
		}
		names = append(names, name)
		return writeWhole(root, name, data)
	})
	if err != nil {
		return err
	}
	if a.wantsJSON() {
		return a.printFiles(dir, names)
	}
	return printLines(a.stdout, fmt.Sprintf("Wrote %s of %s to %s", printable.Count(len(names), "file"), r.Version(), dir))
}
