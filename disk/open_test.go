package disk_test

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/disk"
	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/release"
)

func TestAWholeReleasePasses(t *testing.T) {
	images := newRelease()
	archive, toDir, layout := asArchive(images...), asToDir(images...), asLayout(named(releaseTag), images...)
	tars := split(archive, images[1].layer)
	onFAT := files{}
	for name, content := range toDir {
		for _, i := range images {
			if content == symlinkTo+string(i.top) || strings.HasSuffix(name, string(i.top)) {
				content = i.manifests[i.top]
			}
		}
		onFAT[strings.ReplaceAll(name, ":", "-")] = content
	}
	replacing := func(old, with string) func(string) string {
		return func(name string) string { return strings.Replace(name, old, with, 1) }
	}
	for name, test := range map[string]struct {
		files files
		paths []string
	}{
		"one tar":                          {numbered(archive), []string{"mirror_000001.tar"}},
		"a directory of tars":              {files: tars},
		"tars named one by one":            {tars, []string{"mirror_000003.tar", "mirror_000001.tar", "mirror_000002.tar"}},
		"a tar that is named twice":        {tars, []string{".", "mirror_000002.tar"}},
		"a parent of the archive":          {files: tars.under("site/january")},
		"tars on two drives":               {tars.only("1.tar").under("a").with(tars.without("1.tar").under("b")), []string{"b", "a"}},
		"a renamed first tar":              {files: tars.renamed(replacing("mirror_000001.tar", "first"))},
		"a renamed middle tar":             {files: tars.renamed(replacing("mirror_000002.tar", "part.bin"))},
		"a renamed last tar":               {files: tars.renamed(replacing("mirror_000003.tar", "last.tar"))},
		"a tar with no entries among them": {files: numbered(archive.without(configuration), files{}, archive.only(configuration))},
		"a padded tar":                     {files: files{"mirror_000001.tar": archive.tar() + strings.Repeat("\x00", 1<<20)}},
		"a tar whose names start ./":       {files: numbered(archive.under("."))},
		"an unpacked archive":              {files: archive},
		"a registry's storage":             {files: asStorage(images...)},
		"the storage's own directory":      {asStorage(images...), []string{storageTop}},
		"oc-mirror's cache":                {files: asStorage(images...).under(".oc-mirror/.cache")},
		"a mirror with a namespace":        {files: asStorage(images...).renamed(replacing("repositories/", "repositories/site/"))},
		"an early version 2 mirror":        {files: archive.renamed(replacing("openshift/release-images", "openshift-release-dev/ocp-release"))},
		"oc's directory":                   {files: toDir},
		"oc's repository alone":            {toDir, []string{toDirTop}},
		"oc's directory in a tar":          {files: files{"release.tar": toDir.tar()}},
		"oc's directory on FAT":            {files: onFAT},
		"a layout":                         {files: layout},
		"a layout in a tar":                {files{"image": layout.tar()}, []string{"image"}},
		"a layout with a whole name":       {files: asLayout(named(releaseRef), images...)},
		"a layout beside an archive":       {files: asLayout(named(releaseTag), images[0]).under("release").with(numbered(asArchive(images[1:]...)))},
		"a multi-architecture release":     {files: asStorage(pullRelease(fake.NewRegistry(), fake.Release{Version: "4.18.3", Platforms: []string{"amd64", "arm64"}})...)},
		"a drive with other things on it": {files: tars.with(files{
			"._mirror_000001.tar": "\x00\x05\x16\x07", "lost+found/mirror_000009.tar": "", ".Trashes/mirror_000007.tar": "", "notes.txt": "hello",
			"oc.tar.gz": "\x1f\x8b", "tools.tar": files{"oc": "x"}.tar(), "mirror_000001.tar.sha256": "abc", "loop": symlinkTo + ".",
		})},
		"a converted layout in working-dir, which is not read": {files: tars.with(asLayout(named(releaseRef), images[1]).under("working-dir/release-images"))},
	} {
		t.Run(name, func(t *testing.T) {
			g, p := NewWithT(t), test.files.open(t, test.paths...)
			report := check(t, p, true)
			g.Expect(report.Status()).To(Equal(release.Present), "%+v", report)
			g.Expect(report.Components).To(HaveLen(2))
			g.Expect(check(t, p, false).Status()).To(Equal(release.Present))
			g.Expect(report.Warnings).To(BeEmpty())
			g.Expect(p.Warnings()).To(BeEmpty())
			g.Expect(p.Tags(t.Context(), releases, nil)).To(Equal([]string{releaseTag}))
		})
	}
}

