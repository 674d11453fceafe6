package main

import (
	"archive/tar"
	"bytes"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
)

// drive is the files of an oc-mirror archive of the release 4.18.3, before they are put in tars.
type drive struct {
	*site
	files map[string]string
	// cli is the layer that only that component has, and key is the signer's.
	cli digest.Digest
	key string
}

func blobPath(d digest.Digest) string {
	return "docker/registry/v2/blobs/sha256/" + d.Encoded()[:2] + "/" + d.Encoded() + "/data"
}

func newDrive(t *testing.T) *drive {
	const tag, components = "4.18.3-x86_64", "quay.io/openshift-release-dev/ocp-v4.0-art-dev"
	d, signer := &drive{site: &site{Registry: fake.NewRegistry(), t: t}, files: map[string]string{"isc_2025-01-01T00:00:00Z": ""}}, fake.NewSigner("vendor")
	release := d.AddRelease(releaseRepository+":"+tag, fake.Release{Version: "4.18.3", ComponentRepository: components, Components: []string{"cli", "etcd"}})
	d.add(releaseRepository+":"+tag, "openshift/release-images", tag)
	d.add(components+":4.18.3-etcd", "openshift/release", tag+"-etcd")
	d.cli = d.add(components+":4.18.3-cli", "openshift/release", tag+"-cli").Layers[1].Digest
	d.files["working-dir/signatures/"+tag+"-sha256-"+release.Encoded()] = string(signer.OpenPGPSignature(releaseRepository+":"+tag, release))
	d.key = d.file(string(signer.OpenPGPKey()))
	return d
}

// add stores an image of the registry under a repository and a tag.
func (d *drive) add(imageRef, repository, tag string) *metadata.Manifest {
	m, links := must(d.Client().GetManifest(d.t.Context(), imageRef, nil)), "docker/registry/v2/repositories/"+repository
	top := m.Descriptor.Digest
	d.files[blobPath(top)], d.files[links+"/_manifests/tags/"+tag+"/current/link"] = string(m.Raw), string(top)
	d.files[links+"/_manifests/revisions/sha256/"+top.Encoded()+"/link"] = string(top)
	for _, blob := range append(m.Layers, m.Config) {
		d.files[blobPath(blob.Digest)] = string(must(io.ReadAll(must(m.Blobs.Open(d.t.Context(), blob)))))
		d.files[links+"/_layers/sha256/"+blob.Digest.Encoded()+"/link"] = string(blob.Digest)
	}
	return m
}

// write returns a directory with the archive. The cli's layer is alone in the second of its three tars.
func (d *drive) write() string {
	dir := d.t.TempDir()
	for number, holds := range map[string]func(string) bool{
		"1": func(name string) bool { return strings.HasPrefix(name, "docker/") && name != blobPath(d.cli) },
		"2": func(name string) bool { return name == blobPath(d.cli) },
		"3": func(name string) bool { return !strings.HasPrefix(name, "docker/") },
	} {
		var archive bytes.Buffer
		w, names := tar.NewWriter(&archive), slices.Sorted(maps.Keys(d.files))
		for _, name := range slices.Backward(names) {
			if holds(name) {
				must(0, w.WriteHeader(&tar.Header{Name: name, Size: int64(len(d.files[name]))}))
				must(io.WriteString(w, d.files[name]))
			}
		}
		must(0, w.Close())
		must(0, os.WriteFile(filepath.Join(dir, "mirror_00000"+number+".tar"), archive.Bytes(), 0o600))
	}
	return dir
}

func TestEveryCommandReadsFromDisk(t *testing.T) {
	g, d := NewWithT(t), newDrive(t)
	dir := d.write()
	for command, want := range map[string]string{
		"release check 4.18.3-x86_64 --deep":                      "^Release .*\n4.18.3: 3 of 3 images present",
		"release check openshift/release-images:4.18.3-x86_64":    "^Release .*\n4.18.3: 3 of 3 images present",
		"check m.invalid/openshift/release:4.18.3-x86_64-cli":     "1 of 1 images present",
		"verify 4.18.3-x86_64 --key " + d.key:                     "^verified",
		"release list":                                            "\n4.18.3 +4.18.3-x86_64 +amd64",
		"release info 4.18.3-x86_64":                              "etcd +sha256",
		"tags m.invalid/openshift/release":                        "^4.18.3-x86_64-cli\n4.18.3-x86_64-etcd\n$",
		"extract openshift/release:4.18.3-x86_64-cli usr/bin/cli": "^cli 4.18.3\n$",
	} {
		g.Expect(succeeded(g, d.bare(append(strings.Fields(command), "--from", dir)...))).To(MatchRegexp(want), command)
	}

	for command, want := range map[string]string{
		"release check 4.18.3 --mirrors " + dir:               "cannot be combined with --mirrors",
		"digest a/b --mirror-tags":                            "cannot be combined with --mirrors",
		"digest a/b --registry-overrides a.invalid=b.invalid": "cannot be combined with --mirrors",
		"release check 4.18.3 --repair-list list":             "--repair-list is for a mirror",
		"verify 4.18.3 --signatures https://store.invalid":    "nothing uses the network",
		"mirrors a/b": "reads no image",
		"release check 4.18.3 --from " + d.file("\x1f\x8b\x08\x00"): "compressed with gzip",
	} {
		g.Expect(d.bare(append(strings.Fields(command), "--from", dir)...)).To(And(HaveField("Status", exitUsage), HaveField("Stderr", ContainSubstring(want))), command)
	}
}

func TestCheckingADamagedDrive(t *testing.T) {
	second := func(dir string) string { return filepath.Join(dir, "mirror_000002.tar") }
	for name, test := range map[string]struct {
		damage func(*drive) (dir string)
		status int
		want   string
	}{
		"a layer is corrupt": {func(d *drive) string {
			d.files[blobPath(d.cli)] = "x" + d.files[blobPath(d.cli)][1:]
			return d.write()
		}, exitNegative, `^missing: cli .*\n  layer at .*: corrupt: .*mirror_000002.tar.*\nCopy the files`},
		"a tar is absent": {func(d *drive) string {
			dir := d.write()
			must(0, os.Remove(second(dir)))
			return dir
		}, exitNegative, `(?s)^missing: cli .*\nwarning: .* lacks mirror_000002.tar`},
		"a tar is cut short": {func(d *drive) string {
			dir := d.write()
			must(0, os.Truncate(second(dir), 700))
			return dir
		}, exitNegative, `(?s)^missing: cli .*\nwarning: .*mirror_000002.tar is cut short`},
		"a layer was sent earlier": {func(d *drive) string {
			delete(d.files, blobPath(d.cli))
			d.files["working-dir/.history/.history-2024-01-01T00:00:00Z"] = string(d.cli) + "\n"
			return d.write()
		}, exitFailed, `^unknown: cli .*\n  layer at .*earlier archive`},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDrive(t)
			got := d.bare("release", "check", "4.18.3-x86_64", "--deep", "--from", test.damage(d))
			t.Log(got.Stdout)
			NewWithT(t).Expect(got).To(And(HaveField("Status", test.status), HaveField("Stdout", MatchRegexp(test.want)), HaveField("Stderr", "")))
		})
	}
}
