package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/releasemeta/releasemeta/registryclient"
)

func (a *app) extractCommand() *cobra.Command {
	return a.leaf(&cobra.Command{
		Use:   "extract REF PATH",
		Short: "Write one file from an image to standard output",
		Long: `Write the file at PATH in the image, as a container would see it, to standard output.
A large file is written as it arrives, so discard the output unless the exit status is 0.`,
		Example: `  releasemeta extract quay.io/openshift-release-dev/ocp-release:4.18.3-x86_64 release-manifests/release-metadata`,
	}, func(ctx context.Context, args []string) error {
		if a.wantsJSON() {
			return badInput("--output: extract writes the file as it is")
		}
		image, err := a.client.GetMetadata(ctx, args[0], a.pullSecret, a.forPlatform()...)
		if err != nil {
			return err
		}
		return registryclient.ExtractImageFile(ctx, image, args[1], a.stdout)
	})
}
