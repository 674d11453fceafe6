package fake_test

import (
	"context"
	"fmt"
	"log"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
)

func ExampleRegistry() {
	registry := fake.NewRegistry()
	registry.AddIndex("first.example/ocp/release:4.18.3-multi", fake.Image{Platform: "linux/amd64"}, fake.Image{Platform: "linux/arm64"})
	registry.Copy("first.example/ocp/release", "second.example/ocp/release")
	registry.Fail("first.example", fake.Status(503))
	secret := registry.RequireLogin("second.example")
	rules, err := mirror.New(mirror.FromMap(map[string][]string{"quay.io": {"first.example", "second.example"}})...)
	if err != nil {
		log.Fatal(err)
	}
	provider := registry.Client(registryclient.WithMirrors(rules))

	if _, _, err := provider.GetDigest(context.Background(), "quay.io/ocp/release:4.18.3-multi", secret); err != nil {
		log.Fatal(err)
	}
	for _, request := range registry.Requests() {
		fmt.Println(request.Host, request.Kind, request.Status)
	}
	// Output:
	// first.example manifest 503
	// second.example manifest 401
	// second.example token 200
	// second.example manifest 200
}

func ExampleProvider() {
	provider := &fake.Provider{Config: &ocispec.Image{Config: ocispec.ImageConfig{Labels: map[string]string{"io.openshift.release": "4.18.3"}}}}

	config, err := provider.ImageMetadata(context.Background(), "any.example/image:at-all", nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(config.Config.Labels["io.openshift.release"], provider.Calls()[0].Method)
	// Output: 4.18.3 ImageMetadata
}
