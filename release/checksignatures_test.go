package release_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/signing"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/release"
)

var vendor = fake.NewSigner("vendor")

func imagePolicy(scope string) string {
	return fmt.Sprintf(`apiVersion: config.openshift.io/v1
kind: ClusterImagePolicy
metadata:
  name: openshift
  annotations: {}
spec:
  scopes: [%s]
  policy:
    rootOfTrust: {policyType: PublicKey, publicKey: {keyData: %s}}
`, scope, base64.StdEncoding.EncodeToString(vendor.PEMKey()))
}

// signedSite is a release with a policy, and the components a and b, on a mirror for digests only.
type signedSite struct {
	*fake.Registry
	rules    *mirror.Set
	imageRef string
}

func newSignedSite(policy string, signers map[string]*fake.Signer) *signedSite {
	s := &signedSite{Registry: fake.NewRegistry()}
	s.rules = must(mirror.New(mirror.Rule{Source: source, Mirrors: []mirror.Mirror{{Location: m1, Mode: mirror.DigestsOnly}}}))
	s.imageRef = source + "@" + string(s.AddRelease(tagged, fake.Release{
		Version: "4.21.0", Platforms: bothArchitectures, Components: []string{"a", "b"}, Files: map[string]string{"release-manifests/any-name.yaml": policy},
	}))
	s.AddSignatures(s.imageRef, vendor)
	for name, signer := range signers {
		s.AddSignatures(source+":4.21.0-"+name, signer)
	}
	s.Copy(source, m1)
	return s
}

func (s *signedSite) check(t *testing.T, require bool) (*release.Report, error) {
	return release.Check(t.Context(), s.Client(), s.rules, s.imageRef, nil, release.CheckOptions{RequireSignatures: require})
}

