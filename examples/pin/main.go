// Command pin is the README's first snippet.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
)

func main() {
	// A mirror in memory, so that this runs anywhere.
	site := fake.NewRegistry()
	site.AddIndex("mirror.lab/ocp/release:4.18.3-multi", fake.Image{Platform: "amd64"}, fake.Image{Platform: "arm64"})
	pullSecret := site.RequireLogin("mirror.lab")

	rules, err := mirror.New(mirror.Rule{Source: "quay.io", Mirrors: []mirror.Mirror{{Location: "mirror.lab"}}})
	if err != nil {
		log.Fatal(err)
	}
	// Leave out WithTransport to reach real registries.
	client, err := registryclient.New(registryclient.WithMirrors(rules), registryclient.WithTransport(site.Transport()))
	if err != nil {
		log.Fatal(err)
	}
	image, err := registryclient.GetCorrectArchImage(context.Background(), "release", "quay.io/ocp/release:4.18.3-multi", pullSecret, client)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(image) // quay.io/ocp/release@sha256:…, for this machine's architecture
}
