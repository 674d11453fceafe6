//go:build interop

package interop_test

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/disk"
	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/release"
)

// oneBlobAtATime keeps oc from writing a blob that two repositories share to the same temporary file twice at once.
const oneBlobAtATime = "--max-per-registry=1"

// diskWriters runs the programs that copy from one real registry to disk.
type diskWriters struct {
	*workstation
	t        *testing.T
	registry *realRegistry
}

func newDiskWriters(t *testing.T) diskWriters {
	proxy := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(proxy.Close)
	registry, home := startRegistry(t, "127.0.0.1"), t.TempDir()
	writeFile(t, home, "secret.json", secretFor(registry.host, password))
	env := []string{"HOME=" + home, "HTTPS_PROXY=" + proxy.URL, "HTTP_PROXY=" + proxy.URL, "SSL_CERT_FILE=" + writeFile(t, home, "ca.pem", registry.ca)}
	return diskWriters{&workstation{home: home, env: env}, t, registry}
}

func (w diskWriters) mustRun(name string, args ...string) {
	output, status := w.run(w.t, program(w.t, name), args...)
	NewWithT(w.t).Expect(status).To(BeZero(), "%v: %s", args, output)
}

func (w diskWriters) skopeoCopy(from, to string, flags ...string) {
	w.mustRun("skopeo", slices.Concat([]string{"--insecure-policy", "copy", "--all", "--authfile=secret.json"}, flags, []string{"docker://" + w.registry.host + "/" + from, to})...)
}

func (w diskWriters) storageRoot() string { return w.registry.storage("../../..") }

func filesBelow(dir string) (names []string) {
	must(0, fs.WalkDir(os.DirFS(dir), ".", func(name string, e fs.DirEntry, err error) error {
		if err == nil && e.Type().IsRegular() {
			names = append(names, name)
		}
		return err
	}))
	return names
}

// packArchive packs storage as oc-mirror does: the links, the blobs that are not in the history,
// working-dir and the configuration. Each blob gets a tar of its own, whose path is returned.
func packArchive(t *testing.T, storage string, history ...digest.Digest) (dir string, tarOf map[digest.Digest]string) {
	dir, tarOf = t.TempDir(), map[digest.Digest]string{}
	var packed bytes.Buffer
	w, count := tar.NewWriter(&packed), 0
	add := func(name string, content []byte) {
		must(0, w.WriteHeader(&tar.Header{Name: name, Size: int64(len(content)), Mode: 0o644}))
		must(w.Write(content))
	}
	endTar := func() string {
		must(0, w.Close())
		count++
		path := writeFile(t, dir, fmt.Sprintf("mirror_%06d.tar", count), packed.Bytes())
		packed.Reset()
		w = tar.NewWriter(&packed)
		return path
	}
	for _, name := range slices.Backward(filesBelow(storage)) {
		d := digest.NewDigestFromEncoded(digest.SHA256, filepath.Base(filepath.Dir(name)))
		isBlob := strings.HasPrefix(name, "docker/registry/v2/blobs/")
		if isBlob && count == 0 {
			endTar()
		}
		if !isBlob || !slices.Contains(history, d) {
			add(name, must(os.ReadFile(filepath.Join(storage, name))))
			if isBlob {
				tarOf[d] = endTar()
			}
		}
	}
	for _, d := range history {
		add("working-dir/.history/.history-2026-01-01T00:00:00Z", []byte(d+"\n"))
	}
	add("isc_2026-01-02T00:00:00Z", []byte("kind: ImageSetConfiguration\n"))
	endTar()
	return dir, tarOf
}

func openDisk(t *testing.T, paths ...string) *disk.Provider {
	p, err := disk.Open(paths...)
	NewWithT(t).Expect(err).To(Succeed())
	t.Cleanup(func() { must(0, p.Close()) })
	return p
}

