package ggcr_test

import (
	"encoding/json"
	"fmt"
	"io"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/ggcr"
	"github.com/releasemeta/releasemeta/metadata"
)

const repository = "cloud.example/team/app"

// seen is what an image's user can learn of it, or of one of its blobs.
type seen struct {
	Descriptor   *v1.Descriptor
	ArtifactType string
	Exists       bool
	Content      string
}

func lookAt(image v1.Image) []seen {
	all := []seen{{Descriptor: must(partial.Descriptor(image)), ArtifactType: must(partial.ArtifactType(image))}}
	for _, layer := range append(must(image.Layers()), must(partial.ConfigLayer(image))) {
		blob := seen{Descriptor: must(partial.Descriptor(layer)), Exists: must(partial.Exists(layer))}
		if content, err := layer.Compressed(); err == nil {
			blob.Content = string(must(io.ReadAll(content)))
			content.Close()
		}
		all = append(all, blob)
	}
	return all
}

func addAnnotatedImage(site *fake.Registry) ocispec.Descriptor {
	layer := site.AddBlob(repository, ocispec.MediaTypeImageLayer, []byte("stored"))
	layer.Annotations, layer.ArtifactType = map[string]string{"of": "the layer"}, "text/plain"
	layer.URLs = []string{"https://cloud.example/layer"}
	inline := ocispec.Descriptor{MediaType: ocispec.MediaTypeImageLayer, Digest: digest.FromString("inline"), Size: 6, Data: []byte("inline")}
	absent := ocispec.Descriptor{MediaType: ocispec.MediaTypeImageLayer, Digest: digest.FromString("absent"), Size: 6}
	config := site.AddBlob(repository, ocispec.MediaTypeImageConfig, []byte(`{"os":"linux","architecture":"arm64"}`))
	config.Annotations = map[string]string{"of": "the config"}
	manifest := ocispec.Manifest{
		MediaType: ocispec.MediaTypeImageManifest, Config: config, Layers: []ocispec.Descriptor{layer, inline, absent},
		Annotations: map[string]string{"of": "the manifest"},
	}
	manifest.SchemaVersion = 2
	return site.AddManifest(repository+":single", manifest.MediaType, must(json.Marshal(manifest)))
}

func TestAnImageIsAsRemoteImageGivesIt(t *testing.T) {
	site := fake.NewRegistry()
	image := addAnnotatedImage(site)
	entry := func(d ocispec.Descriptor, platform string) string {
		return fmt.Sprintf(`{"mediaType":%q,"digest":%q,"size":%d,"annotations":{"for":%q},"platform":{"os":"linux",%s}}`, d.MediaType, d.Digest, d.Size, platform, platform)
	}
	addIndex := func(tag, entries string) ocispec.Descriptor {
		raw := fmt.Appendf(nil, `{"schemaVersion":2,"mediaType":%q,"manifests":[%s]}`, ocispec.MediaTypeImageIndex, entries)
		return site.AddManifest(repository+":"+tag, ocispec.MediaTypeImageIndex, raw)
	}
	const arm64 = `"architecture":"arm64","variant":"v8","os.features":["a"]`
	addIndex("index", entry(image, arm64+`,"features":["b"]`))
	twice := addIndex("twice", entry(image, `"architecture":"s390x"`)+","+entry(image, arm64))
	addIndex("nested", entry(twice, `"architecture":"arm64"`))
	site.AddRelease(repository+":docker", fake.Release{Version: "4.18.3", Platforms: []string{"s390x", "arm64"}})

	for sentence, test := range map[string]struct {
		tag          string
		withoutEntry bool
	}{
		"a single image and its blobs keep their annotations":      {tag: "single"},
		"an image from an index keeps its entry":                   {tag: "index"},
		"an image from a manifest list keeps its entry":            {tag: "docker"},
		"an image that is listed twice keeps the entry picked":     {tag: "twice"},
		"an image from a nested index keeps the innermost entry":   {tag: "nested"},
		"the entry is found for a provider that does not tell one": {tag: "docker", withoutEntry: true},
	} {
		t.Run(sentence, func(t *testing.T) {
			ref := repository + ":" + test.tag
			want := must(remote.Image(must(name.ParseReference(ref)),
				remote.WithContext(t.Context()), remote.WithTransport(site.Transport()), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: "arm64"})))
			found := must(site.Client().GetMetadata(t.Context(), ref, nil, metadata.ForPlatform(ocispec.Platform{Architecture: "arm64"})))
			if test.withoutEntry {
				found.Entry = nil
			}
			NewWithT(t).Expect(lookAt(must(ggcr.Image(t.Context(), found)))).To(BeComparableTo(lookAt(want)))
		})
	}
}

func TestInlineDataThatIsNotTheBlobIsIgnored(t *testing.T) {
	site := fake.NewRegistry()
	site.AddImage(app, fake.Image{Files: map[string]string{"a": "b"}})
	found := must(site.Client().GetMetadata(t.Context(), app, nil))
	found.Manifest.Layers[0].Data = []byte("forged")
	content := must(must(must(ggcr.Image(t.Context(), found)).Layers())[0].Compressed())
	defer content.Close()
	NewWithT(t).Expect(digest.FromReader(content)).To(Equal(found.Manifest.Layers[0].Digest))
}
