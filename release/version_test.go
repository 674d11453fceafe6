package release_test

import (
	"cmp"
	"runtime"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/release"
)

func TestImageOf(t *testing.T) {
	for input, want := range map[string]string{
		"4.18.3":                   "4.18.3-" + cmp.Or(map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH], runtime.GOARCH) + " 4.18.3",
		"4.18.3 arm64":             "4.18.3-aarch64 4.18.3",
		"4.18.3 amd64 s390x":       "4.18.3-multi 4.18.3",
		"4.18.3-multi arm64":       "4.18.3-multi 4.18.3",
		"4.18.3-multi-x86_64":      "4.18.3-multi-x86_64 4.18.3",
		"v4.18.3-arm64":            "4.18.3-aarch64 4.18.3",
		"4.19.0-rc.1 ppc64le":      "4.19.0-rc.1-ppc64le 4.19.0-rc.1",
		"4.19.0-ec.2-x86_64 s390x": "4.19.0-ec.2-x86_64 4.19.0-ec.2",
	} {
		words := strings.Fields(input)
		var platforms []ocispec.Platform
		for _, word := range words[1:] {
			platforms = append(platforms, must(metadata.ParsePlatform(word)))
		}
		imageRef, version, err := release.ImageOf(words[0], platforms...)
		NewWithT(t).Expect(imageRef+" "+version, err).To(Equal(release.Repository+":"+want), input)
	}
	NewWithT(t).Expect(release.ImageOf("4.18")).Error().To(MatchError(metadata.ErrInvalidReference))
	NewWithT(t).Expect(release.ImageOf("4.18.3", ocispec.Platform{Architecture: "mips64"})).Error().To(MatchError(metadata.ErrNoMatchingPlatform))
}
