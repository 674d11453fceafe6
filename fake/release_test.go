package fake_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
	"github.com/releasemeta/releasemeta/release"
)

func TestWhatUsersTestTakesALineOrTwo(t *testing.T) {
	t.Run("a component with files and labels", func(t *testing.T) {
		g, r := NewWithT(t), fake.NewRegistry()
		operator := fake.Image{Labels: map[string]string{"a": "b"}, Files: map[string]string{"manifests/x": "y"}}
		r.AddRelease("r.example/ocp:v1", fake.Release{Version: "4.18.3", ComponentImages: map[string]fake.Image{"operator": operator}})
		components := must(release.New(r.Client()).Lookup(t.Context(), "r.example/ocp:v1", nil)).ComponentImages()
		g.Expect(components).To(HaveLen(4))
		image := must(r.Client().GetMetadata(t.Context(), components["operator"], nil))
		g.Expect(image.Config.Config.Labels).To(HaveKeyWithValue("a", "b"))
		g.Expect(registryclient.ExtractImageFiles(t.Context(), image, "manifests/x")).To(HaveKeyWithValue("manifests/x", []byte("y")))
	})

	t.Run("a single arm64 release, whose version has build metadata", func(t *testing.T) {
		NewWithT(t).Expect(fake.NewRelease(fake.Release{Version: "4.18.0+okd", Platform: "arm64"})).To(And(
			HaveField("Version()", "4.18.0+okd"), HaveField("Image.Config.Architecture", "arm64"), HaveField("IndexDigest()", BeEmpty()), HaveField("Warnings()", BeEmpty())))
	})

	t.Run("boot images", func(t *testing.T) {
		given := release.BootImages{
			AWS: map[string]release.AWSImage{"us-east-1": {Image: "ami-1"}}, GCP: release.GCPImage{Name: "g"}, KubeVirt: release.KubeVirtImage{Image: "k"}, AzureDiskURL: "a",
			Artifacts: map[string]release.BootArtifacts{"metal": {Formats: map[string]map[string]release.BootFile{"iso": {"disk": {Location: "l"}}}}},
		}
		r := fake.NewRelease(fake.Release{Version: "4.18.3", Platforms: []string{"s390x", "arm64"}, BootImages: map[string]release.BootImages{"arm64": given}})
		got := must(r.BootImages("", "aarch64"))
		given.Raw = got.Raw
		NewWithT(t).Expect(*got).To(Equal(given))
		NewWithT(t).Expect(r.BootImageStream("")).To(HaveField("Architectures", []string{"aarch64"}))
	})

	t.Run("a stub that fails every method", func(t *testing.T) {
		p := &fake.Provider{Err: metadata.ErrUnavailable, Base: &fake.Provider{}}
		_, _, digestErr := p.GetDigest(t.Context(), "a/b", nil)
		NewWithT(t).Expect([]error{
			digestErr, errorOf(p.GetManifest(t.Context(), "a/b", nil)), errorOf(p.GetMetadata(t.Context(), "a/b", nil)), errorOf(p.Tags(t.Context(), "a/b", nil)),
			errorOf(p.ImageMetadata(t.Context(), "a/b", nil)), errorOf(p.GetOverride(t.Context(), "a/b", nil)),
		}).To(HaveEach(Equal(&metadata.Error{Ref: "a/b", Err: metadata.ErrUnavailable})))
	})
}
