package disk_test

import (
	"context"
	"io"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/release"
)

// problemOfCLI returns the one problem of the component cli, after checking that the other is present.
func problemOfCLI(g *WithT, report *release.Report, want release.Status) release.Problem {
	g.Expect(report.Components).To(HaveExactElements(HaveField("Status", want), HaveField("Status", release.Present)), "%+v", report)
	g.Expect(report.Components[0].Problems).To(HaveLen(1))
	return report.Components[0].Problems[0]
}

func TestDamageIsFoundInEveryFormat(t *testing.T) {
	images := newRelease()
	cli := images[1]
	for format, whole := range map[string]files{"storage": asStorage(images...), "oc": asToDir(images...), "layout": asLayout(named(releaseTag), images...)} {
		for name, test := range map[string]struct {
			files   files
			shallow release.Status
			corrupt bool
		}{
			"an absent layer":    {whole.without(cli.layer.Encoded()), release.Missing, false},
			"an absent config":   {whole.without(cli.config.Encoded()), release.Missing, false},
			"an absent manifest": {whole.without(cli.top.Encoded()), release.Missing, false},
			"a short layer":      {whole.changed(cli.layer, halved), release.Missing, true},
			"a long layer":       {whole.changed(cli.layer, func(s string) string { return s + "x" }), release.Missing, true},
			"a short config":     {whole.changed(cli.config, halved), release.Missing, true},
			"a changed layer":    {whole.changed(cli.layer, flipped), release.Present, true},
			"a changed config":   {whole.changed(cli.config, flipped), release.Present, true},
			"a changed manifest": {whole.changed(cli.top, flipped), release.Unknown, true},
		} {
			for packing, f := range map[string]files{"directory": test.files, "tar": {"a.tar": test.files.tar()}} {
				t.Run(name+" in a "+packing+" of "+format, func(t *testing.T) {
					g, p := NewWithT(t), f.open(t)
					g.Expect(problemOfCLI(g, check(t, p, true), release.Missing).Corrupt()).To(Equal(test.corrupt))
					g.Expect(check(t, p, false).Components[0].Status).To(Equal(test.shallow))
				})
			}
			t.Run("a good copy wins over "+name+" in "+format, func(t *testing.T) {
				both := test.files.under("bad").with(asStorage(images...).under("good"))
				for _, paths := range [][]string{{"bad", "good"}, {"good", "bad"}} {
					p := both.open(t, paths...)
					NewWithT(t).Expect([]release.Status{check(t, p, true).Status(), check(t, p, false).Status()}).To(HaveEach(release.Present))
				}
			})
		}
	}
}

func TestStorageServesOnlyWhatItLinks(t *testing.T) {
	images := newRelease()
	cli, whole := images[1], asStorage(images...)
	layerLink := linkPath(cli.repository, "_layers", cli.layer)
	for name, test := range map[string]struct {
		files files
		want  string
	}{
		"a layer with no link":                 {whole.without(layerLink), "not in the files"},
		"a manifest with no link":              {whole.without(linkPath(cli.repository, "_manifests/revisions", cli.top)), "not in the files"},
		"a layer linked in another repository": {whole.without(layerLink).with(files{linkPath("other", "_layers", cli.layer): string(cli.layer)}), "not in the files"},
		"a link of zeros":                      {whole.with(files{layerLink: strings.Repeat("\x00", 71)}), "link file"},
		"a link to another digest":             {whole.with(files{layerLink: string(cli.config)}), "link file"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			g.Expect(problemOfCLI(g, check(t, test.files.open(t), true), release.Missing).Err).To(MatchError(ContainSubstring(test.want)))
		})
	}
}

