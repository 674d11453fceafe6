// Command disconnected shows the library's main job, and needs nothing but Go. It starts a private
// mirror registry on the IPv6 loopback, and then does what a hosted control plane does for its
// cluster-version operator: it pins two release tags to this architecture's digests.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
)

func main() {
	if err := run(context.Background(), os.Stdout, "[::1]:0"); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, address string) error {
	site, err := startSite(out, address)
	if err != nil {
		return err
	}
	defer site.server.Close()

	rules, err := mirror.Parse(site.mirrorSet)
	if err != nil {
		return err
	}
	set, err := mirror.New(rules...)
	if err != nil {
		return err
	}
	// The site's rules are for digests only, and forbid the source. WithTags lets a tag use them.
	client, err := registryclient.New(registryclient.WithMirrors(set.WithTags()), registryclient.WithCABundle(site.server.CABundle))
	if err != nil {
		return err
	}
	defer client.CloseIdleConnections()

	for _, plane := range []struct{ name, image string }{
		{"control plane", releaseRepository + ":4.18.3-multi"},
		{"data plane", releaseRepository + ":4.17.9-multi"},
	} {
		// The pinned name is for pod specs and status, and the location for nodes that know no mirrors.
		pinned, err := registryclient.GetCorrectArchImage(ctx, plane.name, plane.image, site.pullSecret, client)
		if err != nil {
			return err
		}
		_, location, err := client.GetDigest(ctx, pinned, site.pullSecret)
		if err != nil {
			return err
		}
		config, err := client.ImageMetadata(ctx, pinned, site.pullSecret)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "\n%s: %s\n  pinned:   %s\n  location: %s\n  version:  %s (%s/%s)\n",
			plane.name, plane.image, pinned, location, config.Config.Labels["io.openshift.release"], config.OS, config.Architecture)
	}
	fmt.Fprintf(out, "\nThe mirror answered %d requests, and the source was never contacted.\n", len(site.registry.Requests()))
	return nil
}
