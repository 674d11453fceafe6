package main

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
)

// signedSite has the release 4.18.3, and a cluster-resources directory as oc-mirror writes it. Its rules
// are for digests only, and forbid the source.
type signedSite struct {
	*site
	signer         *fake.Signer
	release        digest.Digest
	resources, key string
}

func newSignedSite(t *testing.T) *signedSite {
	s := &signedSite{site: newSite(t), signer: fake.NewSigner("vendor"), resources: t.TempDir()}
	s.key = s.file(string(s.signer.OpenPGPKey()))
	keyring := fmt.Sprintf("{kind: ConfigMap, metadata: {annotations: {release.openshift.io/verification-config-map: ''}}, data: {verifier-public-key-x: %q}}", s.signer.OpenPGPKey())
	s.release = s.AddRelease(releaseRepository+":4.18.3-multi", fake.Release{
		Version: "4.18.3", Platforms: []string{"linux/mips64", "linux/s390x"}, Files: map[string]string{"release-manifests/keys.yaml": keyring},
	})
	s.AddSignatures(releaseRepository+":4.18.3-multi", s.signer)
	s.Tag(releaseRepository+":4.18.4-multi", s.release)
	s.Copy(releaseRepository, s.mirrored)
	for name, content := range map[string]string{
		"idms-oc-mirror.yaml": fmt.Sprintf("{kind: ImageDigestMirrorSet, spec: {imageDigestMirrors: [{source: %s, mirrors: [%q], mirrorSourcePolicy: NeverContactSource}]}}", releaseRepository, s.mirrored),
		"signature-configmap.yaml": fmt.Sprintf("{kind: ConfigMap, metadata: {labels: {release.openshift.io/verification-signatures: ''}}, binaryData: {sha256-%s-1: %s}}",
			s.release.Encoded(), base64.StdEncoding.EncodeToString(s.signature())),
	} {
		NewWithT(t).Expect(os.WriteFile(filepath.Join(s.resources, name), []byte(content), 0o600)).To(Succeed())
	}
	return s
}

// addMixedIndex tags an index as the first of some versions, with a signed image of each.
func (s *signedSite) addMixedIndex(versions ...string) {
	index := ocispec.Index{MediaType: ocispec.MediaTypeImageIndex}
	index.SchemaVersion = 2
	for i, version := range versions {
		d := s.AddRelease(releaseRepository, fake.Release{Version: version, Platforms: []string{"linux/mips64", "linux/s390x"}})
		index.Manifests = append(index.Manifests, must(s.Client().GetManifest(s.t.Context(), releaseRepository+"@"+string(d), nil)).Manifests[i])
	}
	imageRef := releaseRepository + ":" + versions[0] + "-multi"
	s.AddManifest(imageRef, index.MediaType, must(json.Marshal(index)))
	s.AddSignatures(imageRef, s.signer)
	s.Copy(releaseRepository, s.mirrored)
}

func (s *signedSite) signature() []byte {
	return s.signer.OpenPGPSignature(releaseRepository+":4.18.3-multi", s.release)
}

func (s *signedSite) run(args ...string) result {
	return s.bare(append(args, "--mirrors", s.resources, "--ca-file", s.ca, "-a", s.secret)...)
}

func TestAReleaseByItsVersion(t *testing.T) {
	g, s := NewWithT(t), newSignedSite(t)
	g.Expect(succeeded(g, s.run("release", "check", "4.18.3-multi"))).To(HaveSuffix("4.18.3: 4 of 4 images present, 0 missing, 0 unknown\n"))
	g.Expect(succeeded(g, s.run("release", "check", "4.18.3", "--platform", "s390x,mips64"))).To(ContainSubstring("for linux/s390x, linux/mips64"))
	g.Expect(succeeded(g, s.run("release", "info", "4.18.3-multi", "--platform", "s390x"))).To(MatchRegexp("^Version: +4.18.3"))
	g.Expect(s.run("release", "extract", "4.18.4-multi", "--platform", "s390x", "--to", t.TempDir()).Stderr).To(ContainSubstring("and not 4.18.4"))
	g.Expect(s.run("release", "check", "4.18.4-multi")).To(And(HaveField("Status", exitNegative), HaveField("Stdout", ContainSubstring(`the version "4.18.3", and not "4.18.4"`))))
}