func TestADamagedArchiveNamesItsTar(t *testing.T) {
	images := newRelease()
	layer, archive := images[1].layer, asArchive(images...)
	tars := split(archive, layer)
	const second = "mirror_000002.tar"
	whole := tars[second]
	for name, test := range map[string]struct {
		files  files
		want   string
		warned bool
	}{
		"an absent tar":              {tars.without(second), "lacks " + second, true},
		"an absent last tar":         {tars.only("1.tar"), "seems to lack " + second, true},
		"a tar cut in a blob":        {tars.with(files{second: whole[:len(whole)-1024-500]}), second + " is cut short", true},
		"a tar cut in a header":      {tars.with(files{second: whole[:100]}), second + " is cut short", true},
		"an empty tar":               {tars.with(files{second: ""}), second + " is cut short", true},
		"a damaged header":           {tars.with(files{second: flipped(whole)}), second + " has a damaged header at byte 0", true},
		"a tar of zeros":             {tars.with(files{second: strings.Repeat("\x00", len(whole))}), second + " starts with zeros", true},
		"a compressed tar":           {tars.with(files{second: "\x1f\x8b"}), second + " was skipped: it is compressed", true},
		"a gap in one of two runs":   {tars.without(second).under("a").with(split(asArchive(images[2]), images[2].layer).under("b")), "a lacks " + second, true},
		"a copy that ends in zeros":  {files{"mirror_000001.tar": archive.without(blobPath(layer)).tar() + strings.Repeat("\x00", 20_000)}, "20000 bytes after its end", false},
		"blobs after the isc_ entry": {numbered(archive.without(blobPath(layer)).with(files{"working-dir/x": ""})), "may go on with " + second, false},
	} {
		t.Run(name, func(t *testing.T) {
			g, p := NewWithT(t), test.files.open(t)
			g.Expect(problemOfCLI(g, check(t, p, false), release.Missing).Err).To(MatchError(ContainSubstring(test.want)))
			if test.warned {
				g.Expect(p.Warnings()).To(ContainElement(ContainSubstring(test.want)))
			} else {
				g.Expect(p.Warnings()).To(BeEmpty())
			}
		})
	}
	t.Run("a tar cut between two entries is noticed, though nothing is missing", func(t *testing.T) {
		g, p := NewWithT(t), tars.with(files{second: whole[:len(whole)-1024]}).open(t)
		g.Expect(p.Warnings()).To(ConsistOf(ContainSubstring(second + " is cut short")))
		g.Expect(check(t, p, true).Status()).To(Equal(release.Present))
	})
	t.Run("a layout's tar that has lost its index is read by digest", func(t *testing.T) {
		packed := asLayout(named(releaseTag), images...).without("index.json", "oci-layout").tar()
		g, p := NewWithT(t), files{"a.tar": packed[:len(packed)-1024]}.open(t)
		g.Expect(errorOf(p.GetManifest(t.Context(), releaseRef, nil))).To(MatchError(And(ContainSubstring("a.tar is cut short"), ContainSubstring("index.json"))))
		g.Expect(p.GetMetadata(t.Context(), components+"@"+string(images[1].top), nil)).To(HaveField("Config.Config.Labels", HaveKeyWithValue("name", "cli")))
	})
}

func TestWhatWasSentEarlierIsNotMissing(t *testing.T) {
	images := newRelease()
	cli := images[1]
	const history = "working-dir/.history/.history-2026-01-01T00:00:00Z"
	for part, d := range map[string]digest.Digest{"layer": cli.layer, "manifest": cli.top} {
		lacking := asArchive(images...).without(blobPath(d))
		listing := files{history: string(digest.FromString("other")) + "\n" + string(d) + "\n"}
		incremental := numbered(lacking, listing).under("second")
		for name, test := range map[string]struct {
			files files
			want  release.Status
		}{
			"the archive's history lists it":         {incremental, release.Unknown},
			"an unpacked archive's history lists it": {lacking.with(listing), release.Unknown},
			"another earlier archive is given":       {incremental.with(numbered(asArchive(images[2])).under("first")), release.Unknown},
			"the earlier archive is given":           {incremental.with(numbered(asArchive(cli)).under("first")), release.Present},
			"the earlier archive lacks it too":       {incremental.with(numbered(asArchive(cli).without(blobPath(d))).under("first")), release.Missing},
			"the history lists only other things":    {numbered(lacking.with(files{history: string(digest.FromString("other"))})), release.Missing},
			"only an older history lists it":         {numbered(lacking.with(listing).with(files{strings.Replace(history, "2026", "2027", 1): ""})), release.Missing},
			"only the history beside the tars does":  {numbered(lacking).with(listing), release.Missing},
		} {
			t.Run(part+": "+name, func(t *testing.T) {
				g, report := NewWithT(t), check(t, test.files.open(t), true)
				g.Expect(report.Status()).To(Equal(test.want))
				if test.want == release.Unknown {
					err := problemOfCLI(g, report, release.Unknown).Err
					g.Expect(err).To(HaveField("Detail", HaveSuffix("add the earlier archive")))
					g.Expect(metadata.Reason(err)).To(Equal("SentEarlier"))
				}
			})
		}
	}
}

