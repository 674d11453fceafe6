// Package docs_test compiles and runs the code in the manual.
package docs_test

import (
	"context"
	"fmt"
	"log"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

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
	registry := fake.NewRegistry()
	for _, name := range []string{
		"mirror.lab/only-mirrored:v1",
		"mirror.lab/everywhere:v1", "override.lab/everywhere:v1", "quay.io/everywhere:v1",
		"override.lab/not-mirrored:v1", "quay.io/not-mirrored:v1",
	} {
		registry.AddImage(name, fake.Image{})
	}
	client := registry.Client()

	mirrors, err := mirror.ParseImageOverrides("quay.io=mirror.lab") // OPENSHIFT_IMG_OVERRIDES
	if err != nil {
		log.Fatal(err)
	}
	overrides, err := mirror.ParseRegistryOverrides("quay.io=override.lab") // --registry-overrides
	if err != nil {
		log.Fatal(err)
	}
	controlPlaneRules, err := mirror.New(slices.Concat(mirrors, overrides)...)
	if err != nil {
		log.Fatal(err)
	}
	dataPlaneRules, err := mirror.New(mirrors...)
	if err != nil {
		log.Fatal(err)
	}

	controlPlane := client.ForMirrors(controlPlaneRules.WithMirrorsFirst()) // client is from registryclient.New.
	dataPlane := client.ForMirrors(dataPlaneRules)

	for _, provider := range []metadata.ImageMetadataProvider{controlPlane, dataPlane} {
		for _, image := range []string{"quay.io/only-mirrored:v1", "quay.io/everywhere:v1", "quay.io/not-mirrored:v1"} {
			fmt.Println(provider.GetOverride(context.Background(), image, nil))
		}
	}
	// Output:
	// mirror.lab/only-mirrored:v1 <nil>
	// mirror.lab/everywhere:v1 <nil>
	// override.lab/not-mirrored:v1 <nil>
	// mirror.lab/only-mirrored:v1 <nil>
	// mirror.lab/everywhere:v1 <nil>
	// quay.io/not-mirrored:v1 <nil>
}

func Example_rewritingTwice() {
	overrides, err := mirror.ParseRegistryOverrides("quay.io=quay.io/myorg")
	if err != nil {
		log.Fatal(err)
	}
	rules, err := mirror.New(overrides...)
	if err != nil {
		log.Fatal(err)
	}

	forPodSpec, err := rules.Rewrite("quay.io/team/app:v1")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(forPodSpec)
	fmt.Println(rules.Rewrite(forPodSpec)) // Where a look-up of that name would go.
	// Output:
	// quay.io/myorg/team/app:v1
	// quay.io/myorg/myorg/team/app:v1 <nil>
}

func Example_bootImages() {
	r := fake.NewRelease(fake.Release{Version: "4.18.3", BootImages: map[string]release.BootImages{
		"amd64": {AWS: map[string]release.AWSImage{"us-east-1": {Image: "ami-0123"}}},
	}})

	name := "rhel-9" // What the NodePool asks for.
	if streams := r.BootImageStreams(); len(streams) == 1 && strings.HasPrefix(streams[0], "rhcos") {
		name = ""
	}
	stream, err := r.BootImageStream(name) // stream.Raw is the JSON that stream-metadata-go reads.
	if err != nil {
		log.Fatal(err)
	}
	images, err := r.BootImages(name, "amd64")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(stream.Name, stream.Architectures, images.AWS["us-east-1"].Image)
	// Output: rhcos [x86_64] ami-0123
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
	fmt.Println(r.Version(), cli.Registry, r.Location().Registry, r.Location().Digest == r.IndexDigest())
	// Output: 4.18.3 quay.io mirror.lab true
}

func Example_badEntries() {
	good := []byte(`{"auths":{"mirror.lab":{"auth":"dTpw"}}}`)
	m := map[string][]string{"": {""}, "quay.io": {"not a place", "mirror.lab"}}

	var reader mirror.Reader
	rules, err := mirror.New(reader.FromMap(m)...)
	if err != nil {
		log.Fatal(err)
	}
	merged, err := registryclient.MergePullSecrets(good, []byte("broken")) // merged has the good one's logins.
	fmt.Println(rules.ImageOverrides(), len(reader.Warnings), string(merged), err != nil)
	// Output: quay.io=mirror.lab 1 {"auths":{"mirror.lab":{"auth":"dTpw"}}} true
}

func Example_appendedOverrides() {
	m := map[string][]string{"quay.io": {"mirror.lab"}}
	registryOverrides := map[string]string{"quay.io": "override.lab"}

	for source, replacement := range registryOverrides {
		m[source] = append(m[source], replacement)
	}
	rules, err := mirror.New(mirror.FromMap(m)...)
	fmt.Println(rules.ImageOverrides(), err)
	// Output: quay.io=mirror.lab,quay.io=override.lab <nil>
}

func Example_podSpec() {
	ctx, client, pullSecret := site()
	rules, _ := mirror.New(mirror.Rule{Source: "quay.io", Location: "override.lab", Forced: true})

	pinned, err := metadata.Pin(ctx, client, releaseImage, pullSecret)
	if err != nil {
		log.Fatal(err)
	}
	forPodSpec, err := rules.Rewrite(pinned.String())
	fmt.Println(strings.Split(forPodSpec, "@")[0], err)
	// Output: override.lab/openshift-release-dev/ocp-release <nil>
}

func Example_emptyName() {
	ctx := context.Background()

	stub := &fake.Provider{ImageMetadataFunc: func(context.Context, string, []byte, ...metadata.Option) (*ocispec.Image, error) {
		return &ocispec.Image{}, nil
	}}
	_, err := stub.ImageMetadata(ctx, "", nil)
	fmt.Println(err)
	// Output: <nil>
}
