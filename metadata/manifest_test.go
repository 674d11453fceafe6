package metadata_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
)

func TestManifestIsADistributionManifest(t *testing.T) {
	g, registry := NewWithT(t), fake.NewRegistry()
	registry.AddIndex("r.example/app:v1", fake.Image{Platform: "arm64", Docker: true})
	image, err := registry.Client().GetMetadata(t.Context(), "r.example/app:v1", nil)
	g.Expect(err).To(Succeed())

	mediaType, payload, err := image.Index.Payload()
	g.Expect(mediaType, err).To(Equal("application/vnd.docker.distribution.manifest.list.v2+json"))
	g.Expect(payload).To(Equal(image.Index.Raw))
	g.Expect(image.Index.References()).To(HaveExactElements(And(HaveField("Digest", image.Manifest.Ref.Digest), HaveField("Platform.Architecture", "arm64"))))
	g.Expect(image.Manifest.References()).To(HaveExactElements(HaveField("Digest", image.Manifest.Config.Digest), HaveField("Size", image.Manifest.Layers[0].Size)))
}
