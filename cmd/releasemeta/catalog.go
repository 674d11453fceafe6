package main

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/releasemeta/releasemeta/catalog"
	"github.com/releasemeta/releasemeta/internal/printable"
)

type catalogJSON struct {
	Packages []packageJSON `json:"packages"`
}

type packageJSON struct {
	Name           string        `json:"name"`
	DefaultChannel string        `json:"defaultChannel"`
	Deprecation    string        `json:"deprecation,omitempty"`
	Channels       []channelJSON `json:"channels"`
}

type channelJSON struct {
	Name        string       `json:"name"`
	Head        string       `json:"head"`
	Deprecation string       `json:"deprecation,omitempty"`
	Bundles     []bundleJSON `json:"bundles,omitempty"`
}

type bundleJSON struct {
	Name                string   `json:"name"`
	Version             string   `json:"version"`
	Replaces            string   `json:"replaces,omitempty"`
	Skips               []string `json:"skips,omitempty"`
	SkipRange           string   `json:"skipRange,omitempty"`
	MaxOpenShiftVersion string   `json:"maxOpenShiftVersion,omitempty"`
	Dependencies        []string `json:"dependencies,omitempty"`
	Deprecation         string   `json:"deprecation,omitempty"`
}

func addPackageFlag(command *cobra.Command, names *[]string) {
	command.Flags().StringSliceVar(names, "package", nil, "take only the package with this `NAME` (repeatable)")
}

// readPackages warns of the catalog's faults, since what it returns may then be incomplete.
func (a *app) readPackages(ctx context.Context, imageRef string, names []string) ([]*catalog.Package, error) {
	c, err := catalog.Read(ctx, a.images, imageRef, a.pullSecret, a.forPlatform()...)
	if err != nil {
		return nil, err
	}
	for _, fault := range firstRows(c.Faults) {
		a.warn("opm would refuse this catalog: " + fault)
	}
	return c.Select(names...)
}

func (a *app) catalogListCommand() *cobra.Command {
	var names []string
	command := &cobra.Command{
		Use:     "list REF",
		Short:   "List a catalog's packages, channels and heads",
		Long:    "List a catalog's packages, with each channel's head, and with --package each channel's bundles.",
		Example: "  releasemeta catalog list mirror.lab:5000/redhat/redhat-operator-index:v4.18 --package etcd",
	}
	addPackageFlag(command, &names)
	return a.leaf(command, func(ctx context.Context, args []string) error {
		packages, err := a.readPackages(ctx, args[0], names)
		if err != nil {
			return err
		}
		out := catalogJSON{[]packageJSON{}}
		for _, p := range packages {
			out.Packages = append(out.Packages, packageToJSON(p, len(names) > 0))
		}
		return printResult(a, out, describePackages(out.Packages))
	})
}

func packageToJSON(p *catalog.Package, withBundles bool) packageJSON {
	out := packageJSON{p.Name, p.DefaultChannel, p.Deprecation, []channelJSON{}}
	for _, c := range p.Channels {
		channel := channelJSON{Name: c.Name, Head: c.Head, Deprecation: c.Deprecation}
		for _, b := range slices.Backward(p.Bundles) {
			i := slices.IndexFunc(c.Entries, func(e catalog.Entry) bool { return e.Name == b.Name })
			if !withBundles || i < 0 {
				continue
			}
			e := c.Entries[i]
			bundle := bundleJSON{b.Name, b.Version, e.Replaces, e.Skips, e.SkipRange, b.MaxOpenShiftVersion, nil, b.Deprecation}
			for _, d := range b.Dependencies {
				bundle.Dependencies = append(bundle.Dependencies, d.Text)
			}
			channel.Bundles = append(channel.Bundles, bundle)
		}
		out.Channels = append(out.Channels, channel)
	}
	return out
}

func describePackages(packages []packageJSON) *report {
	var out report
	// notes joins the labels and values whose value is not empty.
	notes := func(pairs ...string) string {
		var texts []string
		for pair := range slices.Chunk(pairs, 2) {
			if pair[1] != "" {
				texts = append(texts, pair[0]+" "+pair[1])
			}
		}
		return strings.Join(texts, "; ")
	}
	out.row("PACKAGE", "CHANNEL", "HEAD")
	for _, p := range packages {
		for _, c := range p.Channels {
			name := c.Name
			if name == p.DefaultChannel {
				name += " (default)"
			}
			out.row(p.Name, name, cmp.Or(c.Head, "none"), notes("deprecated:", cmp.Or(c.Deprecation, p.Deprecation)))
			for _, b := range c.Bundles {
				out.row("", "", "  "+b.Name, notes("replaces", b.Replaces, "skips", printable.Some(b.Skips), "from", b.SkipRange,
					"up to OpenShift", b.MaxOpenShiftVersion, "needs", printable.Some(b.Dependencies), "deprecated:", b.Deprecation))
			}
		}
	}
	return &out
}

func (a *app) catalogImagesCommand() *cobra.Command {
	var names []string
	command := &cobra.Command{
		Use:     "images REF",
		Short:   "Print every image of a catalog's bundles",
		Long:    "Print each bundle's image and related images, each once on a line of its own, as check --images reads them.",
		Example: "  releasemeta catalog images mirror.lab:5000/redhat/redhat-operator-index:v4.18 >images.txt",
	}
	addPackageFlag(command, &names)
	return a.leaf(command, func(ctx context.Context, args []string) error {
		packages, err := a.readPackages(ctx, args[0], names)
		if err != nil {
			return err
		}
		out := struct {
			Images []string `json:"images"`
		}{orEmpty(catalog.Images(packages...))}
		return printResult(a, out, linesOf(out.Images...))
	})
}
