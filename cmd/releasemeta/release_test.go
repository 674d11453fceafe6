package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/payload"
)

func TestExtractingToADirectory(t *testing.T) {
	g, s, dir := NewWithT(t), newSite(t), t.TempDir()
	s.AddImage(s.mirrored+":os", fake.Image{Files: map[string]string{"coreos/a.iso": "iso", "coreos/a.iso.sha256": "sum", "coreos/stream.json": "{}", "etc/x": ""}})
	got := succeeded(g, s.run("extract", source+":os", "/coreos/*.iso", "coreos/a.iso.sha256", "--to", dir))
	g.Expect(got).To(Equal(filepath.Join(dir, "coreos/a.iso") + "\n" + filepath.Join(dir, "coreos/a.iso.sha256") + "\n"))
	g.Expect(os.ReadFile(filepath.Join(dir, "coreos/a.iso"))).To(BeEquivalentTo("iso"))
	blobs := slices.DeleteFunc(s.Requests(), func(r fake.Request) bool { return r.Kind != fake.BlobRequest })
	g.Expect(blobs).To(HaveLen(2), "the config, and the layer once")

	g.Expect(s.run("extract", source+":os", "etc", "coreos/*.img", "--to", dir)).To(And(HaveField("Status", exitFailed), HaveField("Stderr", ContainSubstring("coreos/*.img: file does not exist"))))
	g.Expect(s.run("extract", source+":os", "[", "--to", dir).Status).To(Equal(exitUsage))
}

func TestInspectingLayersAndTheRawManifest(t *testing.T) {
	g, s := NewWithT(t), newSite(t)
	g.Expect(digest.FromString(succeeded(g, s.run("inspect", tagged, "--raw")))).To(Equal(s.index))
	s.addRelease(fake.Release{Version: "4.19.0"})
	m := s.manifestOf("4.19.0")
	g.Expect(succeeded(g, s.run("inspect", source+":4.19.0"))).To(MatchRegexp(`(?s)Size: +[\d.]+ kB in 2 layers\n.*Layers:\n  %s +2.08 kB\n`, m.Layers[0].Digest))
	g.Expect(keysOf(g, string(keysOf(g, s.run("inspect", source+":4.19.0", "-o", "json").Stdout)["manifest"]))).To(And(
		HaveKeyWithValue("size", MatchJSON(fmt.Sprint(m.Layers[0].Size+m.Layers[1].Size))), HaveKeyWithValue("layers", ContainSubstring(string(m.Layers[1].Digest)))))
	g.Expect([]string{formatSize(0), formatSize(999), formatSize(999_600), formatSize(145_200_000)}).To(Equal([]string{"0 B", "999 B", "1 MB", "145 MB"}))
}

func TestReleaseExtract(t *testing.T) {
	g, s, dir := NewWithT(t), newSite(t), t.TempDir()
	imageRef := s.addRelease(fake.Release{Version: "4.19.0", Files: map[string]string{payload.Directory + "a.yaml": "a:   1 # kept\n", payload.Directory + "notes": ""}})
	for range 2 {
		g.Expect(succeeded(g, s.run("release", "extract", imageRef, "--to", dir))).To(Equal("Wrote 3 files of 4.19.0 to " + dir + "\n"))
	}
	g.Expect(os.ReadFile(filepath.Join(dir, "a.yaml"))).To(BeEquivalentTo("a:   1 # kept\n"))
	g.Expect(s.run("release", "extract", imageRef, "--to", dir, "--command", "oc", "--command-os", "mac/arm64")).To(And(
		HaveField("Status", exitFailed), HaveField("Stderr", ContainSubstring("want oc for darwin/arm64, have it for linux/amd64"))))
}

