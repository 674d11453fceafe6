package release_test

import (
	"context"
	"fmt"
	"log"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/release"
)

func ExampleProvider_Lookup() {
	registry := fake.NewRegistry()
	registry.AddRelease("registry.example/ocp:4.18.3", fake.Release{Version: "4.18.3", UpgradesFrom: []string{"4.17.9"}})

	releases := release.New(registry.Client()) // Keep it: it caches payloads.
	r, err := releases.Lookup(context.Background(), "registry.example/ocp:4.18.3", nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(r.Version(), "upgrades from", r.UpgradesFrom())
	for _, component := range r.Components() {
		fmt.Println(component.Name)
	}
	// Output:
	// 4.18.3 upgrades from [4.17.9]
	// cli
	// cluster-version-operator
	// hyperkube
}

func ExampleCheck() {
	registry := fake.NewRegistry()
	registry.AddRelease("quay.io/ocp/release:4.18.3", fake.Release{Version: "4.18.3", Components: []string{"cli"}, ComponentRepository: "quay.io/ocp/parts"})
	registry.Copy("quay.io/ocp/release", "mirror.lab/ocp/release") // But not the parts.
	rules, err := mirror.New(mirror.FromMap(map[string][]string{"quay.io": {"mirror.lab"}})...)
	if err != nil {
		log.Fatal(err)
	}

	report, err := release.Check(context.Background(), registry.Client(), rules, "quay.io/ocp/release:4.18.3", nil, release.CheckOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("the release image is", report.Release.Status)
	for _, component := range report.Components {
		fmt.Println(component.Name, "is", component.Status, "at", component.Problems[0].Location.Registry)
	}
	// Output:
	// the release image is present
	// cli is missing at mirror.lab
}

func ExampleCatalogs() {
	registry := fake.NewRegistry()
	registry.AddImage("registry.example/catalog:v4.17", fake.Image{})

	catalogs, err := release.Catalogs(context.Background(), registry.Client(), "4.18.3", nil,
		release.CatalogOptions{Repositories: []string{"registry.example/catalog"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(catalogs[0].Tag)
	// Output: v4.17
}