func TestTheProvidersTableOnDisk(t *testing.T) {
	t.Parallel()
	w, origin := newDiskWriters(t), fake.NewRegistry()
	want := addContents(origin, w.registry.host)
	origin.Copy(w.registry.host+"/mirror/release", w.registry.host+"/ocp/release")
	layout, toDir := filepath.Join(w.home, "layout"), filepath.Join(w.home, "to-dir")
	var archives []string
	for tag, flags := range map[string][]string{"oci": {"--preserve-digests"}, "docker": nil, "single": {"--preserve-digests"}} {
		name := "ocp/release:" + tag
		w.registry.push(origin, name)
		archives = append(archives, filepath.Join(w.home, tag+".tar"))
		w.skopeoCopy(name, "oci:layout:"+source+":"+tag, append(flags, "--digestfile="+tag+".digest")...)
		w.skopeoCopy(name, "oci-archive:"+tag+".tar:"+source+":"+tag, flags...)
		w.mustRun("oc", "image", "mirror", oneBlobAtATime, "-a", "secret.json", "--keep-manifest-list", "--dir", toDir, w.registry.host+"/"+name, "file://"+name)
	}
	split, _ := packArchive(t, w.storageRoot())
	// skopeo cannot put Docker's list in a layout without converting it.
	converted := want
	converted.list = digest.Digest(must(os.ReadFile(filepath.Join(w.home, "docker.digest"))))
	for name, written := range map[string]struct {
		paths []string
		want  contents
	}{
		"docker-registry's storage": {[]string{w.storageRoot()}, want},
		"a split archive":           {[]string{split}, want},
		"oc's directory":            {[]string{toDir}, want},
		"skopeo's oci":              {[]string{layout}, converted},
		"skopeo's oci-archive":      {archives, converted},
	} {
		t.Run(name, func(t *testing.T) {
			NewWithT(t).Expect(openDisk(t, written.paths...).Warnings()).To(BeEmpty())
			testAnyProvider(t, source, written.want, nil, func(t *testing.T) metadata.ImageMetadataProvider { return openDisk(t, written.paths...) })
		})
	}
}

// whileChanged changes the files that hold some content, or removes them if change is nil, until the test ends.
func whileChanged(t *testing.T, path string, content []byte, change func([]byte) []byte) {
	paths, changed := []string{path}, 0
	if must(os.Stat(path)).IsDir() {
		paths = nil
		for _, name := range filesBelow(path) {
			paths = append(paths, filepath.Join(path, name))
		}
	}
	for _, path := range paths {
		before := must(os.ReadFile(path))
		start := bytes.Index(before, content)
		if start < 0 {
			continue
		}
		changed++
		t.Cleanup(func() { must(0, os.WriteFile(path, before, 0o600)) })
		must(0, os.Remove(path)) // It may be a hard link to another of them.
		if change != nil {
			after := slices.Concat(before[:start], change(slices.Clone(content)))
			if len(after) == start+len(content) { // A file that is cut loses the rest too.
				after = append(after, before[len(after):]...)
			}
			must(0, os.WriteFile(path, after, 0o600))
		}
	}
	NewWithT(t).Expect(changed).NotTo(BeZero())
}

