package release_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
	"github.com/releasemeta/releasemeta/release"
)

func tagsOf(releases []*release.Release, err error) (string, error) {
	var tags []string
	for _, r := range releases {
		tags = append(tags, r.Tag())
	}
	return strings.Join(tags, " "), err
}

func TestList(t *testing.T) {
	const nightly = "4.18.0-0.nightly-2025-01-02-030405"
	newRepository := func() (*fake.Registry, *release.Provider) {
		r := fake.NewRegistry()
		for _, tag := range []string{"4.18.10-x86_64", "4.18.9-x86_64", "4.18.0-rc.1-x86_64", nightly, "4.1.5", "4.19.0-okd-scos.1"} {
			r.AddRelease(m1+":"+tag, fake.Release{Version: strings.TrimSuffix(tag, "-x86_64"), Components: []string{"cli", "rhel-coreos-10"}})
		}
		multi := r.AddRelease(m1+":4.18.9-multi", fake.Release{Version: "4.18.9", Platforms: []string{"mips64", "s390x"}})
		for _, tag := range []string{
			"latest", "sha256-" + multi.Encoded() + ".sig", "4.18.9-multi-s390x", "4.18.9-x86_64-cli", "4.18.9-aarch64-rhel-coreos-10", "4.18.9-multi-cli", "4.18.0-rc.1-s390x-cli", nightly + "-s390x-cli",
		} {
			r.Tag(m1+":"+tag, multi)
		}
		return r, release.New(r.Client(registryclient.WithMirrors(mirrorsOf(m1))))
	}

	inBubble(t, "releases come in semver order, and other tags cost no request", func(t *testing.T, g *WithT) {
		r, provider := newRepository()
		releases := must(provider.List(t.Context(), source, nil))
		want := "4.1.5 " + nightly + " 4.18.0-rc.1-x86_64 4.18.9-multi 4.18.9-x86_64 4.18.10-x86_64 4.19.0-okd-scos.1"
		g.Expect(tagsOf(releases, nil)).To(Equal(want))
		g.Expect(releases[3].Platforms()).To(Equal(platformsOf("mips64", "s390x")))
		for _, request := range r.Requests() {
			if request.Kind == fake.ManifestRequest && !strings.HasPrefix(request.Name, "sha256:") {
				g.Expect(strings.Fields(want)).To(ContainElement(request.Name))
			}
		}
	})

	inBubble(t, "a platform that one mirror lacks is passed by, though the next mirror refuses us", func(t *testing.T, g *WithT) {
		r, _ := newRepository()
		r.AddRelease(m1+":4.20.0-multi", fake.Release{Version: "4.20.0", Platforms: []string{runtime.GOARCH, "riscv64", "mips64"}})
		for _, entry := range must(r.Client().GetManifest(t.Context(), m1+":4.20.0-multi", nil)).Manifests[:2] {
			r.Delete(m1 + "@" + string(entry.Digest))
		}
		r.Copy(m1, m2)
		r.Fail(m2, fake.Status(403))
		provider := release.New(r.Client(registryclient.WithMirrors(mirrorsOf(m1, m2))))
		g.Expect(tagsOf(provider.ListVersions(t.Context(), source, "4.20", nil))).To(Equal("4.20.0-multi"))
	})

	inBubble(t, "a prefix is of whole numbers, and a platform leaves out the releases without it", func(t *testing.T, g *WithT) {
		_, provider := newRepository()
		for prefix, want := range map[string]string{"4.1": "4.1.5", "4.1.": "4.1.5", "4.18.9": "4.18.9-multi 4.18.9-x86_64", "4.18.0-rc": "4.18.0-rc.1-x86_64", "5": ""} {
			g.Expect(tagsOf(provider.ListVersions(t.Context(), source, prefix, nil))).To(Equal(want))
		}
		g.Expect(tagsOf(provider.List(t.Context(), source, nil, metadata.ForPlatform(platformsOf("s390x")[0])))).To(Equal("4.18.9-multi"))
	})

	inBubble(t, "one that cannot be read is an error beside the others, and an image that is no release is left out", func(t *testing.T, g *WithT) {
		r, provider := newRepository()
		r.AddImage(m1+":4.18.11", fake.Image{})
		r.Fail(m1, fake.Status(503).When(func(r fake.Request) bool { return r.Name == "4.18.9-x86_64" }))
		tags, err := tagsOf(provider.ListVersions(t.Context(), source, "4.18", nil))
		g.Expect(err).To(MatchError(metadata.ErrUnavailable))
		g.Expect(tags).To(HaveSuffix("4.18.9-multi 4.18.10-x86_64"))
	})

	inBubble(t, "a version counts once against the limit, however many tags it has", func(t *testing.T, g *WithT) {
		r, provider := newRepository()
		for i := range 70 {
			version := fmt.Sprint("4.17.", i)
			d := r.AddRelease(m1, fake.Release{Version: version, Components: []string{"cli"}})
			for _, suffix := range []string{"x86_64", "aarch64", "ppc64le", "s390x", "multi"} {
				r.Tag(m1+":"+version+"-"+suffix, d)
			}
		}
		g.Expect(provider.ListVersions(t.Context(), source, "4.17", nil)).To(HaveLen(350))
	})

	inBubble(t, "too many are refused before any download", func(t *testing.T, g *WithT) {
		r, provider := newRepository()
		d := r.AddImage(m1, fake.Image{})
		for i := range 256 {
			r.Tag(fmt.Sprint(m1, ":5.0.", i), d)
		}
		g.Expect(errorOf(provider.List(t.Context(), source, nil))).To(MatchError(ContainSubstring("262 versions, which is more than the limit of 256")))
		g.Expect(r.Requests()).To(HaveEach(HaveField("Kind", fake.TagsRequest)))
	})
}

