package disk_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/disk"
	"github.com/releasemeta/releasemeta/metadata"
)

func at(i image, repository, tag string) image {
	i.repository, i.tag = repository, tag
	return i
}

func TestWhereATagIsFound(t *testing.T) {
	images := newRelease()
	first, other := images[0], images[1]
	containerd := named("v1")
	containerd["io.containerd.image.name"] = "example.com/team/app:v1"
	for name, test := range map[string]struct {
		files files
		ref   string
		// absent is part of the error, if the tag must not be found.
		absent string
	}{
		"under the same path on any host":        {asStorage(at(first, "team/app", "v1")), "other.example/team/app:v1", ""},
		"not under a longer path":                {asStorage(at(first, "team/app", "v1")), "example.com/app:v1", "it is in team/app"},
		"a release not under another name":       {asStorage(images...), "quay.io/other/thing:" + releaseTag, "it is in openshift/release-images"},
		"a release not in an unknown repository": {asStorage(at(first, "other/thing", releaseTag)), releaseRef, "it is in other/thing"},
		"a component not as a release":           {asToDir(images...), releaseRef + "-cli", "no such tag"},
		"the same path before the tools' own":    {asStorage(at(first, "openshift-release-dev/ocp-release", releaseTag), at(other, first.repository, releaseTag)), releaseRef, ""},
		"a repository before a layout's tag":     {asStorage(first).with(asLayout(named(releaseTag), other).under("layout")), releaseRef, ""},
		"a layout's tag under any name":          {asLayout(named("v1"), first), "example.com/anything:v1", ""},
		"a layout's whole name under its path":   {asLayout(named("example.com/team/app:v1"), first), "other.example/team/app:v1", ""},
		"a layout's whole name under no other":   {asLayout(named("example.com/team/app:v1"), first), "example.com/other:v1", "it is in team/app"},
		"containerd's name under its path":       {asLayout(containerd, first), "example.com/team/app:v1", ""},
		"containerd's name under no other":       {asLayout(containerd, first), "example.com/other:v1", "it is in team/app"},
		"not in a layout that has no names":      {asLayout(nil, first), releaseRef, "no tag for " + string(first.top)},
		"not in a layout with a broken index":    {asLayout(nil, first).with(files{"index.json": "{"}), releaseRef, "not an OCI index"},
		"not on a drive that lost oc's links":    {asToDir(images...).without(releaseTag), releaseRef, "FAT"},
	} {
		t.Run(name, func(t *testing.T) {
			g, p := NewWithT(t), test.files.open(t)
			ref := must(metadata.ParseReference(test.ref))
			repository := ref.Registry + "/" + ref.Repository
			m, err := p.GetManifest(t.Context(), test.ref, nil)
			listed, _ := p.Tags(t.Context(), repository, nil)
			if test.absent != "" {
				g.Expect(err).To(And(MatchError(metadata.ErrNotFound), MatchError(ContainSubstring(test.absent))))
				g.Expect(listed).NotTo(ContainElement(ref.Tag))
			} else {
				g.Expect(m, err).To(HaveField("Location.String()", repository+"@"+string(first.top)))
				g.Expect(listed).To(ContainElement(ref.Tag))
			}
			g.Expect(p.GetManifest(t.Context(), "example.com/any@"+string(first.top), nil)).To(HaveField("Raw", BeEquivalentTo(first.manifests[first.top])))
		})
	}
}

func TestTheTagThatWasWrittenLastWins(t *testing.T) {
	g, images := NewWithT(t), newRelease()
	old, moved := asStorage(at(images[1], "app", "v1")).writeTo(t.TempDir()), asStorage(at(images[2], "app", "v1")).writeTo(t.TempDir())
	g.Expect(os.Chtimes(filepath.Join(old, tagPath("app", "v1")), time.Time{}, time.Now().Add(-time.Hour))).To(Succeed())
	for _, paths := range [][]string{{old, moved}, {moved, old}} {
		p := must(disk.Open(paths...))
		g.Expect(metadata.Pin(t.Context(), p, "example.com/app:v1", nil)).To(HaveField("Digest", images[2].top))
		g.Expect(p.Warnings()).To(ConsistOf(ContainSubstring("but it is %s in", images[1].top)))
		g.Expect(p.Close()).To(Succeed())
	}
}

func TestTagsAreSortedAndOnlyThoseThatCanBeAskedFor(t *testing.T) {
	g, images := NewWithT(t), newRelease()
	p := asToDir(images...).with(files{toDirTop + "manifests/.tmp-1": "", toDirTop + "manifests/a.download": ""}).
		with(asStorage(at(images[0], "openshift/release", "1"), images[1], at(images[0], "openshift/release", "a\nb"))).open(t)
	g.Expect(p.Tags(t.Context(), "example.com/openshift/release", nil)).To(Equal([]string{"1", releaseTag, releaseTag + "-cli", releaseTag + "-hyperkube"}))
	g.Expect(errorOf(p.Tags(t.Context(), "example.com/other", nil))).To(MatchError(metadata.ErrNotFound))
	g.Expect(errorOf(p.GetManifest(t.Context(), "example.com/UPPER", nil))).To(MatchError(metadata.ErrInvalidReference))
}