func TestTheCheckFindsDamageInWhatRealProgramsWrote(t *testing.T) {
	t.Parallel()
	const tag, releaseRef = "4.18.3-x86_64", "quay.io/openshift-release-dev/ocp-release:4.18.3-x86_64"
	w, origin := newDiskWriters(t), fake.NewRegistry()
	host, top := w.registry.host+"/", "openshift/release-images:"+tag
	// oc fetches the release's signature from the store that the payload names, and saves it.
	store, signer := t.TempDir(), fake.NewSigner("vendor")
	server := httptest.NewServer(http.FileServer(http.Dir(store)))
	defer server.Close()
	verification := fmt.Sprintf(`{"apiVersion": "v1", "kind": "ConfigMap", "data": {"verifier-public-key-vendor": %q, "store-vendor": %q},
		"metadata": {"name": "release-verification", "annotations": {"release.openshift.io/verification-config-map": ""}}}`, signer.OpenPGPKey(), server.URL)
	releaseDigest := origin.AddRelease(host+top, fake.Release{
		Version: "4.18.3", Components: []string{"cli", "hyperkube"}, ComponentRepository: host + "openshift/release",
		Files: map[string]string{"release-manifests/0000_90_keys.json": verification},
	})
	signed := signer.OpenPGPSignature(releaseRef, releaseDigest)
	writeFile(t, store, "sha256="+releaseDigest.Encoded()+"/signature-1", signed)
	names := []string{top, "openshift/release:4.18.3-cli", "openshift/release:4.18.3-hyperkube"}
	w.registry.push(origin, names...)

	inHome := func(name string) string { return filepath.Join(w.home, name) }
	w.mustRun("oc", "adm", "release", "mirror", oneBlobAtATime, "-a", "secret.json", "--from", host+top, "--to-dir", inHome("to-dir"))
	must(0, os.Mkdir(inHome("oci-archives"), 0o700))
	for _, name := range names {
		_, tag, _ := strings.Cut(name, ":")
		w.skopeoCopy(name, "oci:layout:"+tag, "--preserve-digests")
		w.skopeoCopy(name, "oci-archive:oci-archives/"+tag+".tar:"+tag, "--preserve-digests")
		w.skopeoCopy(name, "oci:converted:"+tag)
	}
	w.mustRun("tar", "-cf", "to-dir.tar", "to-dir")
	split, tarOf := packArchive(t, w.storageRoot())

	cli := must(origin.Client().GetMetadata(t.Context(), host+names[1], nil))
	layer := cli.Manifest.Layers[1].Digest
	check := func(t *testing.T, paths ...string) *release.Report {
		return must(release.Check(t.Context(), openDisk(t, paths...), nil, releaseRef, nil, release.CheckOptions{Deep: true}))
	}
	onlyCLIIs := func(status release.Status, problem OmegaMatcher) OmegaMatcher {
		return HaveField("Components", HaveExactElements(And(HaveField("Status", status), HaveField("Problems", ContainElement(problem))), HaveField("Status", release.Present)))
	}
	saying := func(text string) OmegaMatcher { return HaveField("Err", MatchError(ContainSubstring(text))) }
	halve := func(data []byte) []byte { return data[:len(data)/2] }

	for format, written := range map[string]struct {
		path  string
		isTar bool
	}{
		"storage": {w.storageRoot(), false}, "to-dir": {inHome("to-dir"), false}, "oci": {inHome("layout"), false},
		"oci-archive": {inHome("oci-archives"), true}, "split archive": {split, true},
	} {
		t.Run(format+" is whole", func(t *testing.T) {
			NewWithT(t).Expect(check(t, written.path)).To(And(HaveField("Status()", release.Present), HaveField("Components", HaveLen(2))))
			NewWithT(t).Expect(openDisk(t, written.path).Tags(t.Context(), "quay.io/openshift-release-dev/ocp-release", nil)).To(ContainElement(tag))
		})
		for part, content := range map[string][]byte{"manifest": cli.Manifest.Raw, "config": cli.RawConfig, "layer": must(os.ReadFile(w.registry.blobFile(layer)))} {
			corrupt, cut := HaveField("Corrupt()", true), HaveField("Corrupt()", true)
			if written.isTar {
				cut = saying("is cut short")
			}
			for damage, test := range map[string]struct {
				change func([]byte) []byte
				want   OmegaMatcher
			}{"absent": {nil, HaveField("Corrupt()", false)}, "changed": {flipDigit, corrupt}, "cut": {halve, cut}} {
				t.Run(fmt.Sprintf("in %s a %s is %s", format, part, damage), func(t *testing.T) {
					whileChanged(t, written.path, content, test.change)
					NewWithT(t).Expect(check(t, written.path)).To(onlyCLIIs(release.Missing, test.want))
				})
			}
		}
	}

	t.Run("GNU tar's copy of oc's directory is whole", func(t *testing.T) {
		NewWithT(t).Expect(check(t, inHome("to-dir.tar")).Status()).To(Equal(release.Present))
	})
	t.Run("the signature that oc saved is found", func(t *testing.T) {
		for _, name := range []string{"to-dir", "to-dir.tar"} {
			NewWithT(t).Expect(openDisk(t, inHome(name)).Signatures(t.Context(), releaseDigest)).To(Equal([][]byte{signed}))
		}
	})
	t.Run("skopeo's conversion loses the components' digests", func(t *testing.T) {
		NewWithT(t).Expect(check(t, inHome("converted")).Components).To(HaveEach(HaveField("Status", release.Missing)))
	})
	t.Run("an absent tar is named", func(t *testing.T) {
		whileChanged(t, tarOf[layer], nil, nil)
		NewWithT(t).Expect(check(t, split)).To(onlyCLIIs(release.Missing, saying("lacks "+filepath.Base(tarOf[layer]))))
	})
	t.Run("an incremental archive needs the earlier one", func(t *testing.T) {
		incremental, _ := packArchive(t, w.storageRoot(), layer)
		NewWithT(t).Expect(check(t, incremental)).To(onlyCLIIs(release.Unknown, saying("add the earlier archive")))
		NewWithT(t).Expect(check(t, incremental, split).Status()).To(Equal(release.Present))
	})
	t.Run("what the registry does not link is missing", func(t *testing.T) {
		w.registry.unlink("openshift/release", layer)
		NewWithT(t).Expect(check(t, w.storageRoot())).To(onlyCLIIs(release.Missing, HaveField("Location.Digest", layer)))
	})
}
