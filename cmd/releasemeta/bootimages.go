package main

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/release"
)

type bootImagesJSON struct {
	Stream        string                           `json:"stream"`
	DefaultStream string                           `json:"defaultStream"`
	Streams       []string                         `json:"streams"`
	Architecture  string                           `json:"architecture"`
	Architectures []string                         `json:"architectures"`
	Artifacts     map[string]release.BootArtifacts `json:"artifacts"`
	KubeVirt      string                           `json:"kubeVirt,omitempty"`
}

func (a *app) bootImagesCommand() *cobra.Command {
	var streamName, architecture string
	var raw bool
	command := &cobra.Command{
		Use:   "boot-images REF",
		Short: "Print a release's CoreOS boot images, with their URLs and checksums",
		Long:  `Print the files that a release's machines boot from, for the release's own architecture.`,
		Example: `  releasemeta release boot-images 4.18.3
  releasemeta release boot-images 5.0.0 --stream rhel-10 --arch aarch64 -o json`,
	}
	command.Flags().StringVar(&streamName, "stream", "", "use the stream with this `NAME`, such as rhel-10 (default: the payload's default)")
	command.Flags().StringVar(&architecture, "arch", "", "print those of this `ARCHITECTURE`, such as aarch64 (default: the release's)")
	command.Flags().BoolVar(&raw, "raw", false, "print the whole stream's JSON, which has the cloud images too")
	return a.leaf(command, func(ctx context.Context, args []string) error {
		r, err := a.lookUpRelease(ctx, args[0])
		if err != nil {
			return err
		}
		stream, err := r.BootImageStream(streamName)
		if err != nil {
			return err
		}
		if raw {
			return printRawJSON(a.stdout, stream.Raw)
		}
		out := bootImagesJSON{
			Stream: stream.Name, Streams: r.BootImageStreams(),
			Architecture: cmp.Or(architecture, r.Image.Config.Architecture), Architectures: stream.Architectures,
		}
		images, err := r.BootImages(streamName, out.Architecture)
		if err != nil {
			return err
		}
		out.Artifacts, out.KubeVirt = images.Artifacts, cmp.Or(images.KubeVirt.DigestRef, images.KubeVirt.Image)
		out.Architecture, _ = payload.FindArchitecture(stream.Architectures, out.Architecture) // BootImages has found it.
		if byDefault, err := r.BootImageStream(""); err == nil {
			out.DefaultStream = byDefault.Name
		}
		return printResult(a, out, describeBootImages(out))
	}, takesVersion)
}

func describeBootImages(found bootImagesJSON) *report {
	var out report
	streams := slices.Clone(found.Streams)
	if i := slices.Index(streams, found.DefaultStream); i >= 0 {
		streams[i] += " (default)"
	}
	out.field("Stream", found.Stream+", of "+strings.Join(streams, ", "))
	out.field("Architecture", found.Architecture+", of "+strings.Join(found.Architectures, ", "))
	out.field("KubeVirt disk", found.KubeVirt)
	for _, name := range slices.Sorted(maps.Keys(found.Artifacts)) {
		artifacts := found.Artifacts[name]
		out.section(strings.TrimSpace(name + " " + artifacts.Release))
		for _, format := range slices.Sorted(maps.Keys(artifacts.Formats)) {
			for _, role := range slices.Sorted(maps.Keys(artifacts.Formats[format])) {
				file := artifacts.Formats[format][role]
				out.row("  "+format+" "+role, file.Location)
				out.row("", "sha256 "+file.SHA256)
			}
		}
	}
	return &out
}
