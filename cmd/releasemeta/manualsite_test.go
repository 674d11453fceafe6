package main

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/internal/testdrive"
	"github.com/releasemeta/releasemeta/internal/testnet"
	"github.com/releasemeta/releasemeta/release"
)

const (
	manualHost       = "mirror.lab:5000"
	manualReleases   = manualHost + "/openshift/release-images"
	manualComponents = manualHost + "/openshift/release"
	manualApp        = manualHost + "/team/app:v2"
	artRepository    = "quay.io/openshift-release-dev/ocp-v4.0-art-dev"
)

var manualComponentNames = []string{"cli", "console", "coredns", "etcd", "hyperkube", "installer"}

// manualSite is the disconnected site that the manual's commands run at.
type manualSite struct {
	// dir is the working directory, and env has the administrator logged in to the mirror and trusting its CA.
	dir string
	env []string
}

func newManualSite(t *testing.T, fault string) *manualSite {
	s, registry, signer := &manualSite{dir: t.TempDir()}, fake.NewRegistry(), fake.NewSigner("vendor")
	const tag = "4.18.3-x86_64"
	registry.AddRelease(releaseRepository+":4.18.2-x86_64", manualRelease("4.18.2", "1.31.5", "4.17.9"))
	signed := registry.AddRelease(releaseRepository+":"+tag, manualRelease("4.18.3", "1.31.6", "4.17.9", "4.18.2"))
	registry.Copy(releaseRepository, manualReleases)
	registry.Copy(artRepository, manualComponents)
	motd := map[string]string{"etc/motd": "Welcome.\n"}
	registry.AddIndex(manualApp, fake.Image{Platform: "amd64", Files: motd}, fake.Image{Platform: "arm64", Files: motd})
	signature := signer.OpenPGPSignature(releaseRepository+":"+tag, signed)

	archive := testdrive.New(registry.Client(), "{platform: {channels: [{name: stable-4.18}]}, additionalImages: [{name: "+manualApp+"}]}")
	archive.AddRelease(releaseRepository+":"+tag, signature)
	archive.AddChannel("amd64-stable-4.18", releaseRepository+":4.18.2-x86_64", releaseRepository+":"+tag)
	archive.AddImage(manualApp, "team/app:v2")
	ownLayers := map[string]digest.Digest{}
	for _, name := range manualComponentNames {
		layers := must(registry.Client().GetManifest(t.Context(), artRepository+":4.18.3-"+name, nil)).Layers
		ownLayers[name] = layers[len(layers)-1].Digest
	}
	written := &drive{site: &site{t: t}, Archive: archive, cli: testdrive.BlobPath(ownLayers["cli"])}
	must(0, os.Rename(written.write(), filepath.Join(s.dir, "drive")))

	switch fault {
	case "":
	case "the drive's second tar is cut short":
		must(0, os.Truncate(filepath.Join(s.dir, "drive", "mirror_000002.tar"), 600))
	case "the mirror lacks two images":
		for _, name := range []string{"console", "etcd"} {
			pinned, _, err := registry.Client().GetDigest(t.Context(), artRepository+":4.18.3-"+name, nil)
			registry.Delete(manualComponents + "@" + string(must(pinned, err)))
		}
	case "the mirror has a corrupt layer":
		registry.Fail(manualHost, fake.CorruptBody().When(func(r fake.Request) bool { return r.Name == string(ownLayers["etcd"]) }))
	default:
		t.Fatalf("the manual names an unknown fault, %q", fault)
	}

	server := must(registry.Listen("127.0.0.1:0", "mirror.lab"))
	t.Cleanup(func() { server.Close() })
	s.write(map[string]string{
		"pull-secret.json": string(registry.RequireLogin(manualHost)),
		"mirror-ca.pem":    string(server.CABundle),
		"release-key.asc":  string(signer.OpenPGPKey()),
		"cluster.yaml":     fmt.Sprintf("{kind: ConfigMap, metadata: {name: user-ca-bundle}, data: {ca-bundle.crt: %q}}\n---\n%s", server.CABundle, secretObject(string(registry.RequireLogin(manualHost)))),
		"images.txt":       manualApp + "\n",
		"cluster-resources/idms-oc-mirror.yaml": fmt.Sprintf("{kind: ImageDigestMirrorSet, spec: {imageDigestMirrors: [{source: %s, mirrors: [%q]}, {source: %s, mirrors: [%q]}]}}",
			releaseRepository, manualReleases, artRepository, manualComponents),
		"cluster-resources/signature-configmap.yaml": fmt.Sprintf("{kind: ConfigMap, metadata: {namespace: openshift-config-managed, labels: {release.openshift.io/verification-signatures: ''}}, binaryData: {sha256-%s-1: %s}}", signed.Encoded(), base64.StdEncoding.EncodeToString(signature)),
	})
	programs := t.TempDir()
	must(0, os.Symlink(must(os.Executable()), filepath.Join(programs, "releasemeta")))
	s.env = []string{
		"PATH=" + programs + ":" + os.Getenv("PATH"), "HTTPS_PROXY=" + airGap(t, server.Host), "GORACE=atexit_sleep_ms=0", "GOCOVERDIR=" + programs,
		"REGISTRY_AUTH_FILE=" + filepath.Join(s.dir, "pull-secret.json"), "SSL_CERT_FILE=" + filepath.Join(s.dir, "mirror-ca.pem"),
	}
	return s
}

func manualRelease(version, kubernetes string, upgradesFrom ...string) fake.Release {
	commit := func(seed string) string { return digest.FromString(seed).Encoded()[:40] }
	annotations := map[string]map[string]string{}
	for _, name := range manualComponentNames {
		annotations[name] = map[string]string{payload.CommitAnnotation: commit(name)}
	}
	annotations["hyperkube"] = map[string]string{payload.CommitAnnotation: commit(kubernetes), payload.VersionsAnnotation: "kubernetes=" + kubernetes}
	marker := func(name string, room int) string {
		return "\x00_RELEASE_" + name + "_LOCATION_\x00" + strings.Repeat("X", room) + "\x00"
	}
	installer := marker("IMAGE", 300) + marker("VERSION", 64) + marker("ARCHITECTURE", 64)
	iso := release.BootFile{Location: "https://os.example/rhcos-418.94-live.x86_64.iso", SHA256: digest.FromString("iso").Encoded()}
	return fake.Release{
		Version: version, UpgradesFrom: upgradesFrom, ComponentRepository: artRepository, Components: manualComponentNames, Annotations: annotations,
		ComponentImages: map[string]fake.Image{"installer": {Files: map[string]string{"usr/bin/openshift-install": installer}}},
		BootImages: map[string]release.BootImages{"x86_64": {Artifacts: map[string]release.BootArtifacts{
			"metal": {Release: "418.94", Formats: map[string]map[string]release.BootFile{"iso": {"disk": iso}}},
		}}},
	}
}

// airGap returns the URL of a proxy that leads the mirror's name to an address, and drops all else.
func airGap(t *testing.T, mirrorAddress string) string {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if !strings.EqualFold(req.Host, manualHost) {
			panic(http.ErrAbortHandler)
		}
		testnet.Tunnel(mirrorAddress)(w, req)
	}))
	t.Cleanup(proxy.Close)
	return proxy.URL
}

func (s *manualSite) write(files map[string]string) {
	for name, content := range files {
		path := filepath.Join(s.dir, name)
		must(0, os.MkdirAll(filepath.Dir(path), 0o700))
		must(0, os.WriteFile(path, []byte(content), 0o600))
	}
}
