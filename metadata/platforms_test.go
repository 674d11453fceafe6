package metadata_test

import (
	"testing"

	. "github.com/onsi/gomega"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/metadata"
)

func TestParsePlatform(t *testing.T) {
	g := NewWithT(t)
	for text, want := range map[string]ocispec.Platform{
		"x86_64":                      {OS: "linux", Architecture: "amd64"},
		"AArch64":                     {OS: "linux", Architecture: "arm64"},
		"ppc64le":                     {OS: "linux", Architecture: "ppc64le"},
		"amd64/v3":                    {OS: "linux", Architecture: "amd64", Variant: "v3"},
		"armhf":                       {OS: "linux", Architecture: "arm", Variant: "v7"},
		"linux/arm64/v8":              {OS: "linux", Architecture: "arm64"},
		"linux/arm64/v8.2":            {OS: "linux", Architecture: "arm64", Variant: "v8.2"},
		"linux/amd64/v3":              {OS: "linux", Architecture: "amd64", Variant: "v3"},
		"windows(10.0.20348.1)/amd64": {OS: "windows", OSVersion: "10.0.20348.1", Architecture: "amd64"},
	} {
		g.Expect(metadata.ParsePlatform(text)).To(Equal(want), text)
	}
	for _, text := range []string{"", "multi", "linux", "linux/", "/amd64", "linux/*", "linux/arm/v7/x", "linux/amd64\n"} {
		_, err := metadata.ParsePlatform(text)
		g.Expect(err).To(MatchError(HavePrefix("invalid platform")), text)
	}
}

func FuzzParsePlatform(f *testing.F) {
	for _, seed := range []string{"aarch64", "linux/arm64/v9.0", "windows(10.0.1)/amd64"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if p, err := metadata.ParsePlatform(text); err == nil {
			NewWithT(t).Expect(oci.RunsOn(p, p)).To(BeTrue())
		}
	})
}
