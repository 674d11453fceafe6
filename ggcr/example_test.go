package ggcr_test

import (
	"archive/tar"
	"context"
	"fmt"
	"log"

	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/ggcr"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
)

func ExampleImage() {
	ctx, site := context.Background(), fake.NewRegistry()
	site.AddImage("mirror.lab/team/app:v1", fake.Image{Files: map[string]string{"etc/motd": "hello"}})
	rules, err := mirror.New(mirror.Rule{Source: "quay.io", Mirrors: []mirror.Mirror{{Location: "mirror.lab"}}})
	if err != nil {
		log.Fatal(err)
	}
	client := site.Client(registryclient.WithMirrors(rules))

	found, err := client.GetMetadata(ctx, "quay.io/team/app:v1", nil)
	if err != nil {
		log.Fatal(err)
	}
	image, err := ggcr.Image(ctx, found)
	if err != nil {
		log.Fatal(err)
	}
	files := mutate.Extract(image) // Any code that takes a v1.Image now reads through the mirror.
	defer files.Close()
	header, err := tar.NewReader(files).Next()
	fmt.Println(header.Name, err)
	// Output: etc/motd <nil>
}
