package signature_test

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/signature"
)

func fingerprintOf(signer *fake.Signer) string {
	return fmt.Sprintf("%X", must(openpgp.ReadArmoredKeyRing(bytes.NewReader(signer.OpenPGPKey())))[0].PrimaryKey.Fingerprint)
}

func binaryKey(signer *fake.Signer) string {
	return string(must(io.ReadAll(must(armor.Decode(bytes.NewReader(signer.OpenPGPKey()))).Body)))
}

func indent(text string) string { return "  " + strings.ReplaceAll(text, "\n", "\n  ") }

// keyFiles all trust alice, and not mallory.
var keyFiles = map[string]string{
	"an armoured key":                armored(alice),
	"the second of two blocks":       armored(bob) + armored(alice),
	"blocks with no line between":    strings.TrimSpace(armored(bob)) + armored(alice),
	"an indented key among text":     "Our key:\n" + indent(armored(alice)) + "\nRegards\n",
	"the verification ConfigMap":     verificationConfigMap(armored(bob) + armored(alice)),
	"that ConfigMap as JSON":         fmt.Sprintf(`{"kind":"ConfigMap","data":{"verifier-public-key-a":%q}}`, armored(alice)),
	"a PEM key":                      pemOf(alice),
	"an indented PEM key":            indent(pemOf(alice)),
	"both kinds in one file":         pemOf(alice) + armored(alice),
	"a policy in a List":             "kind: List\nitems:\n-\n" + indent(policy(repository, alice, "")),
	"a policy among other documents": "kind: ConfigMap\ndata: {port: 80}\n---\n" + policy(repository, alice, ""),
}

func TestKeyFilesAsTheyAreSaved(t *testing.T) {
	verifySignedBy := func(signer *fake.Signer, keys *signature.Keys) error {
		registry := fake.NewRegistry()
		d := registry.AddImage(repository+":v1", fake.Image{})
		registry.AddSignatures(repository+":v1", signer)
		_, err := signature.Verify(t.Context(), registry.Client(), repository+":v1", nil, signature.Options{Keys: keys, Stores: []signature.Store{holding(signedBy(signer, d))}})
		return err
	}
	files := map[string]string{"a binary keyring": binaryKey(bob) + binaryKey(alice)}
	for name, text := range keyFiles {
		for way, save := range savedAs {
			files[name+" "+way] = save(text)
		}
	}
	dir := writeFiles(t, files)
	for name := range files {
		t.Run(name+" is read", func(t *testing.T) {
			keys := must(signature.LoadKeys(filepath.Join(dir, name)))
			NewWithT(t).Expect(verifySignedBy(alice, keys)).To(Succeed())
			NewWithT(t).Expect(verifySignedBy(mallory, keys)).To(MatchError(signature.ErrUntrusted))
		})
	}
}