func TestListingAndComparingReleases(t *testing.T) {
	g, s := NewWithT(t), newSignedSite(t)
	previous := map[string][]string{"4.19.9": {"4.19.8"}, "4.19.10": {"4.18.3", "4.19.8", "4.19.9"}}
	for version, commit := range map[string]string{"4.19.9": "aaaaaaaaaaaaaaaa", "4.19.10": "bbbbbbbbbbbbbbbb"} {
		s.AddRelease(releaseRepository+":"+version+"-x86_64", fake.Release{
			Version: version, UpgradesFrom: previous[version], Files: map[string]string{payload.Directory + version + ".yaml": "a: 1"},
			Annotations: map[string]map[string]string{"cli": {payload.CommitAnnotation: commit, payload.VersionsAnnotation: "kubectl=1" + version[1:]}},
		})
	}
	s.Copy(releaseRepository, s.mirrored)

	g.Expect(succeeded(g, s.run("tags", s.mirrored))).To(ContainSubstring("\n4.19.10-x86_64\n"))
	g.Expect(keysOf(g, s.run("tags", s.mirrored, "-o", "json").Stdout)).To(HaveKeyWithValue("tags", ContainSubstring(`"4.19.9-cli"`)))
	g.Expect(s.run("tags", releaseRepository).Stderr).To(ContainSubstring("--mirror-tags"))
	g.Expect(succeeded(g, s.run("release", "list", "--prefix", "4.19"))).To(MatchRegexp(
		`^VERSION .*\n4.19.9 +4.19.9-x86_64 +amd64 +sha256:\w+\n4.19.10 .* 4.19.9\n\n.*blocked after it was built.\n$`))
	g.Expect(succeeded(g, s.run("release", "list", s.mirrored, "--prefix", "4.18.3", "-o", "json"))).To(MatchJSON(fmt.Sprintf(
		`{"releases":[{"version":"4.18.3","tag":"4.18.3-multi","digest":%q,"architectures":["mips64","s390x"],"upgradesFrom":[]}]}`, s.release)))

	g.Expect(succeeded(g, s.run("release", "diff", "4.19.9-x86_64", "4.19.10-x86_64"))).To(MatchRegexp(
		`(?s)4.19.10 lists 4.19.9 .*kubectl +1.19.9 -> 1.19.10\n.*changed \(1\):\n  cli +a{12} -> b{12}\n.*rebuilt \(2\).*4.19.10.yaml +added\n  4.19.9.yaml +removed\n$`))
	g.Expect(succeeded(g, s.run("release", "diff", "4.19.9-x86_64", "4.19.9-x86_64"))).To(HaveSuffix("identical.\n"))
	g.Expect(keysOf(g, s.run("release", "diff", "4.19.10-x86_64", "4.19.9-x86_64", "-o", "json").Stdout)).To(And(
		HaveKeyWithValue("isUpgrade", MatchJSON("false")), HaveKeyWithValue("changedVersions", MatchJSON(`{"kubectl":{"from":"1.19.10","to":"1.19.9"}}`))))
}

func TestBootImages(t *testing.T) {
	g, s := NewWithT(t), newSite(t)
	stream := func(name string) string {
		file := `{"artifacts":{"metal":{"release":"9.6","formats":{"iso":{"disk":{"location":"https://os.example/%s-%s.iso","sha256":"abc"}}}}}}`
		return fmt.Sprintf(`{"stream":%[1]q,"architectures":{"x86_64":%s,"aarch64":%s}}`, name, fmt.Sprintf(file, name, "x86"), fmt.Sprintf(file, name, "arm"))
	}
	imageRef := s.addRelease(fake.Release{Version: "5.0.0", Files: map[string]string{
		payload.BootImagesPath: fmt.Sprintf("data: {stream: %q, streams: %q}", stream("rhcos-4.21"), `{"rhel-9":`+stream("rhcos-4.21")+`,"rhel-10":`+stream("rhel-10")+"}"),
	}})
	run := func(args ...string) result {
		return s.run(append([]string{"release", "boot-images", imageRef}, args...)...)
	}
	g.Expect(succeeded(g, run())).To(MatchRegexp(`(?s)^Stream: +rhel-9, of rhcos-4.21, rhel-10, rhel-9 \(default\)\nArchitecture: +x86_64,.*metal 9.6:\n  iso disk +https://os.example/rhcos-4.21-x86.iso\n +sha256 abc\n$`))
	g.Expect(succeeded(g, run("--stream", "rhel-10", "--raw"))).To(Equal(stream("rhel-10")))
	g.Expect(keysOf(g, succeeded(g, run("--stream", "rhel-10", "--arch", "arm64", "-o", "json")))).To(And(
		HaveKeyWithValue("defaultStream", MatchJSON(`"rhel-9"`)), HaveKeyWithValue("architectures", MatchJSON(`["aarch64","x86_64"]`)),
		HaveKeyWithValue("artifacts", ContainSubstring("rhel-10-arm.iso"))))
	g.Expect(run("--stream", "rhel-8").Stderr).To(ContainSubstring("have rhcos-4.21, rhel-10, rhel-9"))
	g.Expect(run("--arch", "s390x").Stderr).To(ContainSubstring("have aarch64, x86_64"))
}
