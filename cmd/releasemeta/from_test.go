package main

import (
	"encoding/json"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/testdrive"
)

// drive is an oc-mirror archive of the release 4.18.3, before it is put in tars.
type drive struct {
	*site
	*testdrive.Archive
	// cli is the file of the layer that only that component has, and key is the signer's.
	cli, key string
}

func newDrive(t *testing.T) *drive {
	const name, components = releaseRepository + ":4.18.3-x86_64", "quay.io/openshift-release-dev/ocp-v4.0-art-dev"
	registry, signer := fake.NewRegistry(), fake.NewSigner("vendor")
	release := registry.AddRelease(name, fake.Release{Version: "4.18.3", ComponentRepository: components, Components: []string{"cli", "etcd"}})
	d := &drive{site: &site{Registry: registry, t: t}, Archive: testdrive.New(registry.Client(), "{platform: {release: "+releaseRepository+"@"+string(release)+"}}")}
	d.AddRelease(name, signer.OpenPGPSignature(name, release))
	d.cli = testdrive.BlobPath(must(registry.Client().GetManifest(t.Context(), components+":4.18.3-cli", nil)).Layers[1].Digest)
	d.key = d.file(string(signer.OpenPGPKey()))
	return d
}

// write returns a directory with the archive. The cli's layer is alone in the second of its three tars.
func (d *drive) write() string {
	names := d.Names()
	next := slices.IndexFunc(names, func(name string) bool {
		return strings.HasPrefix(name, testdrive.Blobs) && name > d.cli || strings.HasPrefix(name, testdrive.WorkingDir)
	})
	return d.Write(d.t.TempDir(), d.cli, names[next])
}

func TestEveryCommandReadsFromDisk(t *testing.T) {
	g, d := NewWithT(t), newDrive(t)
	dir := d.write()
	for command, want := range map[string]string{
		"release check 4.18.3-x86_64 --deep":                   "^Release .*\n4.18.3: 3 of 3 images present",
		"release check openshift/release-images:4.18.3-x86_64": "^Release .*\n4.18.3: 3 of 3 images present",
		"check m.invalid/openshift/release:4.18.3-x86_64-cli":  "1 of 1 images present",
		"check":                               `^Release: +4.18.3 for amd64, with a signature\nSize: .* kB\n\nLayers were not read.*\nThe drive passes: 3 of 3 `,
		"verify 4.18.3-x86_64 --key " + d.key: "^verified",
		"release list":                        "\n4.18.3 +4.18.3-x86_64 +amd64",
		"release info 4.18.3-x86_64":          "etcd +sha256",
		"tags m.invalid/openshift/release":    "^4.18.3-x86_64-cli\n4.18.3-x86_64-etcd\n$",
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
		"check --platform arm64":                              "--platform is for named images",
		"check --repair-list list":                            "--repair-list is for a mirror",
		"digest sha256:" + strings.Repeat("0", 64):            "NAME@",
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
			d.Files[d.cli] = "x" + d.Files[d.cli][1:]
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
			delete(d.Files, d.cli)
			d.Files["working-dir/.history/.history-2024-01-01T00:00:00Z"] = "sha256:" + path.Base(path.Dir(d.cli)) + "\n"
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

func TestTheCheckOfAWholeDrive(t *testing.T) {
	g, d := NewWithT(t), newDrive(t)
	d.Files[d.cli] = "x" + d.Files[d.cli][1:]
	dir := d.write()
	must(0, os.WriteFile(filepath.Join(dir, "mirror_000001.tar.sha256"), []byte("0 mirror_000001.tar\n"), 0o600))
	g.Expect(d.bare("check", "--deep", "--from", dir)).To(And(HaveField("Status", exitNegative), HaveField("Stdout", MatchRegexp(
		`: not whole\n.*\n\nfault: .*tar.sha256 .*\nmissing: 4.18.3 cli .*\n  layer at .*: corrupt: .*\nMove .*\nCopy .*\nThe drive fails: 2 of 3 .*, and 1 fault\n$`))))

	var printed driveJSON
	got := d.bare("check", "--deep", "--from", dir, "-o", "json")
	g.Expect(json.Unmarshal([]byte(got.Stdout), &printed)).To(Succeed())
	g.Expect(got.Stdout).NotTo(ContainSubstring("null"))
	g.Expect(printed.Status).To(BeEquivalentTo("missing"))
	g.Expect(printed).To(And(HaveField("Faults", HaveLen(1)), HaveField("Images", ContainElement(HaveField("Problems", ConsistOf(HaveField("Corrupt", true)))))))
}

func TestAnIncrementalDriveListsWhatItCan(t *testing.T) {
	g, d := NewWithT(t), newDrive(t)
	next := testdrive.New(d.Client(), "{}")
	d.Registry.AddRelease(releaseRepository+":4.18.4-x86_64", fake.Release{Version: "4.18.4"})
	next.AddRelease(releaseRepository+":4.18.4-x86_64", nil)
	next.After(d.Archive)
	dir := next.Write(t.TempDir())
	g.Expect(d.bare("release", "list", "--from", dir)).To(And(HaveField("Status", 0), HaveField("Stdout", ContainSubstring("\n4.18.4 ")), HaveField("Stderr", ContainSubstring("earlier runs"))))
	g.Expect(succeeded(g, d.bare("check", "--from", dir))).To(ContainSubstring("It is incremental"))
}

func TestNoAdviceToCopyWhatWasNeverThere(t *testing.T) {
	g, d := NewWithT(t), newDrive(t)
	const name = releaseRepository + ":4.19.0-multi"
	sparse := testdrive.New(d.Client(), "{}")
	d.Registry.AddRelease(name, fake.Release{Version: "4.19.0", Platforms: []string{"amd64", "s390x"}})
	sparse.AddRelease(name, nil, "amd64")
	dir := sparse.Write(t.TempDir())
	g.Expect(d.bare("release", "check", "4.19.0-multi", "--from", dir).Stdout).To(And(ContainSubstring("--platform linux/amd64"), Not(ContainSubstring("Copy"))))
	succeeded(g, d.bare("release", "check", "4.19.0-multi", "--from", dir, "--platform", "linux/amd64"))
	g.Expect(d.bare("release", "info", "4.18.0-okd-scos.8", "--from", dir).Stderr).To(ContainSubstring("name quay.io/okd/scos-release:4.18.0-okd-scos.8"))
}
