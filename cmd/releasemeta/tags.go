package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/releasemeta/releasemeta/metadata"
)

type tagsJSON struct {
	Repository string   `json:"repository"`
	Tags       []string `json:"tags"`
}

func (a *app) tagsCommand() *cobra.Command {
	return a.leaf(&cobra.Command{
		Use:   "tags REPOSITORY",
		Short: "List a repository's tags",
		Long:  `List the tags of the first place that has REPOSITORY, among those where a node would look for a tag.`,
		Example: `  releasemeta tags registry.redhat.io/redhat/redhat-operator-index \
      --mirrors cluster-resources/ --mirror-tags`,
	}, func(ctx context.Context, args []string) error {
		tags, err := metadata.Tags(ctx, a.images, args[0], a.pullSecret)
		if err != nil {
			return err
		}
		return printResult(a, tagsJSON{args[0], append([]string{}, tags...)}, linesOf(tags...))
	})
}
