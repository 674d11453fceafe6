package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/spf13/cobra"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
)

// inspection is about what the reference names, and about the one image that was picked from it.
type inspection struct {
	names
	Platforms []string        `json:"platforms"`
	Platform  string          `json:"platform,omitempty"`
	Manifest  *manifestJSON   `json:"manifest"`
	Config    json.RawMessage `json:"config"`
}

// manifestJSON is one platform's image. Its size is that of its layers, as they are stored.
type manifestJSON struct {
	names
	Size   int64       `json:"size"`
	Layers []layerJSON `json:"layers"`
}

type layerJSON struct {
	Digest    digest.Digest `json:"digest"`
	Size      int64         `json:"size"`
	MediaType string        `json:"mediaType"`
}

func describeManifest(m *metadata.Manifest) *manifestJSON {
	described := &manifestJSON{names: namesOf(m), Layers: []layerJSON{}}
	for _, layer := range m.Layers {
		described.Size += layer.Size
		described.Layers = append(described.Layers, layerJSON{layer.Digest, layer.Size, layer.MediaType})
	}
	return described
}

func (a *app) inspectCommand() *cobra.Command {
	var raw bool
	command := &cobra.Command{
		Use:   "inspect REF",
		Short: "Print an image's digest, location, platforms, layers and config",
		Long: `Print the digest of what REF names, the place that served it, its platforms, and the layers
and config of one of them: that of --platform, or else of this machine's architecture.`,
		Example: `  releasemeta inspect quay.io/openshift-release-dev/ocp-release:4.18.3-multi \
      --mirrors idms.yaml --mirror-tags
  releasemeta inspect registry.example/app:v1 --platform s390x --raw`,
	}
	command.Flags().BoolVar(&raw, "raw", false, "print the manifest or index as it is stored, or with --platform that platform's manifest")
	return a.leaf(command, func(ctx context.Context, args []string) error {
		if !raw {
			return a.inspect(ctx, args)
		}
		manifest, err := a.images.GetManifest(ctx, args[0], a.pullSecret, a.forPlatform()...)
		if err != nil {
			return err
		}
		return printRawJSON(a.stdout, manifest.Raw)
	})
}

func (a *app) inspect(ctx context.Context, args []string) error {
	named, err := a.images.GetManifest(ctx, args[0], a.pullSecret)
	if err != nil {
		return err
	}
	platforms, err := metadata.Platforms(ctx, a.images, args[0], a.pullSecret)
	if err != nil {
		return err
	}
	found := inspection{names: namesOf(named), Platforms: []string{}}
	for _, p := range platforms {
		found.Platforms = append(found.Platforms, metadata.FormatPlatform(p))
	}
	image, err := a.images.GetMetadata(ctx, args[0], a.pullSecret, a.forPlatform()...)
	switch {
	case err == nil:
		found.Platform, found.Manifest, found.Config = metadata.FormatPlatform(image.Config.Platform), describeManifest(image.Manifest), image.RawConfig
	case errors.Is(err, metadata.ErrNoMatchingPlatform) && len(a.platforms) == 0 && len(platforms) > 0:
		a.warn("the image has no config for this machine's architecture: pick one with --platform")
	default:
		return err
	}
	var r report
	r.field("Name", found.Ref)
	r.field("Digest", string(found.Digest))
	r.field("Location", found.Location)
	r.field("Media type", found.MediaType)
	r.field("Platforms", strings.Join(found.Platforms, ", "))
	if image != nil {
		addImage(&r, image, found.Manifest)
	}
	return printResult(a, found, &r)
}

func addImage(r *report, image *metadata.Image, manifest *manifestJSON) {
	config := image.Config
	r.section("Image for " + metadata.FormatPlatform(config.Platform))
	r.field("  Digest", string(image.Manifest.Descriptor.Digest))
	if config.Created != nil {
		r.field("  Created", config.Created.UTC().Format(time.RFC3339))
	}
	r.field("  Size", formatSize(manifest.Size)+" in "+printable.Count(len(manifest.Layers), "layer"))
	r.field("  Entrypoint", strings.Join(config.Config.Entrypoint, " "))
	r.field("  Command", strings.Join(config.Config.Cmd, " "))
	r.field("  User", config.Config.User)
	if len(manifest.Layers) > 0 {
		r.section("Layers")
	}
	for _, layer := range manifest.Layers {
		r.row("  "+string(layer.Digest), formatSize(layer.Size))
	}
	if len(config.Config.Labels) > 0 {
		r.section("Labels")
	}
	for _, key := range slices.Sorted(maps.Keys(config.Config.Labels)) {
		r.row("  " + key + "=" + config.Config.Labels[key])
	}
}

func formatSize(bytes int64) string {
	size, unit, units := float64(bytes), 0, []string{"B", "kB", "MB", "GB", "TB"}
	for ; size >= 999.5 && unit < len(units)-1; unit++ {
		size /= 1000
	}
	return fmt.Sprintf("%.3g %s", size, units[unit])
}