func TestVerifyReadsAPlatformThatWasMirrored(t *testing.T) {
	for name, platforms := range map[string][]string{"this machine's is left out": {runtime.GOARCH, "mips64"}, "the first is left out": {"mips64", "riscv64"}} {
		t.Run(name, func(t *testing.T) {
			g, s := NewWithT(t), newSignedSite(t)
			imageRef := releaseRepository + ":4.19.0-multi"
			index := s.AddRelease(imageRef, fake.Release{Version: "4.19.0", Platforms: platforms})
			s.Copy(releaseRepository, s.mirrored)
			s.Delete(s.mirrored + "@" + string(must(s.Client().GetManifest(t.Context(), imageRef, nil)).Manifests[0].Digest))

			verify := []string{"verify", "4.19.0-multi", "--key", s.key, "--signatures", s.file(string(s.signer.OpenPGPSignature(imageRef, index)))}
			g.Expect(succeeded(g, s.run(verify...))).To(And(HavePrefix("verified: "), ContainSubstring(string(index))))
			g.Expect(s.run(append(verify, "--platform", platforms[0])...)).To(HaveField("Status", exitFailed), "unless that one is asked for")
		})
	}
}

func TestAStoreIsTrustedAsARegistryIs(t *testing.T) {
	g, s := NewWithT(t), newSignedSite(t)
	store := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if !strings.HasSuffix(req.URL.Path, "/signature-1") {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = w.Write(s.signature())
	}))
	store.Config.ErrorLog = log.New(io.Discard, "", 0)
	store.StartTLS()
	defer store.Close()
	host, certsDir := store.Listener.Addr().String(), t.TempDir()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: store.Certificate().Raw})
	g.Expect(os.Mkdir(filepath.Join(certsDir, host), 0o700)).To(Succeed())
	g.Expect(os.WriteFile(filepath.Join(certsDir, host, "ca.crt"), ca, 0o600)).To(Succeed())

	verify := []string{"verify", "4.18.3-multi", "--key", s.key, "--signatures", store.URL}
	g.Expect(s.run(verify...)).To(And(HaveField("Status", exitFailed), HaveField("Stdout", ContainSubstring("trust its CA with --ca-file"))))
	for _, trust := range [][]string{{"--ca-file", s.file(string(ca))}, {"--certs-dir", certsDir}, {"--insecure-host", host}} {
		g.Expect(succeeded(g, s.run(slices.Concat(verify, trust)...))).To(HavePrefix("verified: "), trust[0])
	}

	plain := httptest.NewServer(store.Config.Handler)
	defer plain.Close()
	host = plain.Listener.Addr().String()
	verify[len(verify)-1] = "https://" + host
	g.Expect(s.run(verify...).Stdout).To(ContainSubstring("name it in --insecure-host"))
	g.Expect(succeeded(g, s.run(append(verify, "--insecure-host", host)...))).To(HavePrefix("verified: "))
}