func TestOpenSaysWhatAFileIs(t *testing.T) {
	images := newRelease()
	version1 := asToDir(images...).with(files{"publish/.metadata.json": "{}"})
	manyTars := files{}
	for i := range 1001 {
		manyTars[fmt.Sprintf("mirror_%06d.tar", i)] = ""
	}
	for name, test := range map[string]struct {
		files      files
		path, want string
	}{
		"a gzipped tar":                      {files{"a.tar": "\x1f\x8b\x08"}, "a.tar", "compressed with gzip"},
		"a zstd tar with a plain one's name": {files{"mirror_000001.tar": "\x28\xb5\x2f\xfd"}, "mirror_000001.tar", "compressed with zstd"},
		"a directory of compressed tars":     {files{"mirror_000001.tar.xz": "\xfd7zXZ\x00"}, ".", "mirror_000001.tar.xz was skipped: it is compressed with xz"},
		"a version 1 archive":                {files{"mirror_seq1_000001.tar": asToDir(images...).tar()}, "mirror_seq1_000001.tar", "version 1"},
		"a renamed version 1 archive":        {files{"old.tar": version1.tar()}, "old.tar", "version 1"},
		"a directory of version 1 archives":  {files{"mirror_seq1_000000.tar": version1.tar()}, ".", "version 1"},
		"a docker-archive":                   {files{"a.tar": files{"manifest.json": "[]", "repositories": "{}"}.tar()}, "a.tar", "docker-archive"},
		"skopeo's own directory":             {files{"manifest.json": "{}", "version": "1.1"}, ".", "skopeo's dir:"},
		"a tar of other things":              {files{"a.tar": files{"readme": "x"}.tar()}, "a.tar", "holds no images"},
		"a tar cut in its first file":        {files{"a.tar": archiveStart(images)}, "a.tar", "cut short"},
		"text":                               {files{"a.yaml": "kind: x"}, "a.yaml", "not a tar"},
		"text with a numbered tar's name":    {files{"mirror_000001.tar": "<html>"}, "mirror_000001.tar", "not a tar"},
		"an empty file":                      {files{"a.tar": ""}, "a.tar", "it is empty"},
		"an empty directory":                 {files{}, ".", "holds no images"},
		"a path that does not exist":         {files{}, "absent", "absent: no such file"},
		"a name with an escape in it":        {files{"a\x1b[2J.tar": "x"}, ".", `a\x1b[2J.tar`},
		"a link to a tar elsewhere":          {numbered(asArchive(images...)).with(files{"d/a.tar": symlinkTo + "../mirror_000001.tar"}), "d", "leads outside"},
		"more tars than the limit":           {manyTars, ".", "limit of 1000 tars"},
	} {
		t.Run(name, func(t *testing.T) {
			NewWithT(t).Expect(errorOf(test.files.tryOpen(t, test.path))).To(MatchError(ContainSubstring(test.want)))
		})
	}
	g := NewWithT(t)
	g.Expect(errorOf(disk.Open())).To(MatchError(ContainSubstring("no file")))
	g.Expect(errorOf(asStorage(images...).under("good").with(files{"bad/x": "x"}).tryOpen(t, "good", "bad"))).To(MatchError(ContainSubstring("bad: it holds no images")))
}

func archiveStart(images []image) string { return asArchive(images...).tar()[:520] }
