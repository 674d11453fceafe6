package disk_test

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestWarningsAfterADeepCheck(t *testing.T) {
	images := newRelease()
	whole, layer := asStorage(images...), images[1].layer
	archive := numbered(asArchive(images...))
	for name, test := range map[string]struct {
		files files
		want  string
	}{
		"a corrupt first copy":    {whole.changed(layer, flipped).under("a").with(whole.under("b")), layer.Encoded()},
		"a corrupt last copy":     {whole.under("a").with(whole.changed(layer, flipped).under("b")), layer.Encoded()},
		"a short copy":            {whole.under("a").with(whole.changed(layer, halved).under("b")), layer.Encoded()},
		"a damaged tag":           {whole.under("a").with(whole.with(files{tagPath(images[0].repository, releaseTag): "x"}).under("b")), "is damaged"},
		"a cache beside archives": {archive.with(whole.under(".oc-mirror/.cache")), "open only them"},
		"a range of absent tars":  {archive.with(files{"mirror_999999.tar": ""}), "mirror_000002.tar to mirror_999998.tar"},
	} {
		t.Run(name, func(t *testing.T) {
			p := test.files.open(t)
			check(t, p, true)
			NewWithT(t).Expect(p.Warnings()).To(ContainElement(ContainSubstring(test.want)))
		})
	}
}

func TestALayoutsBareTagMayBeAnotherRepositorys(t *testing.T) {
	g, p := NewWithT(t), asLayout(named("latest"), newRelease()[1]).open(t)
	g.Expect(errorOf(p.GetManifest(t.Context(), "example.com/app:latest", nil))).To(Succeed())
	g.Expect(p.Warnings()).To(ConsistOf(ContainSubstring("it may not be an image of app")))
}

func TestALinkInAnyRepositoryWithTheManifestIsEnough(t *testing.T) {
	i := newRelease()[1]
	for _, lacking := range []string{"one/app", "two/app"} {
		p := asStorage(at(i, "one/app", "v1"), at(i, "two/app", "v1")).without(linkPath(lacking, "_layers", i.layer)).open(t)
		m := must(p.GetManifest(t.Context(), "example.com/"+lacking+":v1", nil))
		NewWithT(t).Expect(readBlob(t.Context(), m, m.Layers[0])).NotTo(BeEmpty())
	}
}

func TestAnUnknownRepositoryNamesThoseWithReleases(t *testing.T) {
	g, p := NewWithT(t), asStorage(at(newRelease()[0], "ocp4/openshift4", releaseTag)).open(t)
	g.Expect(errorOf(p.Tags(t.Context(), "quay.io/openshift-release-dev/ocp-release", nil))).To(MatchError(ContainSubstring("ocp4/openshift4")))
	g.Expect(p.Tags(t.Context(), "example.com/ocp4/openshift4", nil)).To(ConsistOf(releaseTag))
}
