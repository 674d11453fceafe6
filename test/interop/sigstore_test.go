//go:build interop

package interop_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/signing"
	"github.com/releasemeta/releasemeta/signature"
)

// identityRule is one rule, as a ClusterImagePolicy and as policy.json write it.
type identityRule struct{ object, policyJSON string }

func TestSigstoreVerdictsEqualSkopeos(t *testing.T) {
	t.Parallel()
	s, origin, signer := newSigningSite(t), fake.NewRegistry(), fake.NewSigner("fake")
	repository, digests := s.host+"/app", map[string]digest.Digest{}
	image := func(label string) fake.Image { return fake.Image{Labels: map[string]string{"name": label}} }
	attachment := func(tag string) string { return "app:" + signing.SigstoreTag(digests[tag]) }
	for _, tag := range []string{"skopeo", "cosign", "fake", "vendor", "unsigned", "tampered", "borrowed", "signed-half"} {
		digests[tag] = origin.AddImage(repository+":"+tag, image(tag))
		s.push(origin, "app:"+tag)
	}
	origin.Tag(repository+":retagged", digests["skopeo"])
	arm64 := fake.Image{Platform: "arm64"}
	origin.AddIndex(repository+":index", image("index"), fake.Image{Platform: "s390x"})
	origin.AddIndex(repository+":half", image("signed-half"), arm64)
	s.push(origin, "app:retagged", "app:index", "app:half")

	must(s.try("skopeo", "generate-sigstore-key", "--output-prefix=skopeo", "--passphrase-file=passphrase"))
	skopeoSign := func(tag string, args ...string) {
		args = append([]string{"--insecure-policy", "copy", "--all", "--sign-by-sigstore-private-key=skopeo.private", "--sign-passphrase-file=passphrase"}, args...)
		must(s.try("skopeo", append(args, "docker://"+repository+":"+tag, "docker://"+repository+":"+tag)...))
	}
	skopeoSign("skopeo")
	skopeoSign("index")
	skopeoSign("vendor", "--sign-identity=vendor.invalid/app:vendor")
	skopeoSign("signed-half", "--sign-identity="+repository+":half")
	must(s.try("cosign", "generate-key-pair"))
	must(s.try("cosign", "sign", "--yes", "--key=cosign.key", "--use-signing-config=false", "--tlog-upload=false", "--new-bundle-format=false", "--annotations=a=b",
		repository+"@"+string(digests["cosign"])))

	writeFile(t, s.home, "fake.pub", signer.PEMKey())
	origin.AddSignatures(repository+":fake", signer)
	origin.AddSignatures(repository+":tampered", signer)
	var genuine, tampered ocispec.Manifest
	must(0, json.Unmarshal(must(origin.Client().GetManifest(t.Context(), s.host+"/"+attachment("fake"), nil)).Raw, &genuine))
	must(0, json.Unmarshal(must(origin.Client().GetManifest(t.Context(), s.host+"/"+attachment("tampered"), nil)).Raw, &tampered))
	for i := range tampered.Layers {
		tampered.Layers[i].Annotations = genuine.Layers[i].Annotations
	}
	origin.AddManifest(s.host+"/"+attachment("tampered"), tampered.MediaType, must(json.Marshal(tampered)))
	origin.AddManifest(s.host+"/"+attachment("borrowed"), genuine.MediaType, must(json.Marshal(genuine)))
	s.push(origin, attachment("fake"), attachment("tampered"), attachment("borrowed"))

	byDefault := identityRule{"MatchRepoDigestOrExact", `"matchRepoDigestOrExact"`}
	sameRepository := identityRule{"MatchRepository", `"matchRepository"`}
	exact := identityRule{"ExactRepository, exactRepository: {repository: vendor.invalid/app}", `"exactRepository","dockerRepository":"vendor.invalid/app"`}
	remap := identityRule{
		fmt.Sprintf("RemapIdentity, remapIdentity: {prefix: %q, signedPrefix: vendor.invalid}", s.host),
		fmt.Sprintf(`"remapIdentity","prefix":%q,"signedPrefix":"vendor.invalid"`, s.host),
	}
	for name, c := range map[string]struct {
		suffix, key string
		rule        identityRule
		reason      string
	}{
		"skopeo's verifies by tag":                  {":skopeo", "skopeo", byDefault, ""},
		"skopeo's verifies by digest":               {"@" + string(digests["skopeo"]), "skopeo", byDefault, ""},
		"another tag is untrusted":                  {":retagged", "skopeo", byDefault, "Untrusted"},
		"another tag verifies by repository":        {":retagged", "skopeo", sameRepository, ""},
		"cosign's verifies by repository":           {":cosign", "cosign", sameRepository, ""},
		"cosign's fails the default rule":           {"@" + string(digests["cosign"]), "cosign", byDefault, "Untrusted"},
		"the fake's verifies":                       {":fake", "fake", byDefault, ""},
		"a vendor's name is untrusted":              {":vendor", "skopeo", sameRepository, "Untrusted"},
		"a vendor's name verifies if exact":         {":vendor", "skopeo", exact, ""},
		"a vendor's name verifies if remapped":      {":vendor", "skopeo", remap, ""},
		"the image's name is untrusted if remapped": {":skopeo", "skopeo", remap, "Untrusted"},
		"an index verifies":                         {":index", "skopeo", byDefault, ""},
		"an index with an unsigned image does not":  {":half", "skopeo", byDefault, "Unsigned"},
		"none is unsigned":                          {":unsigned", "skopeo", sameRepository, "Unsigned"},
		"the wrong key is untrusted":                {":skopeo", "cosign", sameRepository, "Untrusted"},
		"a tampered one is untrusted":               {":tampered", "fake", sameRepository, "Untrusted"},
		"another digest's is untrusted":             {":borrowed", "fake", sameRepository, "Untrusted"},
	} {
		t.Run(name, func(t *testing.T) {
			key := base64.StdEncoding.EncodeToString(must(os.ReadFile(s.path(c.key + ".pub"))))
			keys := must(signature.ParseKeys(fmt.Appendf(nil, `{kind: ClusterImagePolicy, spec: {scopes: [%q], policy: {
				rootOfTrust: {policyType: PublicKey, publicKey: {keyData: %q}}, signedIdentity: {matchPolicy: %s}}}}`, s.host, key, c.rule.object)))
			requirement := fmt.Sprintf(`{"type":"sigstoreSigned","keyData":%q,"signedIdentity":{"type":%s}}`, key, c.rule.policyJSON)
			s.expectVerdict(t, repository+c.suffix, signature.Options{Keys: keys}, requirement, c.reason)
		})
	}
	t.Run("cosign's verifies with its bare key", func(t *testing.T) {
		requirement := `{"type":"sigstoreSigned","keyPath":"cosign.pub","signedIdentity":{"type":"matchRepository"}}`
		s.expectVerdict(t, repository+":cosign", signature.Options{Keys: must(signature.LoadKeys(s.path("cosign.pub")))}, requirement, "")
	})
	for _, private := range []string{"cosign.key", "skopeo.private"} {
		NewWithT(t).Expect(signature.LoadKeys(s.path(private))).Error().To(MatchError(ContainSubstring("private key")))
	}
}
