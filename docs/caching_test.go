package docs_test

import (
	"context"
	"fmt"
	"log"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
)

func Example_caching() {
	const image = "mirror.lab/team/app:v2"
	ctx, registry := context.Background(), fake.NewRegistry()
	registry.AddImage(image, fake.Image{})
	client, pullSecret := registry.Client(), registry.RequireLogin("mirror.lab")

	for range 100 {
		if _, _, err := client.GetDigest(ctx, image, pullSecret); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(len(registry.TakeRequests()), "requests") // A challenge, a token and the manifest.

	_, _, err := client.GetDigest(ctx, image, pullSecret, metadata.Fresh())
	fmt.Println(len(registry.TakeRequests()), "more to be sure;", err)
	// Output:
	// 3 requests
	// 1 more to be sure; <nil>
}
