package main

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
)

func TestCheckArchitecture(t *testing.T) {
	const release = "registry.example/ocp/release"
	registry := fake.NewRegistry()
	registry.AddIndex(release+":multi", fake.Image{Platform: "linux/amd64"}, fake.Image{Platform: "linux/arm64"})
	registry.AddImage(release+":aarch64", fake.Image{Platform: "linux/arm64"})
	secret := registry.RequireLogin("registry.example")
	provider := registry.Client()

	for _, test := range []struct {
		name, tag, node, management string
		want                        OmegaMatcher
	}{
		{"a multi-arch release has the nodes' architecture", "multi", "arm64", "amd64", Succeed()},
		{"a multi-arch release lacks it", "multi", "s390x", "amd64", MatchError(`the release has no s390x image, only "amd64, arm64"`)},
		{"all three are the same", "aarch64", "aarch64", "arm64", Succeed()},
		{"the release is for another", "aarch64", "amd64", "amd64", MatchError(ContainSubstring("no amd64 image"))},
		{"the management cluster is another", "aarch64", "arm64", "amd64", MatchError(ContainSubstring("use a multi-arch release"))},
		{"the release does not exist", "absent", "arm64", "arm64", MatchError(metadata.ErrNotFound)},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			err := checkArchitecture(t.Context(), provider, release+":"+test.tag, secret, test.node, test.management)
			NewWithT(t).Expect(err).To(test.want)
		})
	}
}
