package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/registryclient"
)

// extractedJSON has the files that were written.
type extractedJSON struct {
	Files []string `json:"files"`
}

func (a *app) extractCommand() *cobra.Command {
	var dir string
	command := &cobra.Command{
		Use:   "extract REF PATH...",
		Short: "Write a file from an image to standard output, or several to a directory",
		Long: `Write the file at PATH in the image, as a container would see it, to standard output.
A large file is written as it arrives, so discard the output unless the exit status is 0.

With --to, there may be several PATHs, which may be directories or have wildcards. They are read
in one pass, keep their paths under DIR, and appear only once they have been verified.`,
		Example: `  releasemeta extract quay.io/openshift-release-dev/ocp-release:4.18.3-x86_64 \
      release-manifests/release-metadata
  releasemeta extract "$(releasemeta release info 4.18.3 --image-for machine-os-images)" \
      '/coreos/*.iso*' --to .`,
	}
	command.Flags().StringVar(&dir, "to", "", "write the files under this `DIR`")
	return a.leaf(command, func(ctx context.Context, args []string) error {
		switch {
		case dir == "" && len(args) > 2:
			return badInput("several PATHs need --to DIR")
		case dir == "" && a.wantsJSON():
			return badInput("--output: extract writes the file as it is")
		}
		image, err := a.images.GetMetadata(ctx, args[0], a.pullSecret, a.forPlatform()...)
		if err != nil {
			return err
		}
		bar := a.newProgress("Downloading", true)
		defer bar.clear()
		if dir == "" {
			if !isTerminal(a.stdout) { // The bar would be drawn through the file.
				image = registryclient.ReportProgress(image, bar.set)
			}
			return registryclient.ExtractImageFile(ctx, image, args[1], a.stdout)
		}
		allowExit := holdExit()
		names, err := registryclient.ExtractImageFilesToDir(ctx, registryclient.ReportProgress(image, bar.set), dir, args[1:]...)
		allowExit()
		bar.clear()
		if errors.Is(err, path.ErrBadPattern) {
			return inputError{err}
		} else if err != nil {
			return err
		}
		if err := a.printFiles(dir, names); err != nil {
			return err
		}
		if unmatched := registryclient.UnmatchedPatterns(args[1:], names); len(unmatched) > 0 {
			return fmt.Errorf("%s: %s: %w", image.Manifest.Ref, printable.Some(unmatched), fs.ErrNotExist)
		}
		return nil
	})
}

// printFiles prints the paths of files that have been written under dir.
func (a *app) printFiles(dir string, names []string) error {
	files := []string{}
	for _, name := range names {
		files = append(files, filepath.Join(dir, filepath.FromSlash(name)))
	}
	return printResult(a, extractedJSON{files}, linesOf(files...))
}