func TestVerify(t *testing.T) {
	s := newSignedSite(t)
	store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		switch req.URL.Path {
		case "/good/sha256=" + s.release.Encoded() + "/signature-1":
			_, _ = w.Write(s.signature())
		case "/down/sha256=" + s.release.Encoded() + "/signature-1":
			w.WriteHeader(http.StatusBadGateway)
		default:
			http.NotFound(w, req)
		}
	}))
	defer store.Close()
	stranger, pem := fake.NewSigner("stranger"), s.file(string(s.signer.PEMKey()))
	s.addMixedIndex("4.19.0", "4.18.3")
	for name, test := range map[string]struct {
		args         []string
		status       int
		verdict, why string
	}{
		"a ConfigMap has its signature":        {[]string{"4.18.3-multi", "--key", s.key, "--signatures", s.resources}, 0, "verified", "by the openpgp key"},
		"a store has it":                       {[]string{"4.18.3-multi", "--key", s.key, "--signatures", store.URL + "/good"}, 0, "verified", string(s.release)},
		"the mirror has sigstore's":            {[]string{"4.18.3-multi", "--key", pem}, 0, "verified", "by the sigstore key"},
		"the store has none":                   {[]string{"4.18.3-multi", "--key", s.key, "--signatures", store.URL}, 3, "unsigned", ""},
		"no store is named":                    {[]string{"4.18.3-multi", "--key", s.key}, 3, "unsigned", "--signatures"},
		"the key is another":                   {[]string{"4.18.3-multi", "--key", s.file(string(stranger.OpenPGPKey())), "--signatures", s.resources}, 3, "untrusted", ""},
		"the release vouches for itself":       {[]string{"4.18.3-multi", "--signatures", s.resources}, 3, "untrusted", "Red Hat has published (give the key that you trust with --key)"},
		"an older release has the tag":         {[]string{"4.18.4-multi", "--key", s.key, "--signatures", s.resources}, 3, "untrusted", `the version "4.18.3", and not 4.18.4`},
		"one platform's image is an older one": {[]string{"4.19.0-multi", "--key", pem}, 3, "untrusted", `the version "4.18.3", and not 4.19.0`},
		"the store is down":                    {[]string{"4.18.3-multi", "--key", s.key, "--signatures", store.URL + "/down"}, 1, "unknown", "502"},
		"the mirror lacks the release":         {[]string{"4.18.5-multi", "--key", s.key, "--signatures", s.resources}, 1, "unknown", "404"},
		"it is no release, and has no --key":   {[]string{s.mirrored + ":4.18.3-cli", "--signatures", s.resources}, 1, "unknown", "--key"},
	} {
		g, args := NewWithT(t), append([]string{"verify"}, test.args...)
		g.Expect(s.run(args...)).To(And(
			HaveField("Status", test.status), HaveField("Stdout", And(HavePrefix(test.verdict+": "), ContainSubstring(test.why))), HaveField("Stderr", "")), name)
		got := s.run(append(args, "-o", "json")...)
		g.Expect(got.Status).To(Equal(test.status), name)
		g.Expect(keysOf(g, got.Stdout)).To(HaveKeyWithValue("status", MatchJSON(`"`+test.verdict+`"`)), name)
	}

	s.TakeRequests()
	g := NewWithT(t)
	succeeded(g, s.run("verify", releaseRepository+"@"+string(s.release), "--key", s.key, "--signatures", s.resources))
	g.Expect(s.Requests()).To(BeEmpty(), "a digest and local files need no network")
}

func TestVerifyingOtherToolsSignatures(t *testing.T) {
	g, d, signer := NewWithT(t), newDrive(t), fake.NewSigner("other")
	const name = releaseRepository + ":4.18.3-x86_64"
	pinned, key := must(metadata.Pin(t.Context(), d.Client(), name, nil)), d.file(string(signer.OpenPGPKey()))
	store := t.TempDir()
	signatures := filepath.Join(store, "openshift-release-dev", "ocp-release@sha256="+pinned.Digest.Encoded())
	must(0, os.MkdirAll(signatures, 0o700))
	must(0, os.WriteFile(filepath.Join(signatures, "signature-1"), signer.OpenPGPSignature(name, pinned.Digest), 0o600))
	verify := func(args ...string) result {
		return d.bare(append([]string{"verify", name, "--from", d.write()}, args...)...)
	}

	g.Expect(succeeded(g, verify("--key", key, "--signatures", store))).To(HavePrefix("verified"))
	g.Expect(verify("--key", key, "--signatures", d.file("\x89\x01\x33\x04\x00")).Stderr).To(ContainSubstring("it is a detached signature"))
	g.Expect(verify("--key", d.file(string(signer.PEMKey()))).Stdout).To(ContainSubstring("--new-bundle-format=false"))
}
