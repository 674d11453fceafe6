package signature_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	"github.com/opencontainers/go-digest"
	"golang.org/x/text/encoding/unicode"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/signature"
)

const repository = "source.example/ocp/release"

var (
	alice, bob, mallory = fake.NewSigner("alice"), fake.NewSigner("bob"), fake.NewSigner("mallory")
	release, another    = digest.FromString("release"), digest.FromString("another")
	pinnedRelease       = repository + "@" + string(release)
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func keysOf(files ...string) *signature.Keys {
	contents := make([][]byte, len(files))
	for i, file := range files {
		contents[i] = []byte(file)
	}
	return must(signature.ParseKeys(contents...))
}

func armored(signer *fake.Signer) string { return string(signer.OpenPGPKey()) }

func pemOf(signer *fake.Signer) string { return string(signer.PEMKey()) }

func signedBy(signer *fake.Signer, d digest.Digest) []byte {
	return signer.OpenPGPSignature(repository+":4.18.3-x86_64", d)
}

// verificationConfigMap repeats a key, as the published one does.
func verificationConfigMap(keyrings ...string) string {
	text := "apiVersion: v1\ndata:\n  store-official: https://store.example/signatures\n"
	for i, keyring := range keyrings {
		text += fmt.Sprintf("  verifier-public-key-%d: |\n    %s\n", i, strings.ReplaceAll(keyring, "\n", "\n    "))
	}
	return text + "kind: ConfigMap\nmetadata:\n  annotations:\n    release.openshift.io/verification-config-map: \"\"\n  name: release-verification\n  namespace: n\n  namespace: n\n"
}

func signatureConfigMap(d digest.Digest, signed []byte) string {
	return fmt.Sprintf(`{"kind":"ConfigMap","apiVersion":"v1","binaryData":{"sha256-%s-1":%q}}`, d.Encoded(), base64.StdEncoding.EncodeToString(signed))
}

func policy(scope string, signer *fake.Signer, signedIdentity string) string {
	return fmt.Sprintf(`apiVersion: config.openshift.io/v1
kind: ClusterImagePolicy
metadata: {name: site}
spec:
  scopes: [%q]
  policy:
    rootOfTrust: {policyType: PublicKey, publicKey: {keyData: %s}}
    signedIdentity: {%s}
`, scope, base64.StdEncoding.EncodeToString(signer.PEMKey()), signedIdentity)
}

// savedAs has the ways in which editors and shells save a text file.
var savedAs = map[string]func(string) string{
	"as it is":             func(text string) string { return text },
	"with a BOM":           func(text string) string { return "\ufeff" + text },
	"with CRLF":            func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
	"with CR":              func(text string) string { return strings.ReplaceAll(text, "\n", "\r") },
	"with no last newline": strings.TrimSpace,
	"as UTF-16": func(text string) string {
		return must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text))
	},
}

// stub is a store that has the same answer for every digest.
type stub struct {
	signatures [][]byte
	err        error
}

func (s stub) Signatures(context.Context, digest.Digest) ([][]byte, error) {
	return s.signatures, s.err
}

func holding(signatures ...[]byte) signature.Store { return stub{signatures: signatures} }

// verifyRelease has no provider, so it would fail if it used one.
func verifyRelease(t *testing.T, keys *signature.Keys, stores ...signature.Store) error {
	_, err := signature.Verify(t.Context(), nil, pinnedRelease, nil, signature.Options{Keys: keys, Stores: stores})
	return err
}

func failWith(reason, text string) types.GomegaMatcher {
	return And(WithTransform(metadata.Reason, Equal(reason)), MatchError(ContainSubstring(text)))
}

func writeFiles(t *testing.T, files map[string]string) (dir string) {
	dir = t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		must(0, os.MkdirAll(filepath.Dir(path), 0o700))
		must(0, os.WriteFile(path, []byte(content), 0o600))
	}
	return dir
}
