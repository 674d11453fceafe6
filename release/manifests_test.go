package release_test

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/release"
)

func TestManifests(t *testing.T) {
	lookUp := func(t *testing.T, files map[string]string) (*fake.Registry, *release.Release) {
		r := fake.NewRegistry()
		r.AddRelease(tagged, fake.Release{Version: "4.18.3", Files: files})
		return r, must(release.New(r.Client()).Lookup(t.Context(), tagged, nil))
	}

	t.Run("they are the payload's files, unchanged, from its layer alone", func(t *testing.T) {
		g := NewWithT(t)
		r, found := lookUp(t, map[string]string{"release-manifests/a.yaml": "b:   1 # c\n", "release-manifests/deep/d": "", "release-manifests-not/e": ""})
		r.TakeRequests()
		manifests := must(found.Manifests(t.Context()))
		g.Expect(fstest.TestFS(manifests, "a.yaml", "deep/d", "image-references", "release-metadata")).To(Succeed())
		g.Expect(fs.ReadDir(manifests, ".")).To(HaveLen(4))
		g.Expect(fs.ReadFile(manifests, "a.yaml")).To(BeEquivalentTo("b:   1 # c\n"))
		g.Expect(r.Requests()).To(HaveExactElements(HaveField("Name", string(found.Image.Manifest.Layers[1].Digest))))

		r.Fail(source, fake.CorruptBody())
		g.Expect(errorOf(found.Manifests(t.Context()))).To(MatchError(metadata.ErrInvalidContent))
	})

	t.Run("there is a limit on their number, directories included", func(t *testing.T) {
		files := map[string]string{}
		for i := range 2500 {
			files[fmt.Sprint("release-manifests/", i, "/a")] = ""
		}
		_, found := lookUp(t, files)
		NewWithT(t).Expect(errorOf(found.Manifests(t.Context()))).To(MatchError(ContainSubstring("limit of 5000 entries")))
	})

	t.Run("there is a limit on their size", func(t *testing.T) {
		large := strings.Repeat(" ", 43<<20)
		_, found := lookUp(t, map[string]string{"release-manifests/a": large, "release-manifests/b": large, "release-manifests/c": large})
		NewWithT(t).Expect(errorOf(found.Manifests(t.Context()))).To(MatchError(ContainSubstring("limit of 128 MiB")))
	})
}
