package catalog_test

import (
	"context"
	"fmt"
	"log"

	"github.com/releasemeta/releasemeta/catalog"
	"github.com/releasemeta/releasemeta/fake"
)

func Example() {
	const index = "mirror.lab/redhat/redhat-operator-index:v4.18"
	site := fake.NewRegistry()
	site.AddCatalog(index, fake.Catalog{Packages: []fake.Package{
		{Name: "etcd", Bundles: []fake.Bundle{{Version: "1.1.0", SkipRange: "<1.1.0"}, {Version: "1.2.0"}}},
	}})
	ctx, client := context.Background(), site.Client()

	c, err := catalog.Read(ctx, client, index, nil)
	if err != nil {
		log.Fatal(err)
	}
	packages, err := c.Select("etcd")
	if err != nil {
		log.Fatal(err)
	}
	way, err := packages[0].WayUp("stable", "etcd.v0.9.0", "0.9.0")
	if err != nil {
		log.Fatal(err)
	}
	for _, bundle := range way {
		fmt.Println(bundle.Name)
	}
	// Output:
	// etcd.v1.1.0
	// etcd.v1.2.0
}