func TestBadKeyFilesNameTheCause(t *testing.T) {
	block := func(label string) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: label, Bytes: []byte("secret")}))
	}
	good := policy(repository, alice, "")
	for name, c := range map[string]struct{ text, want string }{
		"an empty file has no key":             {"", "holds no"},
		"other objects have no key":            {"kind: ConfigMap\ndata: {a: b}", "holds no"},
		"cosign's private key is refused":      {block("ENCRYPTED SIGSTORE PRIVATE KEY"), "private key"},
		"so is one after a public key":         {armored(alice) + block("PGP PRIVATE KEY BLOCK"), "private key"},
		"so is one in a ConfigMap":             {verificationConfigMap(block("PGP PRIVATE KEY BLOCK")), "private key"},
		"a certificate is unsupported":         {block("CERTIFICATE"), "unsupported"},
		"a damaged PEM key is named":           {block("PUBLIC KEY"), "damaged"},
		"a cut key is named":                   {armored(alice)[:200], "cut short"},
		"a cut key before a whole one is too":  {armored(bob)[:200] + "\n" + armored(alice), "cut short"},
		"a lost blank line is named":           {strings.Replace(armored(alice), "\n\n", "\n", 1), "blank line"},
		"a long line is refused":               {strings.Replace(armored(alice), "\n", "\nComment: "+strings.Repeat("x", 2000)+"\n", 1), "limit of 1024"},
		"a key beside objects is not dropped":  {pemOf(bob) + "---\n" + good, "a file of its own"},
		"an empty keyring is not satisfied":    {verificationConfigMap(armored(alice), ""), "verifier-public-key-1"},
		"a policy needs scopes":                {strings.Replace(good, "scopes", "scope", 1), "spec.scopes"},
		"its scopes are a list":                {strings.NewReplacer("[", "", "]", "").Replace(good), "spec.scopes has a value of the wrong type"},
		"its key is base64":                    {strings.Replace(good, "keyData: ", "keyData: .", 1), "base64"},
		"its remapping needs prefixes":         {policy(repository, alice, "matchPolicy: RemapIdentity"), "prefix"},
		"its exact repository needs a name":    {policy(repository, alice, "matchPolicy: ExactRepository"), "not a repository"},
		"sigstore's own policy is unsupported": {"apiVersion: policy.sigstore.dev/v1beta1\nkind: ClusterImagePolicy", "policy controller"},
		"too many keys are refused":            {strings.Repeat(pemOf(alice), 257), "limit of 256"},
		"a large file is refused":              {pemOf(alice) + strings.Repeat(" ", 4<<20), "limit of 4 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			NewWithT(t).Expect(signature.ParseKeys(alice.PEMKey(), []byte(c.text))).Error().To(MatchError(And(
				HavePrefix("key file 2: "), ContainSubstring(c.want), Not(ContainSubstring("c2VjcmV0")))))
		})
	}
}

func TestAReleasesOwnKeysCountOnlyIfPinned(t *testing.T) {
	payload := func(configMaps ...string) fstest.MapFS {
		manifests := fstest.MapFS{"0000_00_template.yaml": {Data: []byte("not: YAML: {{")}}
		for i, text := range configMaps {
			manifests[fmt.Sprintf("0000_90_keys_%d.yaml", i)] = &fstest.MapFile{Data: []byte(text)}
		}
		return manifests
	}
	genuine, foreign := verificationConfigMap(armored(alice)), verificationConfigMap(armored(mallory))
	noneLeft := failWith("Untrusted", "fingerprint")
	for name, c := range map[string]struct {
		manifests fstest.MapFS
		want      types.GomegaMatcher
	}{
		"the pinned key is kept":           {payload(genuine), Succeed()},
		"a foreign key is dropped":         {payload(verificationConfigMap(armored(mallory) + armored(alice))), Succeed()},
		"a foreign keyring is dropped":     {payload(verificationConfigMap(armored(mallory), armored(alice))), Succeed()},
		"only the first ConfigMap is read": {payload(foreign, genuine), noneLeft},
		"foreign keys alone fail":          {payload(foreign), noneLeft},
		"an emptied keyring fails":         {payload(verificationConfigMap("")), noneLeft},
		"no keyring fails":                 {payload(verificationConfigMap()), noneLeft},
		"the annotation is needed":         {payload(strings.Replace(genuine, "  release.", "  # release.", 1)), failWith("Untrusted", "no verification ConfigMap")},
		"a damaged keyring fails":          {payload(verificationConfigMap(armored(alice)[:200])), failWith("InvalidContent", "cut short")},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			keys, err := signature.PinnedKeys(c.manifests, []string{fingerprintOf(alice)})
			if g.Expect(err).To(c.want); err == nil {
				g.Expect(verifyRelease(t, keys, holding(signedBy(alice, release)))).To(Succeed())
				g.Expect(verifyRelease(t, keys, holding(signedBy(mallory, release)))).To(MatchError(signature.ErrUntrusted))
			}
		})
	}
	NewWithT(t).Expect(signature.ReleaseKeys(payload(genuine))).Error().To(noneLeft)
}

func FuzzParseKeys(f *testing.F) {
	for _, text := range keyFiles {
		f.Add([]byte(text))
	}
	f.Add([]byte(binaryKey(alice)))
	f.Fuzz(func(t *testing.T, file []byte) {
		keys, err := signature.ParseKeys(file)
		if err == nil {
			err = verifyRelease(t, keys, holding(signedBy(mallory, release)))
		}
		NewWithT(t).Expect(err).To(MatchError(Not(MatchRegexp(`[[:cntrl:]]`))))
	})
}
