package signing_test

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	. "github.com/onsi/gomega"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/signing"
	"github.com/releasemeta/releasemeta/metadata"
)

const repository = "a.example/team/app"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func policy(name, scope, annotations string) string {
	return fmt.Sprintf("---\nkind: ClusterImagePolicy\nmetadata: {name: %q, annotations: {%s}}\nspec:\n  scopes: [%q]\n  policy: {rootOfTrust: {policyType: PublicKey, publicKey: {keyData: %s}}}\n",
		name, annotations, scope, base64.StdEncoding.EncodeToString(fake.NewSigner("a").PEMKey()))
}

func payload(text string) fstest.MapFS { return fstest.MapFS{"policy.yaml": {Data: []byte(text)}} }

func names(policies signing.Policies) (all []string) {
	for _, p := range policies {
		all = append(all, p.Name)
	}
	return all
}

func TestPoliciesInAPayload(t *testing.T) {
	g := NewWithT(t)
	manifests := payload(policy("always", repository, "") +
		policy("default", repository, `release.openshift.io/feature-set: "TechPreviewNoUpgrade,Default"`) +
		policy("preview", repository, `release.openshift.io/feature-set: TechPreviewNoUpgrade`) +
		strings.Replace(policy("keyless", "b.example", ""), "PublicKey", "FulcioCAWithRekor", 1))
	manifests["crd.yaml"] = &fstest.MapFile{Data: []byte("kind: CustomResourceDefinition\nspec: {names: {kind: ClusterImagePolicy}}")}
	manifests["template.yaml"] = &fstest.MapFile{Data: []byte("not: YAML: {{")}
	manifests["notes.txt"] = &fstest.MapFile{Data: []byte(policy("no manifest", repository, ""))}

	policies := must(signing.PoliciesIn(manifests))
	g.Expect(names(policies)).To(Equal([]string{"always", "default", "preview", "keyless"}))
	g.Expect(names(policies.InForce())).To(Equal([]string{"always", "default", "keyless"}))
	g.Expect(policies[:3].Verifiable()).To(Succeed())
	g.Expect(policies[3].Unsupported).To(MatchError(signing.ErrUnsupported))

	for _, broken := range []string{"kind: ClusterImagePolicy", "kind: ClusterImagePolicy\n:: {", strings.Repeat(policy("p", repository, ""), 65)} {
		g.Expect(signing.PoliciesIn(payload(broken))).Error().To(MatchError(metadata.ErrInvalidContent))
	}
}

func TestOnlyTheMostSpecificScopeApplies(t *testing.T) {
	covering := []string{"x.a.example:5000/team/app:v1", "x.a.example:5000/team/app", "x.a.example:5000/team", "x.a.example:5000", "*.a.example", "*.example"}
	others := []string{"x.a.example", "x.a.example:5000/te", "x.a.example:5000/team/app:v2", "x.a.example:5000/team/app/x", "*.x.a.example", "example"}
	ref := must(metadata.ParseReference(covering[0]))
	for i := range len(covering) + 1 {
		var text string
		for _, scope := range slices.Concat(others, covering[i:]) {
			text += policy(scope, scope, "")
		}
		NewWithT(t).Expect(names(must(signing.PoliciesIn(payload(text))).For(ref))).To(HaveExactElements(covering[i:min(i+1, len(covering))]))
	}
}

// attached is an image with an attachment that the test writes itself.
type attached struct {
	*fake.Registry
	image *metadata.Manifest
	claim []byte
}

func newAttached(t *testing.T) attached {
	registry := fake.NewRegistry()
	d := registry.AddImage(repository+":v1", fake.Image{})
	return attached{registry, must(registry.Client().GetManifest(t.Context(), repository+":v1", nil)), fmt.Appendf(nil,
		`{"critical":{"type":%q,"image":{"docker-manifest-digest":%q},"identity":{"docker-reference":"%s:v1"}},"optional":null}`, signing.Cosign, d, repository)}
}

func (a attached) layer(claim, signature []byte) ocispec.Descriptor {
	layer := a.AddBlob(repository, signing.LayerType, claim)
	layer.Annotations = map[string]string{signing.SignatureAnnotation: base64.StdEncoding.EncodeToString(signature)}
	return layer
}

func (a attached) attach(layers ...ocispec.Descriptor) {
	manifest := ocispec.Manifest{Config: a.image.Config, Layers: layers}
	manifest.SchemaVersion = 2
	a.AddManifest(repository+":"+signing.SigstoreTag(a.image.Descriptor.Digest), ocispec.MediaTypeImageManifest, must(json.Marshal(manifest)))
}

func (a attached) fetch(ctx context.Context, ref metadata.Reference) (*metadata.Manifest, error) {
	return a.Client().GetManifest(ctx, ref.String(), nil)
}

func (a attached) verify(ctx context.Context, key crypto.Signer) ([]signing.Signature, error) {
	text := pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(key.Public()))})
	return signing.VerifySigstore(ctx, a.fetch, a.image.Ref, a.image, signing.Policies{signing.KeyPolicy([]signing.PublicKey{must(signing.ParsePublicKey(text))})})
}

func sign(key crypto.Signer, claim []byte) []byte {
	if key, ok := key.(ed25519.PrivateKey); ok {
		return ed25519.Sign(key, claim)
	}
	sum := sha256.Sum256(claim)
	return must(key.Sign(rand.Reader, sum[:], crypto.SHA256))
}

