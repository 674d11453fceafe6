package main

import (
	"context"

	"github.com/opencontainers/go-digest"
	"github.com/spf13/cobra"

	"github.com/releasemeta/releasemeta/metadata"
)

func (a *app) digestCommand() *cobra.Command {
	return a.leaf(&cobra.Command{
		Use:   "digest REF",
		Short: "Print an image's own name, pinned to its digest",
		Long: `Print REF's own name with the digest that it names now, whichever mirror answered:
what belongs in a pod spec. With --platform, the digest is that platform's.`,
		Example: `  releasemeta digest quay.io/openshift-release-dev/ocp-release:4.18.3-multi --platform arm64
  releasemeta digest '[fd00:1::5]:5000/ocp/release:4.18.3-multi' --ca-file ca.pem -o json`,
	}, func(ctx context.Context, args []string) error {
		manifest, err := a.images.GetManifest(ctx, args[0], a.pullSecret, a.forPlatform()...)
		if err != nil {
			return err
		}
		return printResult(a, namesOf(manifest), linesOf(manifest.Ref.String()))
	})
}

// names is how JSON shows a manifest.
type names struct {
	Ref       string        `json:"ref"`
	Digest    digest.Digest `json:"digest"`
	Location  string        `json:"location"`
	MediaType string        `json:"mediaType"`
}

func namesOf(m *metadata.Manifest) names {
	return names{m.Ref.String(), m.Descriptor.Digest, m.Location.String(), m.Descriptor.MediaType}
}
