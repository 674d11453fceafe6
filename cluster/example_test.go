package cluster_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/releasemeta/releasemeta/cluster"
	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
	"github.com/releasemeta/releasemeta/release"
)

func Example() {
	site := fake.NewRegistry()
	site.AddRelease("quay.io/ocp/release:4.18.3", fake.Release{Version: "4.18.3"})
	site.Copy("quay.io/ocp/release", "mirror.lab/ocp/release")
	ctx, objects := context.Background(), strings.NewReader(`
kind: ImageDigestMirrorSet
spec: {imageDigestMirrors: [{source: quay.io/ocp, mirrors: [mirror.lab/ocp]}]}
---
kind: Image
spec: {registrySources: {allowedRegistries: [mirror.lab]}}`)

	c, err := cluster.Read(objects) // Or Load, for paths, or FromObjects.
	if err != nil {
		log.Fatal(err)
	}
	client, err := registryclient.New(append(c.ClientOptions(), registryclient.WithTransport(site.Transport()))...)
	if err != nil {
		log.Fatal(err)
	}
	report, err := release.Check(ctx, client, c.Rules.WithTags(), "quay.io/ocp/release:4.18.3", c.PullSecret, c.CheckOptions())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Status(), metadata.Reason(report.Components[0].Problems[0].Err))
	// Output: missing RefusedByNodes
}