func TestEachAlgorithmVerifiesOnlyWhatItSigned(t *testing.T) {
	for name, key := range map[string]crypto.Signer{
		"RSA":         must(rsa.GenerateKey(rand.Reader, 2048)),
		"ECDSA P-384": must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)),
		"Ed25519":     ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)),
	} {
		t.Run(name, func(t *testing.T) {
			g, a := NewWithT(t), newAttached(t)
			altered := a.layer(append(slices.Clone(a.claim), ' '), sign(key, a.claim))
			a.attach(altered)
			g.Expect(a.verify(t.Context(), key)).Error().To(MatchError(signing.ErrUntrusted))
			a.attach(altered, a.layer(a.claim, sign(key, a.claim)))
			g.Expect(a.verify(t.Context(), key)).To(ConsistOf(HaveField("Identity", repository+":v1")))
		})
	}
}

func TestOddAttachments(t *testing.T) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	a := newAttached(t)
	good := a.layer(a.claim, sign(key, a.claim))
	missing := a.layer([]byte("gone"), nil)
	a.Delete(repository + "@" + string(missing.Digest))
	for name, c := range map[string]struct {
		layers            []ocispec.Descriptor
		present, verified string
	}{
		"other layers are no signatures":       {a.image.Layers, "Unsigned", "Unsigned"},
		"other layers do not hide a signature": {append(slices.Clone(a.image.Layers), good), "", ""},
		"a layer without a value is untrusted": {[]ocispec.Descriptor{a.layer(a.claim, nil)}, "", "Untrusted"},
		"a missing blob fails, as on a node":   {[]ocispec.Descriptor{good, missing}, "NotFound", "NotFound"},
		"a large claim is refused":             {[]ocispec.Descriptor{a.layer(make([]byte, 65<<10), nil)}, "", "InvalidContent"},
	} {
		t.Run(name, func(t *testing.T) {
			a.attach(c.layers...)
			_, err := a.verify(t.Context(), key)
			NewWithT(t).Expect([]string{metadata.Reason(signing.FindSigstore(t.Context(), a.fetch, a.image)), metadata.Reason(err)}).To(Equal([]string{c.present, c.verified}))
		})
	}
}

func TestRepeatedLayers(t *testing.T) {
	key, former := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	a := newAttached(t)
	good := a.layer(a.claim, sign(key, a.claim))
	times := func(n int, layer func(int) ocispec.Descriptor) (layers []ocispec.Descriptor) {
		for i := range n {
			layers = append(layers, layer(i))
		}
		return layers
	}
	copied := func(int) ocispec.Descriptor { return good }
	signedAgain := func(int) ocispec.Descriptor { return a.layer(a.claim, sign(former, a.claim)) }
	otherClaim := func(i int) ocispec.Descriptor { return a.layer(fmt.Append(nil, i), nil) }
	otherType := func(int) ocispec.Descriptor { return a.AddBlob(repository, "text/plain", []byte("note")) }
	claimAsOtherType := func(int) ocispec.Descriptor { return a.AddBlob(repository, "text/plain", a.claim) }
	for name, c := range map[string]struct {
		// before are the layers before the good signature.
		before   []ocispec.Descriptor
		requests int
		refusal  string
	}{
		"copies of a signature count once":                   {times(2000, copied), 1, ""},
		"a claim that was signed many times is read once":    {times(1023, signedAgain), 1, ""},
		"copies of another type of layer count once":         {times(130, otherType), 2, ""},
		"a claim that is also another type of layer is read": {times(130, claimAsOtherType), 1, ""},
		"each different claim is read once":                  {slices.Repeat(times(127, otherClaim), 2), 128, ""},
		"too many different blobs are refused unread":        {times(128, otherClaim), 0, "limit of 128 different blobs"},
		"too many different signatures are refused unread":   {times(1024, signedAgain), 0, "limit of 1024 different signatures"},
	} {
		t.Run(name, func(t *testing.T) {
			g, want := NewWithT(t), Succeed()
			if c.refusal != "" {
				want = And(MatchError(metadata.ErrInvalidContent), MatchError(ContainSubstring(c.refusal)))
			}
			blobRequests := func() []fake.Request {
				return slices.DeleteFunc(a.TakeRequests(), func(r fake.Request) bool { return r.Kind != fake.BlobRequest })
			}
			a.attach(append(c.before, good)...)
			a.TakeRequests()
			_, err := a.verify(t.Context(), key)
			g.Expect(err).To(want)
			g.Expect(blobRequests()).To(HaveLen(c.requests))
			g.Expect(signing.FindSigstore(t.Context(), a.fetch, a.image)).To(want)
			g.Expect(blobRequests()).To(HaveLen(c.requests))
		})
	}
}

func FuzzPoliciesIn(f *testing.F) {
	f.Add(policy("p", "*.example", "release.openshift.io/feature-set: Default"), repository)
	f.Fuzz(func(t *testing.T, text, image string) {
		policies, err := signing.PoliciesIn(payload(text))
		if err != nil {
			NewWithT(t).Expect(err).To(And(MatchError(metadata.ErrInvalidContent), MatchError(Not(MatchRegexp(`[[:cntrl:]]`)))))
		}
		if ref, err := metadata.ParseReference(image); err == nil {
			NewWithT(t).Expect(names(policies)).To(ContainElements(names(policies.For(ref))))
		}
	})
}
