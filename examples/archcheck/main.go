// Command archcheck does what a cluster-creation CLI does before it creates anything: it checks
// that a release can run on the nodes' architecture. Its test shows how to use package fake.
//
//	go run ./examples/archcheck -node-arch arm64 -pull-secret secret.json RELEASE
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
)

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "archcheck:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	nodeArch := flag.String("node-arch", runtime.GOARCH, "the nodes' architecture")
	managementArch := flag.String("management-arch", runtime.GOARCH, "the management cluster's architecture")
	secretFile := flag.String("pull-secret", os.DevNull, "file with the pull secret")
	caFile := flag.String("ca-file", os.DevNull, "file of PEM certificates to trust")
	var rules []mirror.Rule
	flag.Func("mirrors", "file or directory of mirror rules", func(path string) error {
		loaded, err := mirror.Load(path)
		rules = append(rules, loaded...)
		return err
	})
	flag.Parse()
	if flag.NArg() != 1 {
		flag.Usage()
		return errors.New("want one release image")
	}

	pullSecret, secretErr := os.ReadFile(*secretFile)
	bundle, caErr := os.ReadFile(*caFile)
	set, rulesErr := mirror.New(rules...)
	if err := errors.Join(secretErr, caErr, rulesErr); err != nil {
		return err
	}
	client, err := registryclient.New(registryclient.WithMirrors(set.WithTags()), registryclient.WithCABundle(bundle))
	if err != nil {
		return err
	}
	if err := checkArchitecture(ctx, client, flag.Arg(0), pullSecret, *nodeArch, *managementArch); err != nil {
		return err
	}
	fmt.Printf("%s nodes can run %s\n", *nodeArch, flag.Arg(0))
	return nil
}

// checkArchitecture accepts nodeArch if the release is multi-arch and has it, or if it equals both
// the release's and the management cluster's, which runs the control plane from the same release.
func checkArchitecture(ctx context.Context, p metadata.ImageMetadataProvider, release string, pullSecret []byte, nodeArch, managementArch string) error {
	node, nodeErr := metadata.ParsePlatform(nodeArch)
	management, managementErr := metadata.ParsePlatform(managementArch)
	if err := errors.Join(nodeErr, managementErr); err != nil {
		return err
	}
	multiArch, err := registryclient.IsMultiArchManifestList(ctx, release, pullSecret, p)
	if err != nil {
		return err
	}
	platforms, err := metadata.Platforms(ctx, p, release, pullSecret)
	if err != nil {
		return err
	}
	var architectures []string
	for _, platform := range platforms {
		architectures = append(architectures, platform.Architecture)
	}

	switch {
	case !slices.Contains(architectures, node.Architecture):
		return fmt.Errorf("the release has no %s image, only %q", node.Architecture, strings.Join(architectures, ", "))
	case !multiArch && node.Architecture != management.Architecture:
		return fmt.Errorf("the release is for %s alone, and the management cluster is %s: use a multi-arch release", node.Architecture, management.Architecture)
	}
	return nil
}