func namesOf[T any](changes []release.Change[T]) (names []string) {
	for _, change := range changes {
		names = append(names, change.Name)
	}
	return names
}

func TestDiff(t *testing.T) {
	g, r := NewWithT(t), fake.NewRegistry()
	lookUp := func(version, kubernetes string, commits, files map[string]string) *release.Release {
		added := fake.Release{Version: version, UpgradesFrom: []string{"4.18.2"}, Annotations: map[string]map[string]string{}, Files: map[string]string{}}
		for name, commit := range commits {
			added.Components = append(added.Components, name)
			added.Annotations[name] = map[string]string{payload.CommitAnnotation: commit, payload.VersionsAnnotation: "kubernetes=" + kubernetes + ",same=1.0.0"}
		}
		for name, content := range files {
			added.Files[payload.Directory+name] = content
		}
		r.AddRelease(source+":"+version, added)
		return must(release.New(r.Client()).Lookup(t.Context(), source+":"+version, nil))
	}
	older := lookUp("4.18.2", "1.31.1", map[string]string{"changed": "a", "rebuilt": "a", "unknown": "", "removed": "a"}, map[string]string{"a.yaml": "1", "b.json": "1", "same.yml": "1"})
	newer := lookUp("4.18.3", "1.31.2", map[string]string{"changed": "b", "rebuilt": "a", "unknown": "b", "added": "a"}, map[string]string{"a.yaml": "2", "c.yml": "", "same.yml": "1"})

	d := must(release.Diff(t.Context(), older, newer))
	g.Expect([][]string{namesOf(d.Changed), namesOf(d.Rebuilt), namesOf(d.Added), namesOf(d.Removed)}).To(Equal([][]string{{"changed"}, {"rebuilt", "unknown"}, {"added"}, {"removed"}}))
	g.Expect(d.Changed[0].From.Commit() + d.Changed[0].To.Commit()).To(Equal("ab"))
	g.Expect(d.Versions).To(HaveExactElements(And(HaveField("Name", "kubernetes"), HaveField("From.Version", "1.31.1"), HaveField("To.Version", "1.31.2"))))
	g.Expect(d.Manifests).To(Equal([]release.Change[[]byte]{{"a.yaml", []byte("1"), []byte("2")}, {"b.json", []byte("1"), nil}, {"c.yml", nil, []byte{}}}))
	g.Expect(d.IsUpgrade).To(BeTrue())
	g.Expect(release.Diff(t.Context(), newer, newer)).To(Equal(&release.Difference{}))

	r.Fail(source, fake.Status(404))
	g.Expect(errorOf(release.Diff(t.Context(), older, newer))).To(MatchError(metadata.ErrNotFound))
}
