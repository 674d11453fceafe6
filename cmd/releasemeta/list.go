package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/spf13/cobra"

	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/release"
)

type listJSON struct {
	Releases []listedJSON `json:"releases"`
}

type listedJSON struct {
	Version       string        `json:"version"`
	Tag           string        `json:"tag"`
	Digest        digest.Digest `json:"digest"`
	Architectures []string      `json:"architectures"`
	// UpgradesFrom has only the versions that are listed too.
	UpgradesFrom []string `json:"upgradesFrom"`
}

func (a *app) listCommand() *cobra.Command {
	var prefix string
	command := &cobra.Command{
		Use:   "list [REPOSITORY]",
		Short: "List the releases in a repository, and the upgrades between them",
		Long: `List the releases in REPOSITORY, the oldest first, with which of the others each upgrades from.
The default is ` + release.Repository + `, with --mirror-tags.
Each release costs a download, so there may be at most 256 versions: narrow the list with --prefix.`,
		Example: `  releasemeta release list --mirrors cluster-resources/
  releasemeta release list --from /media/drive
  releasemeta release list mirror.lab:5000/openshift/release-images --prefix 4.18`,
	}
	command.Flags().StringVar(&prefix, "prefix", "", "list only the versions that start with this `VERSION`, such as 4.18")
	return a.leaf(command, func(ctx context.Context, args []string) error {
		releases, listErr := release.New(a.images).ListVersions(ctx, args[0], prefix, a.pullSecret, a.forPlatform()...)
		if errors.Is(listErr, errclass.ErrSentEarlier) {
			a.warn("the releases that earlier runs sent are not listed: check --from names those that the push needs")
			listErr = nil
		}
		if len(releases) == 0 && listErr != nil {
			return listErr
		}
		listed := listReleases(releases)
		return cmp.Or(printResult(a, listJSON{listed}, describeList(listed)), listErr)
	}, defaultsToReleases)
}

func listReleases(releases []*release.Release) []listedJSON {
	listed := make([]listedJSON, len(releases))
	for i, r := range releases {
		listed[i] = listedJSON{r.Version(), r.Tag(), r.Ref().Digest, []string{}, []string{}}
		for _, p := range r.Platforms() {
			listed[i].Architectures = append(listed[i].Architectures, strings.TrimPrefix(metadata.FormatPlatform(p), "linux/"))
		}
	}
	for i, r := range releases {
		previous := r.UpgradesFrom()
		for _, other := range listed {
			sharesAnArchitecture := slices.ContainsFunc(other.Architectures, func(name string) bool { return slices.Contains(listed[i].Architectures, name) })
			if sharesAnArchitecture && slices.Contains(previous, other.Version) && !slices.Contains(listed[i].UpgradesFrom, other.Version) {
				listed[i].UpgradesFrom = append(listed[i].UpgradesFrom, other.Version)
			}
		}
	}
	return listed
}

func describeList(listed []listedJSON) *report {
	var out report
	if len(listed) == 0 {
		out.row("No release was found, of the versions and the platform that were asked for.")
		return &out
	}
	out.row("VERSION", "TAG", "ARCHITECTURES", "DIGEST", "UPGRADES FROM")
	for _, r := range listed {
		out.row(r.Version, r.Tag, strings.Join(r.Architectures, ","), string(r.Digest), strings.Join(r.UpgradesFrom, ", "))
	}
	out.row()
	out.row(laterBlocksNote)
	return &out
}
