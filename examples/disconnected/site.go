package main

import (
	"fmt"
	"io"

	"github.com/releasemeta/releasemeta/fake"
)

const releaseRepository = "quay.io/openshift-release-dev/ocp-release"

const mirrorSetTemplate = `
apiVersion: config.openshift.io/v1
kind: ImageDigestMirrorSet
metadata:
  name: release
spec:
  imageDigestMirrors:
  - source: %s
    mirrors: [%q]
    mirrorSourcePolicy: NeverContactSource
`

// site is what a disconnected site has: a mirror with its own CA, a login, and a mirror set.
type site struct {
	registry              *fake.Registry
	server                *fake.Server
	pullSecret, mirrorSet []byte
}

func startSite(out io.Writer, address string) (*site, error) {
	registry := fake.NewRegistry()
	server, err := registry.Listen(address)
	if err != nil {
		fmt.Fprintln(out, "This machine has no IPv6 loopback, so the mirror is on 127.0.0.1.")
		if server, err = registry.Listen("127.0.0.1:0"); err != nil {
			return nil, err
		}
	}
	mirrored := server.Host + "/openshift/release-images"
	for _, version := range []string{"4.17.9", "4.18.3"} {
		registry.AddRelease(mirrored+":"+version+"-multi", fake.Release{
			Version:   version,
			Platforms: []string{"linux/amd64", "linux/arm64", "linux/ppc64le", "linux/s390x"},
		})
	}
	fmt.Fprintf(out, "A private mirror at https://%s holds %s.\n", server.Host, releaseRepository)
	return &site{registry, server, registry.RequireLogin(server.Host), fmt.Appendf(nil, mirrorSetTemplate, releaseRepository, mirrored)}, nil
}
