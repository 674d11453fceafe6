package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/spf13/cobra"

	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/release"
)

// infoJSON has the keys and values of "oc adm release info -o json".
type infoJSON struct {
	Image           string                     `json:"image"`
	Digest          digest.Digest              `json:"digest"`
	ListDigest      digest.Digest              `json:"listDigest"`
	Metadata        *payload.Metadata          `json:"metadata"`
	References      *payload.References        `json:"references"`
	DisplayVersions map[string]payload.Version `json:"displayVersions"`
	Warnings        []string                   `json:"warnings"`
}

func (a *app) infoCommand() *cobra.Command {
	var imageFor string
	var pullSpecs bool
	command := &cobra.Command{
		Use:   "info REF",
		Short: "Print a release's version, upgrades and components",
		Long: `Print what an OpenShift release holds. With -o json, the keys image, digest, listDigest,
metadata, references, displayVersions and warnings are those of "oc adm release info".`,
		Example: `  releasemeta release info 4.18.3-multi --pullspecs
  releasemeta release info mirror.lab:5000/ocp/release:4.18.3-x86_64 --image-for cli`,
	}
	command.Flags().StringVar(&imageFor, "image-for", "", "print only the image of the component with this `NAME`")
	command.Flags().BoolVar(&pullSpecs, "pullspecs", false, "list each component's whole reference, and not only its digest")
	return a.leaf(command, func(ctx context.Context, args []string) error {
		wantsImage := command.Flags().Changed("image-for")
		if wantsImage && a.wantsJSON() {
			return badInput("--image-for cannot be combined with --output")
		}
		r, err := a.lookUpRelease(ctx, args[0])
		switch {
		case err != nil:
			return err
		case wantsImage:
			image, ok := r.ComponentImages()[imageFor]
			if !ok {
				return fmt.Errorf("the release %s has no component %q", r.Version(), imageFor)
			}
			return linesOf(image).print(a.stdout)
		case a.wantsJSON():
			return a.printInfoJSON(args[0], r)
		}
		for _, warning := range r.Warnings() {
			a.warn(warning)
		}
		return describeRelease(r, pullSpecs).print(a.stdout)
	}, takesVersion)
}

func infoOf(imageRef string, r *release.Release) (*infoJSON, error) {
	references, err := payload.ParseReferences(r.RawImageReferences())
	if err != nil {
		return nil, err
	}
	info := &infoJSON{Image: imageRef, Digest: r.Digest(), ListDigest: r.IndexDigest(), References: references}
	info.Metadata, _ = payload.ParseMetadata(r.RawMetadata()) // It is absent, or among the warnings.
	info.DisplayVersions, info.Warnings = references.Versions()
	return info, nil
}

func (a *app) printInfoJSON(imageRef string, r *release.Release) error {
	info, err := infoOf(imageRef, r)
	if err != nil {
		return err
	}
	// The JSON has only the warnings that oc gives, so the others go to standard error.
	for _, warning := range r.Warnings() {
		if !slices.Contains(info.Warnings, warning) {
			a.warn(warning)
		}
	}
	return printJSON(a.stdout, info)
}

func describeRelease(r *release.Release, pullSpecs bool) *report {
	named := cmp.Or(r.Image.Index, r.Image.Manifest)
	architecture := metadata.FormatPlatform(r.Image.Config.Platform)
	if r.DeclaresMulti() {
		architecture += ", of a multi-architecture release"
	}
	var out report
	out.field("Version", r.Version())
	out.field("Pull from", named.Ref.String())
	out.field("Served by", named.Location.String())
	out.field("Platform", architecture)
	out.field("Manifest", string(r.Digest()))
	if created := r.Image.Config.Created; created != nil {
		out.field("Created", created.UTC().Format(time.RFC3339))
	}
	out.field("Errata", r.ErrataURL())
	out.field("Upgrades from", strings.Join(r.UpgradesFrom(), ", "))
	out.field("Boot images", strings.Join(r.BootImageStreams(), ", "))

	versions := r.ComponentVersions()
	if len(versions) > 0 {
		out.section("Component versions")
	}
	for _, name := range slices.Sorted(maps.Keys(versions)) {
		out.row("  "+name, versions[name].Version, versions[name].DisplayName)
	}
	out.section("Images")
	heading := "DIGEST"
	if pullSpecs {
		heading = "PULL SPEC"
	}
	out.row("  NAME", heading)
	for _, component := range r.Components() {
		shown := component.Image
		if _, d, pinned := strings.Cut(shown, "@"); pinned && !pullSpecs {
			shown = d
		}
		out.row("  "+component.Name, shown)
	}
	return &out
}
