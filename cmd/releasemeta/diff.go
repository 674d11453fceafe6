package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/release"
)

const laterBlocksNote = "A payload's own list of upgrades knows nothing of those that were blocked after it was built."

// diffJSON has the keys of "oc adm release info --changes-from -o json", and two more.
type diffJSON struct {
	From             *infoJSON                     `json:"from"`
	To               *infoJSON                     `json:"to"`
	ChangedImages    map[string]imageChangeJSON    `json:"changedImages"`
	ChangedManifests map[string]manifestChangeJSON `json:"changedManifests"`
	ChangedVersions  map[string]versionChangeJSON  `json:"changedVersions"`
	IsUpgrade        bool                          `json:"isUpgrade"`
}

type imageChangeJSON struct {
	Name string       `json:"name"`
	From *payload.Tag `json:"from"`
	To   *payload.Tag `json:"to"`
}

type manifestChangeJSON struct {
	Filename string `json:"filename"`
	From     []byte `json:"from"`
	To       []byte `json:"to"`
}

type versionChangeJSON struct {
	From string `json:"from"`
	To   string `json:"to"`
}

func (a *app) diffCommand() *cobra.Command {
	return a.leaf(&cobra.Command{
		Use:   "diff OLD NEW",
		Short: "Print what has changed from one release to another",
		Long: `Print the components, versions and manifests that differ, and whether NEW lists OLD as a
version that may upgrade to it. With -o json, changedImages and changedManifests are oc's.`,
		Example: `  releasemeta release diff 4.18.2 4.18.3 --mirrors cluster-resources/`,
	}, func(ctx context.Context, args []string) (err error) {
		releases := make([]*release.Release, len(args))
		for i, imageRef := range args {
			if releases[i], err = a.lookUpRelease(ctx, imageRef); err != nil {
				return err
			}
		}
		difference, err := release.Diff(ctx, releases[0], releases[1])
		if err != nil {
			return err
		}
		if !a.wantsJSON() {
			return describeDiff(releases[0], releases[1], difference).print(a.stdout)
		}
		from, fromErr := infoOf(args[0], releases[0])
		to, toErr := infoOf(args[1], releases[1])
		if err := cmp.Or(fromErr, toErr); err != nil {
			return err
		}
		return printJSON(a.stdout, diffToJSON(from, to, difference))
	}, takesVersion)
}

func diffToJSON(from, to *infoJSON, d *release.Difference) diffJSON {
	out := diffJSON{from, to, map[string]imageChangeJSON{}, map[string]manifestChangeJSON{}, map[string]versionChangeJSON{}, d.IsUpgrade}
	before, after := tagsByName(from.References), tagsByName(to.References)
	for _, c := range slices.Concat(d.Changed, d.Rebuilt, d.Added, d.Removed) {
		out.ChangedImages[c.Name] = imageChangeJSON{c.Name, before[c.Name], after[c.Name]}
	}
	for _, c := range d.Manifests {
		out.ChangedManifests[c.Name] = manifestChangeJSON{c.Name, c.From, c.To}
	}
	for _, c := range d.Versions {
		out.ChangedVersions[c.Name] = versionChangeJSON{c.From.Version, c.To.Version}
	}
	return out
}

// tagsByName has the first entry of each component, which is the one that counts.
func tagsByName(references *payload.References) map[string]*payload.Tag {
	byName := map[string]*payload.Tag{}
	for i := range references.Spec.Tags {
		if tag := &references.Spec.Tags[i]; tag.Image() != "" && byName[tag.Name] == nil {
			byName[tag.Name] = tag
		}
	}
	return byName
}

func describeDiff(from, to *release.Release, d *release.Difference) *report {
	var out report
	out.row("From:", from.Version(), from.Ref().String())
	out.row("To:", to.Version(), to.Ref().String())
	out.row()
	if from.Digest() == to.Digest() {
		out.row("The releases are identical.")
		return &out
	}
	lists := "does not list"
	if d.IsUpgrade {
		lists = "lists"
	}
	out.row(fmt.Sprintf("%s %s %s as a version that may upgrade to it.", to.Version(), lists, from.Version()))
	out.row(laterBlocksNote)

	addChanges(&out, "Versions", d.Versions, func(c release.Change[release.ComponentVersion]) []string {
		version := func(v release.ComponentVersion) string {
			return cmp.Or(strings.TrimSpace(v.Version+" "+v.DisplayName), "none")
		}
		return []string{version(c.From) + " -> " + version(c.To)}
	})
	addChanges(&out, "Components changed", d.Changed, func(c release.Change[release.Component]) []string {
		return []string{shortCommit(c.From) + " -> " + shortCommit(c.To), c.To.Annotations[payload.SourceAnnotation]}
	})
	builtFrom := func(c release.Change[release.Component]) []string {
		return []string{cmp.Or(shortCommit(c.To), shortCommit(c.From))}
	}
	addChanges(&out, "Components rebuilt", d.Rebuilt, builtFrom)
	addChanges(&out, "Components added", d.Added, builtFrom)
	addChanges(&out, "Components removed", d.Removed, builtFrom)
	addChanges(&out, "Manifests", d.Manifests, func(c release.Change[[]byte]) []string {
		switch {
		case c.From == nil:
			return []string{"added"}
		case c.To == nil:
			return []string{"removed"}
		}
		return []string{"changed"}
	})
	return &out
}

func addChanges[T any](out *report, title string, changes []release.Change[T], cells func(release.Change[T]) []string) {
	if len(changes) > 0 {
		out.section(fmt.Sprintf("%s (%d)", title, len(changes)))
	}
	for _, change := range changes {
		out.row(append([]string{"  " + change.Name}, cells(change)...)...)
	}
}

func shortCommit(c release.Component) string { return fmt.Sprintf("%.12s", c.Commit()) }
