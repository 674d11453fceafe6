package disk_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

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

// layoutOf lists each image under the name that it is paired with.
func layoutOf(names []string, images ...image) files {
	index := ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}}
	for i, one := range images {
		index.Manifests = append(index.Manifests, ocispec.Descriptor{Digest: one.top, Annotations: named(names[i])})
	}
	return asLayout(nil, images...).with(files{"index.json": string(must(json.Marshal(index)))})
}

func TestANameNeverLeadsToAWrongImage(t *testing.T) {
	images := newRelease()
	app, db := images[1], images[2]
	perRepository := asLayout(named("latest"), app).under("team/app").with(asLayout(named("latest"), db).under("team/db"))
	for name, test := range map[string]struct {
		files files
		ref   string
		want  digest.Digest
		// wantErr is part of the error, if there is no such image.
		wantErr string
	}{
		"a signature has its image's name":   {layoutOf([]string{"a.example/app:v1", "a.example/app:v1"}, app, db), "a.example/app:v1", "", "ambiguous"},
		"a bare tag is listed twice":         {layoutOf([]string{"v1", "v1"}, app, db), "a.example/app:v1", "", "ambiguous"},
		"one image is listed twice":          {layoutOf([]string{"v1", "v1"}, app, app), "a.example/app:v1", app.top, ""},
		"two hosts have the path":            {layoutOf([]string{"a.example/app:v1", "b.example/app:v1"}, app, db), "a.example/app:v1", app.top, ""},
		"two other hosts have the path":      {layoutOf([]string{"a.example/app:v1", "b.example/app:v1"}, app, db), "c.example/app:v1", "", "ambiguous"},
		"each repository is a layout":        {perRepository, "a.example/team/app:latest", app.top, ""},
		"the other repository is one too":    {perRepository, "a.example/team/db:latest", db.top, ""},
		"no layout is that repository":       {perRepository, "a.example/team/web:latest", "", "no such tag"},
		"two tars have the same bare tag":    {files{"a.tar": asLayout(named("v1"), app).tar(), "b.tar": asLayout(named("v1"), db).tar()}, "a.example/app:v1", "", "ambiguous"},
		"a tar is named for its repository":  {files{"app.tar": asLayout(named("v1"), app).tar(), "db.tar": asLayout(named("v1"), db).tar()}, "a.example/app:v1", app.top, ""},
		"a tag is absent, and others listed": {asStorage(at(app, "app", "v1"), at(db, "app", "v2")), "a.example/app:v3", "", "there is v1, v2"},
		"WSL has replaced each colon":        {asToDirWith(app, "\uf03a"), "a.example/openshift/release:v1", app.top, ""},
		"7-Zip has made files of the tags":   {asToDir(app).with(files{toDirTop + "manifests/v1": string(app.top)}), "a.example/openshift/release:v1", app.top, ""},
	} {
		t.Run(name, func(t *testing.T) {
			pinned, err := metadata.Pin(t.Context(), test.files.open(t), test.ref, nil)
			if test.wantErr != "" {
				NewWithT(t).Expect(err).To(MatchError(ContainSubstring(test.wantErr)))
			} else {
				NewWithT(t).Expect(pinned, err).To(HaveField("Digest", test.want))
			}
		})
	}
	NewWithT(t).Expect(errorOf(perRepository.open(t).GetManifest(t.Context(), string(app.top), nil))).To(MatchError(metadata.ErrInvalidReference))
}

// asToDirWith is what oc writes, on a file system that has another character for the colon.
func asToDirWith(i image, colon string) files {
	f := asToDir(i).only("/blobs/").with(files{toDirTop + "manifests/" + string(i.top): i.manifests[i.top], toDirTop + "manifests/v1": i.manifests[i.top]})
	return f.renamed(func(name string) string { return strings.ReplaceAll(name, ":", colon) })
}

func TestOtherToolsFilesAreNamedWithTheCause(t *testing.T) {
	const gzipped = "\x1f\x8b\x08\x00"
	app, archive := newRelease()[1], asArchive(newRelease()...).tar()
	layout, hex := asLayout(named("a.example/app:v1"), app).under("app"), app.layer.Encoded()
	for name, test := range map[string]struct {
		files files
		want  string
	}{
		"skopeo's dir:":            {files{"db/manifest.json": "{}", "db/version": "", "db/" + hex: gzipped}, "skopeo's dir: format"},
		"skopeo's sync":            {files{"a.example/db:v1/manifest.json": "{}", "a.example/db:v1/version": "", "a.example/db:v1/" + hex: gzipped}, "skopeo's dir: format"},
		"a tar that split has cut": {files{"db.tar.aa": archive[:4096], "db.tar.ab": archive[4096:]}, "join the pieces"},
		"a tar of oc-mirror's tar": {files{"db.tar": files{"ocp/mirror_000001.tar": archive, "ocp/working-dir/x": ""}.tar()}, "unpack the outer one"},
		"a compressed tar":         {files{"db.tar.gz": gzipped}, "db.tar.gz was skipped: it is compressed"},
		"a docker-archive":         {files{"db.tar": files{"manifest.json": "[]", "repositories": "{}"}.tar()}, "db.tar was skipped: it is a docker-archive"},
	} {
		t.Run(name, func(t *testing.T) {
			g, namesTheCause := NewWithT(t), And(ContainSubstring(test.want), Not(MatchRegexp(hex+".*decompress")))
			g.Expect(errorOf(test.files.tryOpen(t))).To(MatchError(namesTheCause))
			p := test.files.with(layout).open(t)
			g.Expect(errorOf(p.GetManifest(t.Context(), "a.example/db:v1", nil))).To(MatchError(namesTheCause))
			g.Expect(p.Check(t.Context(), disk.CheckOptions{})).To(HaveField("PassedOver", ContainElement(namesTheCause)))
		})
	}
}