func TestCheckingSignatures(t *testing.T) {
	const unsigned = "missing, linux/amd64 signature at m1.example, linux/arm64 signature at m1.example"
	allSigned := map[string]*fake.Signer{"a": vendor, "b": vendor}

	inBubble(t, "a mirror that has them all passes, with no warning, under any of the release's names", func(t *testing.T, g *WithT) {
		s := newSignedSite(imagePolicy(source), allSigned)
		s.rules = s.rules.WithTags()
		for _, s.imageRef = range []string{s.imageRef, tagged, m1 + ":v1"} {
			for _, require := range []bool{false, true} {
				g.Expect(s.check(t, require)).To(And(HaveField("Status()", release.Present), HaveField("Warnings", BeEmpty())))
			}
		}
		g.Expect(s.Requests()).To(HaveEach(HaveField("Host", "m1.example")))
	})

	inBubble(t, "one that is absent is a warning, or missing if they are required", func(t *testing.T, g *WithT) {
		s := newSignedSite(imagePolicy(source), map[string]*fake.Signer{"a": vendor})
		s.AddSignatures(source+":4.21.0-b", vendor) // The source's do not count.
		g.Expect(s.check(t, false)).To(And(HaveField("Status()", release.Present), HaveField("Warnings", HaveExactElements(HaveSuffix("nodes will refuse to pull (1 image: b)")))))
		report := must(s.check(t, true))
		g.Expect(findings(report)).To(Equal(map[string]string{"": "present", "a": "present", "b": unsigned}))
		g.Expect(metadata.Reason(report.Components[1].Problems[0].Err)).To(Equal("Unsigned"))
	})

	inBubble(t, "one by another key is missing if they are required", func(t *testing.T, g *WithT) {
		s := newSignedSite(imagePolicy(source), map[string]*fake.Signer{"a": vendor, "b": fake.NewSigner("stranger")})
		g.Expect(findings(must(s.check(t, true)))).To(HaveKeyWithValue("b", unsigned))
	})

	inBubble(t, "a release that is named at the mirror needs its signature too", func(t *testing.T, g *WithT) {
		s := newSignedSite(imagePolicy("source.example"), allSigned)
		s.imageRef = m1 + ":v1"
		s.Delete(m1 + ":" + signing.SigstoreTag(must(s.Client().GetManifest(t.Context(), s.imageRef, nil, onARM())).Descriptor.Digest))
		g.Expect(findings(must(s.check(t, true)))).To(HaveKeyWithValue("", "missing, linux/arm64 signature at m1.example"))
	})

	for name, change := range map[string]func(*signedSite, *ocispec.Manifest){
		"has Docker's media type": func(_ *signedSite, m *ocispec.Manifest) { m.MediaType = oci.DockerManifest },
		"has lost its blob":       func(s *signedSite, m *ocispec.Manifest) { s.Delete(m1 + "@" + string(m.Layers[0].Digest)) },
		"lacks a layer of another type": func(_ *signedSite, m *ocispec.Manifest) {
			m.Layers = append(m.Layers, ocispec.Descriptor{MediaType: "text/plain", Digest: digest.FromString("absent"), Size: 6})
		},
	} {
		inBubble(t, "a node refuses one that "+name, func(t *testing.T, g *WithT) {
			s := newSignedSite(imagePolicy(source), allSigned)
			at := m1 + ":" + signing.SigstoreTag(must(s.Client().GetManifest(t.Context(), m1+":4.21.0-b", nil, onARM())).Descriptor.Digest)
			var attachment ocispec.Manifest
			must(0, json.Unmarshal(must(s.Client().GetManifest(t.Context(), at, nil)).Raw, &attachment))
			change(s, &attachment)
			s.AddManifest(at, attachment.MediaType, must(json.Marshal(attachment)))
			g.Expect(s.check(t, false)).To(HaveField("Warnings", HaveExactElements(HavePrefix("the mirror lacks"))))
			g.Expect(findings(must(s.check(t, true)))).To(HaveKeyWithValue("b", "missing, linux/arm64 signature at m1.example"))
		})
	}

	inBubble(t, "a mirror that fails to say is a warning, or unknown", func(t *testing.T, g *WithT) {
		s := newSignedSite(imagePolicy(source), allSigned)
		s.Fail(m1, fake.Status(503).When(func(r fake.Request) bool { return strings.HasSuffix(r.Name, ".sig") }))
		g.Expect(s.check(t, false)).To(HaveField("Warnings", HaveExactElements(ContainSubstring("could not be asked (Unavailable)"))))
		g.Expect(s.check(t, true)).To(HaveField("Status()", release.Unknown))
	})

	inBubble(t, "images outside the policy's scopes need none, and a warning says so", func(t *testing.T, g *WithT) {
		s := newSignedSite("", nil)
		s.imageRef = source + "@" + string(s.AddRelease(source, fake.Release{
			Version: "4.21.0", ComponentRepository: source + "/parts", Files: map[string]string{"release-manifests/p.yaml": imagePolicy(source + "/parts")},
			Components: []string{"a"},
		}))
		s.AddSignatures(source+"/parts:4.21.0-a", vendor)
		s.Copy(source, m1)
		s.Copy(source+"/parts", m1+"/parts")
		g.Expect(s.check(t, true)).To(And(HaveField("Status()", release.Present), HaveField("Warnings", HaveExactElements(ContainSubstring("does not cover 1 image")))))
	})

	for why, policy := range map[string]string{
		"has no ClusterImagePolicy":    "kind: ConfigMap",
		"is a preview":                 strings.Replace(imagePolicy(source), "{}", "{release.openshift.io/feature-set: TechPreviewNoUpgrade}", 1),
		"none of these images":         imagePolicy("other.example"),
		"unsupported":                  strings.Replace(imagePolicy(source), "policyType: PublicKey", "policyType: FulcioCAWithRekor", 1),
		"is missing, or is not base64": strings.Replace(imagePolicy(source), "keyData: ", "keyData: _", 1),
	} {
		inBubble(t, "requiring them is an error that says: "+why, func(t *testing.T, g *WithT) {
			s := newSignedSite(policy, allSigned)
			g.Expect(errorOf(s.check(t, true))).To(MatchError(ContainSubstring(why)))
			g.Expect(s.check(t, false)).To(HaveField("Status()", release.Present))
		})
	}
}
