// Package docs_test compiles and runs the code in the manual.
package docs_test

import (
	"context"
	"fmt"
	"log"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
	"github.com/releasemeta/releasemeta/release"
)

const releaseImage = "quay.io/openshift-release-dev/ocp-release:4.18.3-multi"

// site returns a client for a disconnected site, whose mirror has the release.
func site() (context.Context, *registryclient.Client, []byte) {
	registry := fake.NewRegistry()
	registry.AddRelease("mirror.lab/ocp-release:4.18.3-multi", fake.Release{
		Version: "4.18.3", Platforms: []string{"amd64", "arm64", "ppc64le", "s390x"},
		ComponentRepository: "quay.io/openshift-release-dev/ocp-v4.0-art-dev",
	})
	set, err := mirror.New(mirror.FromMap(map[string][]string{"quay.io/openshift-release-dev": {"mirror.lab"}})...)
	if err != nil {
		log.Fatal(err)
	}
	return context.Background(), registry.Client(registryclient.WithMirrors(set)), registry.RequireLogin("mirror.lab")
}

func Example_setUp() {
	imageOverrides, registryOverrides := "quay.io=mirror.lab", "registry.redhat.io=other.lab"

	mirrors, err := mirror.ParseImageOverrides(imageOverrides) // OPENSHIFT_IMG_OVERRIDES
	if err != nil {
		log.Fatal(err)
	}
	rewrites, err := mirror.ParseRegistryOverrides(registryOverrides) // --registry-overrides
	if err != nil {
		log.Fatal(err)
	}
	set, err := mirror.New(append(mirrors, rewrites...)...)
	if err != nil {
		log.Fatal(err)
	}
	client, err := registryclient.New(registryclient.WithMirrors(set))
	if err != nil {
		log.Fatal(err)
	}
	defer client.CloseIdleConnections()

	fmt.Println(set.Rewrite("registry.redhat.io/ubi9/ubi:9"))
	// Output: other.lab/ubi9/ubi:9 <nil>
}

func Example_pin() {
	ctx, client, pullSecret := site()

	pinned, err := metadata.Pin(ctx, client, releaseImage, pullSecret) // For a pod spec or a status.
	if err != nil {
		log.Fatal(err)
	}
	_, location, err := client.GetDigest(ctx, releaseImage, pullSecret) // For nodes that know no mirrors.
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(pinned.Registry, location.Registry)
	// Output: quay.io mirror.lab
}

func Example_architectures() {
	ctx, client, pullSecret := site()

	multiArch, err := registryclient.IsMultiArchManifestList(ctx, releaseImage, pullSecret, client)
	if err != nil {
		log.Fatal(err)
	}
	image, err := registryclient.GetCorrectArchImage(ctx, "cluster-version-operator", releaseImage, pullSecret, client)
	if err != nil {
		log.Fatal(err)
	}
	config, err := client.ImageMetadata(ctx, image, pullSecret)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(multiArch, config.Config.Labels["io.openshift.release"])
	// Output: true 4.18.3
}

func Example_release() {
	ctx, client, pullSecret := site()

	releases := release.New(client)
	r, err := releases.Lookup(ctx, releaseImage, pullSecret)
	if err != nil {
		log.Fatal(err)
	}
	cli, err := metadata.ParseReference(r.ComponentImages()["cli"])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(r.Version(), cli.Registry)
	// Output: 4.18.3 quay.io
}
