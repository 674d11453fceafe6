package fake_test

import (
	"context"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
)

const image = "r.example/app:v1"

// callAll returns the errors of the five methods.
func callAll(ctx context.Context, p metadata.ImageMetadataProvider, imageRef string) []error {
	_, _, err := p.GetDigest(ctx, imageRef, nil)
	return []error{
		err, errorOf(p.ImageMetadata(ctx, imageRef, nil)), errorOf(p.GetManifest(ctx, imageRef, nil)),
		errorOf(p.GetMetadata(ctx, imageRef, nil)), errorOf(p.GetOverride(ctx, imageRef, nil)),
	}
}

func TestProvider(t *testing.T) {
	t.Run("the zero value works, from many goroutines", func(t *testing.T) {
		g, p := NewWithT(t), &fake.Provider{}
		var callers sync.WaitGroup
		for range 10 {
			callers.Go(func() { callAll(t.Context(), p, image) })
		}
		callers.Wait()
		g.Expect(p.Calls()).To(HaveLen(50))
		g.Expect(callAll(t.Context(), p, image)).To(HaveEach(Succeed()))
		g.Expect(callAll(t.Context(), p, "NOT VALID")).To(HaveEach(MatchError(metadata.ErrInvalidReference)))
	})

	t.Run("it gives a copy of the same answer for any image, and works with the helpers", func(t *testing.T) {
		g, d := NewWithT(t), digest.FromString("x")
		p := &fake.Provider{Digest: d, Config: &ocispec.Image{
			Platform: ocispec.Platform{OS: "linux", Architecture: "s390x"}, Config: ocispec.ImageConfig{Labels: map[string]string{"a": "b"}},
		}}
		clear(must(p.ImageMetadata(t.Context(), image, []byte("secret"), metadata.Fresh())).Config.Labels)
		g.Expect(p.Calls()).To(Equal([]fake.Call{{Method: "ImageMetadata", ImageRef: image, PullSecret: []byte("secret"), Options: metadata.Options{Fresh: true}}}))
		g.Expect(p.ImageMetadata(t.Context(), "other", nil)).To(HaveField("Config.Labels", HaveKey("a")))
		g.Expect(metadata.Pin(t.Context(), p, image, nil)).To(HaveField("String()", "r.example/app@"+string(d)))
		g.Expect(metadata.Platforms(t.Context(), p, image, nil)).To(HaveExactElements(p.Config.Platform))
		g.Expect(registryclient.GetCorrectArchImage(t.Context(), "c", image, nil, p)).To(Equal(image))
		m := must(p.GetManifest(t.Context(), image, nil))
		g.Expect(digest.FromReader(must(m.Blobs.Open(t.Context(), m.Config)))).To(Equal(m.Config.Digest))
	})

	t.Run("a function overrides its method, and the rest fall through to the base", func(t *testing.T) {
		g, registry := NewWithT(t), fake.NewRegistry()
		registry.AddHost("r.example")
		p := &fake.Provider{Base: registry.Client(), GetDigestFunc: func(context.Context, string, []byte, ...metadata.Option) (digest.Digest, metadata.Reference, error) {
			return "", metadata.Reference{}, metadata.ErrTLS
		}}
		notFound := MatchError(metadata.ErrNotFound)
		g.Expect(callAll(t.Context(), p, image)).To(HaveExactElements(MatchError(metadata.ErrTLS), notFound, notFound, notFound, Succeed()))
	})
}
