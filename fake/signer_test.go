package fake_test

import (
	"testing"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
)

// Users may keep these in golden files.
func TestKeysAndSignaturesNeverChange(t *testing.T) {
	g, registry, signer := NewWithT(t), fake.NewRegistry(), fake.NewSigner("golden")
	d := registry.AddImage("a.example/app:v1", fake.Image{})
	registry.AddSignatures("a.example/app:v1", signer)
	attachment, err := metadata.Pin(t.Context(), registry.Client(), "a.example/app:sha256-"+d.Encoded()+".sig", nil)
	g.Expect(err).To(Succeed())

	g.Expect([]digest.Digest{
		digest.FromBytes(signer.PEMKey()), digest.FromBytes(signer.OpenPGPKey()), digest.FromBytes(signer.OpenPGPSignature("a.example/app:v1", d)), attachment.Digest,
	}).To(Equal([]digest.Digest{
		"sha256:9e28ad654b71534fa0333ae6186b332367e4ffe4a1ebc3c96cb9416bc7db0ed7",
		"sha256:e8ffae575a4703d8b9373641ca9e9bef3dc6a07410843516846260ceeacc5ee9",
		"sha256:80138b0fa75c2733556ed17d0a64ef75ffb938eb485a0ccce382e03a1c991169",
		"sha256:64e9e31315501b9c775164defa28b8971239e9f25b8c9f5ab3f172b23ddd382c",
	}))
}

func TestSignaturesAreAddedBesideEarlierOnes(t *testing.T) {
	g, registry := NewWithT(t), fake.NewRegistry()
	d := registry.AddImage("a.example/app:v1", fake.Image{})
	registry.AddSignatures("a.example/app:v1", fake.NewSigner("first"))
	registry.AddSignatures("a.example/app@"+string(d), fake.NewSigner("second"))

	g.Expect(registry.Client().GetManifest(t.Context(), "a.example/app:sha256-"+d.Encoded()+".sig", nil)).To(HaveField("Layers", HaveLen(3)))
	g.Expect(func() { registry.AddSignatures("a.example/app:v2", fake.NewSigner("first")) }).To(PanicWith(ContainSubstring("no image")))
}