func TestNoLinkLeadsOutside(t *testing.T) {
	images := newRelease()
	cli := images[1]
	name := "blobs/sha256/" + cli.layer.Encoded()
	outside := files{"layer": cli.blobs[cli.layer]}
	linking := func(target string) files {
		return asLayout(named(releaseTag), images...).with(files{name: symlinkTo + target})
	}
	for description, f := range map[string]files{
		"a relative link":  linking("../../../layer").under("in").with(outside),
		"an absolute link": linking(outside.writeTo(t.TempDir()) + "/layer").under("in"),
		"a link in a tar":  outside.with(files{"in": linking("../../../layer").with(outside.under("..")).tar()}),
	} {
		t.Run(description, func(t *testing.T) {
			g := NewWithT(t)
			g.Expect(problemOfCLI(g, check(t, f.open(t, "in"), true), release.Unknown).Err).To(MatchError(ContainSubstring("leads outside")))
		})
	}
	t.Run("a link that stays inside is followed", func(t *testing.T) {
		f := linking("../../layer").with(outside)
		NewWithT(t).Expect(check(t, f.open(t), true).Status()).To(Equal(release.Present))
		NewWithT(t).Expect(check(t, files{"a.tar": f.tar()}.open(t), true).Status()).To(Equal(release.Present))
	})
	t.Run("a descriptor's digest is no path", func(t *testing.T) {
		m := must(linking("x").with(outside).open(t).GetManifest(t.Context(), releaseRef, nil))
		NewWithT(t).Expect(m.Blobs.Stat(t.Context(), ocispec.Descriptor{Digest: "sha256:../../layer"})).To(MatchError(metadata.ErrInvalidContent))
	})
}

// withManifest returns an image with another top manifest.
func withManifest(i image, raw string) image {
	i.top = digest.FromString(raw)
	i.manifests = map[digest.Digest]string{i.top: raw}
	return i
}

func TestManifestsThatAreOfNoUse(t *testing.T) {
	for name, test := range map[string]struct {
		raw  string
		want OmegaMatcher
	}{
		"one that is not JSON":  {"<html>", MatchError(errclass.ErrUnreadManifest)},
		"one of schema 1":       {`{"schemaVersion":1}`, MatchError(ContainSubstring("schema 1"))},
		"one past a size limit": {strings.Repeat(" ", 4<<20+1), MatchError(ContainSubstring("limit of 4 MiB"))},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := asStorage(withManifest(newRelease()[0], test.raw)).open(t).GetManifest(t.Context(), releaseRef, nil)
			NewWithT(t).Expect(err).To(And(MatchError(metadata.ErrInvalidContent), HaveField("Attempts", ConsistOf(HaveField("Err", test.want)))))
		})
	}
}

func TestAConfigsDigestOutranksItsSize(t *testing.T) {
	images := newRelease()
	raw := images[0].manifests[images[0].top]
	images[0] = withManifest(images[0], strings.Replace(raw, `"size":`, `"size":1`, 1))
	g, p := NewWithT(t), asStorage(images...).open(t)
	m := must(p.GetManifest(t.Context(), releaseRef, nil))
	g.Expect(m.Config.Size).To(BeNumerically(">", len(images[0].blobs[m.Config.Digest])))
	g.Expect([]release.Status{check(t, p, true).Status(), check(t, p, false).Status()}).To(HaveEach(release.Present))
}

func TestReadingABlob(t *testing.T) {
	origin := fake.NewRegistry()
	origin.AddImage("example.com/app:v1", fake.Image{Files: map[string]string{"a": "b"}})
	app := pull(origin, "example.com/app:v1", "app", "v1")
	manifestIn := func(f files) *metadata.Manifest {
		return must(f.open(t).GetManifest(t.Context(), "example.com/app:v1", nil))
	}
	isCorrupt := And(MatchError(metadata.ErrInvalidContent), HaveField("Attempts", ConsistOf(HaveField("Err", MatchError(errclass.ErrCorrupt)))))

	t.Run("a corrupt one never gives its last byte, and is not opened again", func(t *testing.T) {
		g, m := NewWithT(t), manifestIn(asStorage(app).changed(app.layer, flipped))
		read, err := readBlob(t.Context(), m, m.Layers[0])
		g.Expect(err).To(isCorrupt)
		g.Expect(len(read)).To(BeNumerically("<", m.Layers[0].Size))
		g.Expect(errorOf(m.Blobs.Open(t.Context(), m.Layers[0]))).To(isCorrupt)
	})
	t.Run("it stops when its context ends", func(t *testing.T) {
		m := manifestIn(asStorage(app))
		ctx, cancel := context.WithCancel(t.Context())
		blob := must(m.Blobs.Open(ctx, m.Layers[0]))
		defer blob.Close()
		cancel()
		NewWithT(t).Expect(errorOf(io.ReadAll(blob))).To(And(MatchError(context.Canceled), BeAssignableToTypeOf(&metadata.Error{})))
	})
	t.Run("it fails once the provider is closed", func(t *testing.T) {
		g, p := NewWithT(t), numbered(asArchive(app)).open(t)
		m := must(p.GetManifest(t.Context(), "example.com/app:v1", nil))
		g.Expect(p.Close()).To(Succeed())
		g.Expect(errorOf(m.Blobs.Open(t.Context(), m.Layers[0]))).To(MatchError(HaveSuffix("is closed")))
		g.Expect(errorOf(p.GetManifest(t.Context(), "example.com/app:v1", nil))).To(MatchError(HaveSuffix("is closed")))
	})
}
