package main

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/releasemeta/releasemeta/internal/platform"
	"github.com/releasemeta/releasemeta/metadata"
)

// inspection is about what the reference names, and about the one image that was picked from it.
type inspection struct {
	names
	Platforms []string        `json:"platforms"`
	Platform  string          `json:"platform,omitempty"`
	Manifest  *names          `json:"manifest"`
	Config    json.RawMessage `json:"config"`
}

func (a *app) inspectCommand() *cobra.Command {
	return a.leaf(&cobra.Command{
		Use:   "inspect REF",
		Short: "Print an image's digest, location, platforms and config",
		Long: `Print the digest of what REF names, the place that served it, its platforms, and the
config of one of them: that of --platform, or else of this machine's architecture.`,
		Example: `  releasemeta inspect quay.io/openshift-release-dev/ocp-release:4.18.3-multi --mirrors idms.yaml --mirror-tags
  releasemeta inspect registry.example/app:v1 --platform s390x -o json`,
	}, a.inspect)
}

func (a *app) inspect(ctx context.Context, args []string) error {
	named, err := a.client.GetManifest(ctx, args[0], a.pullSecret)
	if err != nil {
		return err
	}
	platforms, err := metadata.Platforms(ctx, a.client, args[0], a.pullSecret)
	if err != nil {
		return err
	}
	found := inspection{names: namesOf(named), Platforms: []string{}}
	for _, p := range platforms {
		found.Platforms = append(found.Platforms, platform.Format(p))
	}
	image, err := a.client.GetMetadata(ctx, args[0], a.pullSecret, a.forPlatform()...)
	switch {
	case err == nil:
		picked := namesOf(image.Manifest)
		found.Platform, found.Manifest, found.Config = platform.Format(image.Config.Platform), &picked, image.RawConfig
	case errors.Is(err, metadata.ErrNoMatchingPlatform) && len(a.platforms) == 0 && len(platforms) > 0:
		a.warn("the image has no config for this machine's architecture: pick one with --platform")
	default:
		return err
	}
	if a.wantsJSON() {
		return printJSON(a.stdout, found)
	}

	var r report
	r.field("Name", found.Ref)
	r.field("Digest", string(found.Digest))
	r.field("Location", found.Location)
	r.field("Media type", found.MediaType)
	r.field("Platforms", strings.Join(found.Platforms, ", "))
	if image != nil {
		addImage(&r, image)
	}
	return r.print(a.stdout)
}

func addImage(r *report, image *metadata.Image) {
	config := image.Config
	r.section("Image for " + platform.Format(config.Platform))
	r.field("  Digest", string(image.Manifest.Descriptor.Digest))
	if config.Created != nil {
		r.field("  Created", config.Created.UTC().Format(time.RFC3339))
	}
	r.field("  Layers", strconv.Itoa(len(image.Manifest.Layers)))
	r.field("  Entrypoint", strings.Join(config.Config.Entrypoint, " "))
	r.field("  Command", strings.Join(config.Config.Cmd, " "))
	r.field("  User", config.Config.User)
	if len(config.Config.Labels) > 0 {
		r.section("Labels")
	}
	for _, key := range slices.Sorted(maps.Keys(config.Config.Labels)) {
		r.row("  " + key + "=" + config.Config.Labels[key])
	}
}
