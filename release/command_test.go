package release_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
	"github.com/releasemeta/releasemeta/release"
	"github.com/releasemeta/releasemeta/release/internal/stamp"
)

var allMarkers = fmt.Sprintf("%s-%s-%s", stamp.Image.Bytes(), stamp.Version.Bytes(), stamp.Architecture.Bytes())

// withPrograms is a release for amd64 and s390x on two mirrors, whose source cannot be reached.
type withPrograms struct {
	*fake.Registry
	provider *release.Provider
	release  *release.Release
	dir      string
}

func newWithPrograms(t *testing.T, version string) *withPrograms {
	s := &withPrograms{Registry: fake.NewRegistry(), dir: t.TempDir()}
	var tags []string
	for component, path := range map[string]string{
		"installer": "usr/bin/openshift-install", "installer-artifacts": "usr/share/openshift/mac_arm64/openshift-install", "cli": "usr/bin/oc",
	} {
		content := allMarkers
		if component == "cli" {
			content = "no marker"
		}
		imageFor := func(architecture string) fake.Image {
			return fake.Image{Platform: architecture, Files: map[string]string{path: architecture + " " + content}}
		}
		d := s.AddIndex(m1, imageFor("amd64"), imageFor("s390x"))
		tags = append(tags, fmt.Sprintf(`{"name":%q,"from":{"kind":"DockerImage","name":"%s@%s"}}`, component, source, d))
	}
	files := map[string]string{payload.ReferencesPath: strings.TrimSuffix(references, "}") + `,"spec":{"tags":[` + strings.Join(tags, ",") + "]}}"}
	s.AddRelease(m1+":v1", fake.Release{Version: version, Platforms: []string{"amd64", "s390x"}, Components: []string{}, Files: files})
	s.Copy(m1, m2)
	s.provider = release.New(s.Client(registryclient.WithMirrors(mirrorsOf(m1, m2))))
	s.release = must(s.provider.Lookup(t.Context(), tagged, nil, metadata.ForPlatform(platformsOf("amd64")[0])))
	return s
}

func (s *withPrograms) extract(t *testing.T, name, platform string) (*release.Extracted, error) {
	return s.provider.ExtractCommand(t.Context(), s.release, nil, release.Command{Name: name, Platform: platformsOf(platform)[0]}, s.dir)
}

func (s *withPrograms) installerLayer(t *testing.T) string {
	image := strings.Replace(s.release.ComponentImages()["installer"], source, m1, 1)
	return string(must(s.Client().GetManifest(t.Context(), image, nil, metadata.ForPlatform(platformsOf("amd64")[0]))).Layers[0].Digest)
}

func TestExtractCommand(t *testing.T) {
	inBubble(t, "an installer is stamped with the source's name, and is executable", func(t *testing.T, g *WithT) {
		s := newWithPrograms(t, "4.18.3")
		var done, total int64
		command := release.Command{Name: "openshift-install", Platform: platformsOf("x86_64")[0], Progress: func(d, all int64) { done, total = d, all }}
		extracted := must(s.provider.ExtractCommand(t.Context(), s.release, nil, command, s.dir))
		g.Expect(extracted).To(Equal(&release.Extracted{Path: filepath.Join(s.dir, "openshift-install")}))
		g.Expect(string(must(os.ReadFile(extracted.Path)))).To(And(HaveLen(len("amd64 "+allMarkers)),
			HavePrefix("amd64 %s@%s\x00", source, s.release.IndexDigest()), ContainSubstring("-4.18.3\x00"), ContainSubstring("-multi (linux/amd64)\x00")))
		g.Expect(must(os.Stat(extracted.Path)).Mode().Perm() & 0o100).NotTo(BeZero())
		g.Expect(done).To(And(Equal(total), BeNumerically(">", 0)))
	})

	inBubble(t, "one that only another architecture's image has comes from there", func(t *testing.T, g *WithT) {
		extracted := must(newWithPrograms(t, "4.18.3").extract(t, "openshift-install", "s390x"))
		g.Expect(string(must(os.ReadFile(extracted.Path)))).To(And(HavePrefix("s390x "), ContainSubstring("multi (linux/s390x)")))
	})

	inBubble(t, "a missing marker, and a broken code signature, are warnings", func(t *testing.T, g *WithT) {
		s := newWithPrograms(t, "4.18.3")
		g.Expect(s.extract(t, "oc", "amd64")).To(HaveField("Warnings", HaveExactElements(ContainSubstring("no place for the release's version"))))
		g.Expect(s.extract(t, "openshift-install", "darwin/arm64")).To(HaveField("Warnings", HaveExactElements(ContainSubstring("codesign --force --sign - "))))
	})

	inBubble(t, "the file appears only once some mirror's layer is verified", func(t *testing.T, g *WithT) {
		s := newWithPrograms(t, "4.18.3")
		layer := s.installerLayer(t)
		corrupt := fake.CorruptBody().When(func(r fake.Request) bool { return r.Name == layer })
		s.Fail(m1, corrupt)
		whole := must(os.ReadFile(must(s.extract(t, "openshift-install", "amd64")).Path))
		g.Expect(string(whole)).To(ContainSubstring("-4.18.3\x00"))

		s.Fail(m2, corrupt)
		g.Expect(errorOf(s.extract(t, "openshift-install", "amd64"))).To(HaveOccurred())
		g.Expect(os.ReadDir(s.dir)).To(HaveLen(1))
		g.Expect(os.ReadFile(filepath.Join(s.dir, "openshift-install"))).To(Equal(whole), "what was there stays")
	})

	for _, test := range [][3]string{
		{"../oc", "amd64", `want "../oc", have oc, openshift-install`},
		{"ccoctl", "amd64", `want "ccoctl", have oc, openshift-install`},
		{"oc", "windows/amd64", "want oc for windows/amd64, have it for linux/amd64, linux/s390x"},
		{"openshift-install", "darwin/amd64", "has no /usr/share/openshift/mac/openshift-install"},
	} {
		inBubble(t, "the error for "+test[0]+" on "+test[1]+" says what there is", func(t *testing.T, g *WithT) {
			s := newWithPrograms(t, "4.18.3")
			g.Expect(errorOf(s.extract(t, test[0], test[1]))).To(And(MatchError(release.ErrNoCommand), MatchError(ContainSubstring(test[2]))))
			g.Expect(os.ReadDir(s.dir)).To(BeEmpty())
		})
	}

	inBubble(t, "a version that does not fit is refused before any download", func(t *testing.T, g *WithT) {
		s := newWithPrograms(t, "4.18.3-"+strings.Repeat("a", 90))
		s.TakeRequests()
		g.Expect(errorOf(s.extract(t, "oc", "amd64"))).To(MatchError(ContainSubstring("version does not fit")))
		g.Expect(s.Requests()).To(BeEmpty())
	})

	inBubble(t, "a panic in Progress reaches the caller, and leaves nothing behind", func(t *testing.T, g *WithT) {
		s := newWithPrograms(t, "4.18.3")
		command := release.Command{Name: "oc", Platform: platformsOf("amd64")[0], Progress: func(_, _ int64) { panic("progress") }}
		g.Expect(func() { _, _ = s.provider.ExtractCommand(t.Context(), s.release, nil, command, s.dir) }).To(PanicWith("progress"))
		g.Expect(os.ReadDir(s.dir)).To(BeEmpty())
	})
}
