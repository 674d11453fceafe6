package registryclient_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
)

// layer makes a tar archive of entries: "name=content", "dir/", "symlink->target" or "hardlink=>target".
func layer(entries ...string) []byte {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, entry := range entries {
		name, content, _ := strings.Cut(entry, "=")
		header := &tar.Header{Name: name, Mode: 0o644}
		if from, to, ok := strings.Cut(entry, "->"); ok {
			header.Typeflag, header.Name, header.Linkname, content = tar.TypeSymlink, from, to, ""
		} else if to, ok := strings.CutPrefix(content, ">"); ok {
			header.Typeflag, header.Linkname, content = tar.TypeLink, to, ""
		} else if strings.HasPrefix(content, "#!") {
			header.Mode = 0o4755
		}
		header.Size = int64(len(content))
		must(0, w.WriteHeader(header))
		must(io.WriteString(w, content))
	}
	must(0, w.Close())
	return archive.Bytes()
}

// imageOf puts an image of exactly these blobs, the base first, on both mirrors.
func (s *site) imageOf(t testing.TB, blobs ...[]byte) *metadata.Image {
	manifest := ocispec.Manifest{Config: s.AddBlob(m1, ocispec.MediaTypeImageConfig, []byte("{}"))}
	manifest.SchemaVersion = 2
	for _, blob := range blobs {
		manifest.Layers = append(manifest.Layers, s.AddBlob(m1, ocispec.MediaTypeImageLayerGzip, blob))
	}
	s.AddManifest(m1+":files", ocispec.MediaTypeImageManifest, must(json.Marshal(manifest)))
	s.Copy(m1, m2)
	defer s.TakeRequests()
	return must(s.client.GetMetadata(t.Context(), source+":files", nil, metadata.Fresh()))
}

func gzipped(parts ...[]byte) []byte {
	var out bytes.Buffer
	for _, part := range parts {
		w := gzip.NewWriter(&out)
		must(w.Write(part))
		must(0, w.Close())
	}
	return out.Bytes()
}

func TestExtractImageFiles(t *testing.T) {
	const absent = ""
	plain := layer("f=x")
	zstdFrame := must(zstd.NewWriter(nil)).EncodeAll(plain, nil)
	for _, test := range []struct {
		name       string
		layers     [][]byte
		path, want string
		downloads  int
	}{
		{"plain tar", [][]byte{plain}, "f", "x", 1},
		{"gzip, in two members", [][]byte{gzipped(plain[:100], plain[100:])}, "f", "x", 1},
		{"zstd", [][]byte{zstdFrame}, "f", "x", 1},
		{"zstd after a skippable frame", [][]byte{append([]byte{0x50, 0x2a, 0x4d, 0x18, 1, 0, 0, 0, 9}, zstdFrame...)}, "f", "x", 1},
		{"names that start with ./", [][]byte{layer("./", "./d/", "./d/f=x")}, "/d/f", "x", 1},
		{"a name that climbs out", [][]byte{layer("../../d/f=x")}, "./d/../../d/f", "x", 1},
		{"the top layer wins, and the base is not read", [][]byte{layer("d/f=old"), layer("d/f=new")}, "d/f", "new", 1},
		{"a lower layer", [][]byte{layer("base=1"), layer("d/f=x"), layer("d/other=1")}, "d/f", "x", 2},
		{"the last entry wins", [][]byte{layer("f=old", "f=new")}, "f", "new", 1},
		{"a missing file", [][]byte{plain, layer("other=1")}, "absent", absent, 2},
		{"a whiteout", [][]byte{layer("d/f=x"), layer("d/.wh.f=")}, "d/f", absent, 1},
		{"a whiteout of a parent", [][]byte{layer("d/e/f=x"), layer(".wh.d=")}, "d/e/f", absent, 1},
		{"a whiteout is no file", [][]byte{layer(".wh.f=")}, ".wh.f", absent, 1},
		{"a whiteout spares its own layer", [][]byte{layer("f=old"), layer("f=new", ".wh.f=")}, "f", "new", 1},
		{"an opaque directory", [][]byte{layer("d/e/f=x"), layer("d/e/g=1", "d/.wh..wh..opq=")}, "d/e/f", absent, 1},
		{"an opaque directory spares its own layer", [][]byte{layer("d/f=old"), layer("d/f=new", "d/.wh..wh..opq=")}, "d/f", "new", 1},
		{"a file hides a lower directory", [][]byte{layer("d/f=x"), layer("d=file"), layer("d/g=1")}, "d/f", absent, 2},
		{"a hard link", [][]byte{layer("d/target=x", "f=>d/target")}, "f", "x", 2},
		{"a hard link keeps what it was made to", [][]byte{layer("target=old", "f=>target", "target=mid"), layer("target=new")}, "f", "old", 3},
		{"a hard link to a lower layer", [][]byte{layer("target=old"), layer("f=>target"), layer("target=new")}, "f", "old", 3},
		{"a relative link, into a lower layer", [][]byte{layer("d/target=x"), layer("e/f->../d/target")}, "e/f", "x", 2},
		{"an absolute link, into a higher layer", [][]byte{layer("e/f->/target", "target=old"), layer("target=new")}, "e/f", "new", 3},
		{"a link as a parent", [][]byte{layer("usr/bin/f=x"), layer("bin->usr/bin")}, "bin/f", "x", 2},
		{"a link stays inside the image", [][]byte{layer("etc/passwd=inside"), layer("f->../../../etc/passwd")}, "f", "inside", 2},
		{"a dangling link", [][]byte{layer("f->nowhere")}, "f", absent, 1},
	} {
		t.Run(test.name, func(t *testing.T) {
			g, s := NewWithT(t), newSite()
			image := s.imageOf(t, test.layers...)
			files, err := registryclient.ExtractImageFiles(t.Context(), image, test.path)
			g.Expect(s.Requests()).To(HaveLen(test.downloads))
			var streamed strings.Builder
			streamErr := registryclient.ExtractImageFile(t.Context(), image, test.path, &streamed)
			g.Expect(streamed.String()).To(Equal(test.want))
			if test.want == absent {
				g.Expect([]error{err, streamErr}).To(HaveEach(MatchError(fs.ErrNotExist)))
			} else {
				g.Expect(files, err, streamErr).To(Equal(map[string][]byte{test.path: []byte(test.want)}))
			}
		})
	}
}

func TestExtractionFailures(t *testing.T) {
	huge := func(size int64) []byte {
		var header bytes.Buffer
		must(0, tar.NewWriter(&header).WriteHeader(&tar.Header{Name: "f", Size: size, Format: tar.FormatGNU}))
		return header.Bytes()
	}
	for name, test := range map[string]struct {
		layer []byte
		want  string
	}{
		"a directory":         {layer("f/"), "open f: not a regular file"},
		"a loop of links":     {layer("f->g", "g->f"), "open f: too many links"},
		"a winding link":      {layer("d/", "f->"+strings.Repeat("d/../", 300)), "too many links or path elements"},
		"no archive":          {bytes.Repeat([]byte("junk"), 200), "not a readable archive"},
		"half an archive":     {gzipped(layer("f=x"))[:30], "not a readable archive"},
		"a file over 64 MiB":  {huge(64<<20 + 1), "limit of 64 MiB"},
		"a layer over 64 GiB": {huge(1 << 62), "more than 64 GiB"},
		"an endless path":     {layer(strings.Repeat("d/", 3000) + "f=x"), "longer than 4096 bytes"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := registryclient.ExtractImageFiles(t.Context(), newSite().imageOf(t, test.layer), "f")
			NewWithT(t).Expect(err).To(And(MatchError(ContainSubstring(test.want)), Not(MatchError(fs.ErrNotExist))))
		})
	}

	t.Run("a corrupt layer is read from the next mirror, and with none left nothing is written", func(t *testing.T) {
		g, s := NewWithT(t), newSite()
		content := strings.Repeat("x", 10000) // The changed byte is in here, where tar cannot notice it.
		image := s.imageOf(t, layer("f="+content))
		s.Fail(m1Host, fake.CorruptBody())
		g.Expect(registryclient.ExtractImageFiles(t.Context(), image, "f")).To(HaveKeyWithValue("f", []byte(content)))

		s.Fail(m2Host, fake.CorruptBody())
		var out bytes.Buffer
		g.Expect(registryclient.ExtractImageFile(t.Context(), image, "f", &out)).To(MatchError(metadata.ErrInvalidContent))
		g.Expect(out.Len()).To(BeZero())
	})

	t.Run("a streamed file that turns out wrong is an error, and is not written twice", func(t *testing.T) {
		g, s := NewWithT(t), newSite()
		large := "f=" + strings.Repeat("x", 9<<20)
		g.Expect(registryclient.ExtractImageFile(t.Context(), s.imageOf(t, layer(large, "f=new")), "f", io.Discard)).To(MatchError(ContainSubstring("replaced within its layer")))
		image := s.imageOf(t, layer(large))
		s.Fail(m1Host, fake.CorruptBody())
		g.Expect(registryclient.ExtractImageFile(t.Context(), image, "f", io.Discard)).To(MatchError(metadata.ErrInvalidContent))
		g.Expect(s.Requests()).To(HaveLen(1))
	})

	t.Run("a writer's error is returned as it is", func(t *testing.T) {
		reader, writer := io.Pipe()
		full := errors.New("disk full")
		reader.CloseWithError(full)
		NewWithT(t).Expect(registryclient.ExtractImageFile(t.Context(), newSite().imageOf(t, layer("f=x")), "f", writer)).To(MatchError(full))
	})

	t.Run("no image is an error", func(t *testing.T) {
		NewWithT(t).Expect([]error{errorOf(registryclient.ExtractImageFiles(t.Context(), nil, "f")), errorOf(registryclient.ExtractImageFiles(t.Context(), &metadata.Image{}, "f"))}).To(HaveEach(HaveOccurred()))
	})
}

func TestStreamingALargeFileTakesLittleMemory(t *testing.T) {
	const mebibytes = 1024
	var header bytes.Buffer
	must(0, tar.NewWriter(&header).WriteHeader(&tar.Header{Name: "big", Size: mebibytes << 20}))
	encoder := must(zstd.NewWriter(nil))
	frames := slices.Concat(encoder.EncodeAll(header.Bytes(), nil), bytes.Repeat(encoder.EncodeAll(make([]byte, 8<<20), nil), mebibytes/8))
	image := newSite().imageOf(t, frames)

	var before, after runtime.MemStats
	var written counter
	runtime.ReadMemStats(&before)
	err := registryclient.ExtractImageFile(t.Context(), image, "big", &written)
	runtime.ReadMemStats(&after)
	NewWithT(t).Expect(written, err).To(BeEquivalentTo(mebibytes << 20))
	t.Logf("streaming 1 GiB allocated %.1f MB in all", float64(after.TotalAlloc-before.TotalAlloc)/1e6)
	NewWithT(t).Expect(after.TotalAlloc - before.TotalAlloc).To(BeNumerically("<", 50e6))
}

type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

// treeOf returns every file under dir, and fails on anything but files and directories.
func treeOf(g Gomega, dir string) map[string]string {
	tree := map[string]string{}
	g.Expect(fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			g.Expect(entry.Type().IsRegular()).To(BeTrue(), path)
			tree[path] = string(must(os.ReadFile(filepath.Join(dir, path))))
		}
		return err
	})).To(Succeed())
	return tree
}

func TestExtractImageFilesToDir(t *testing.T) {
	layers := [][]byte{
		layer("usr/bin/tool=#!tool", "m/gone.yaml=1", "m/a.yaml=old", "sealed/old=1", "bin->usr/bin"),
		layer("m/.wh.gone.yaml=", "m/a.yaml=a", "m/b.json=b", "m/sub/c.yaml=c", "m/hard.yaml=>m/a.yaml", "m/out.yaml->/etc/passwd", "m/tool->/bin/tool",
			"../../escape=e", "sealed/.wh..wh..opq=", "sealed/new=n"),
	}
	for _, test := range []struct {
		patterns  []string
		want      map[string]string
		downloads int
	}{
		{[]string{"m/*.yaml"}, map[string]string{"m/a.yaml": "a", "m/hard.yaml": "a"}, 2},
		{[]string{"/m/"}, map[string]string{"m/a.yaml": "a", "m/hard.yaml": "a", "m/b.json": "b", "m/sub/c.yaml": "c", "m/tool": "#!tool"}, 3},
		{[]string{"m/s*", "esc*"}, map[string]string{"m/sub/c.yaml": "c", "escape": "e"}, 2},
		{[]string{"bin/*"}, map[string]string{"bin/tool": "#!tool"}, 3},
		{[]string{"sealed", "m/b.json"}, map[string]string{"sealed/new": "n", "m/b.json": "b"}, 1},
	} {
		t.Run(strings.Join(test.patterns, " "), func(t *testing.T) {
			g, s, parent := NewWithT(t), newSite(), t.TempDir()
			names, err := registryclient.ExtractImageFilesToDir(t.Context(), s.imageOf(t, layers...), filepath.Join(parent, "a", "out"), test.patterns...)
			g.Expect(names, err).To(HaveLen(len(test.want)))
			g.Expect(treeOf(g, filepath.Join(parent, "a", "out"))).To(Equal(test.want))
			g.Expect(treeOf(g, parent)).To(HaveLen(len(test.want)))
			g.Expect(s.Requests()).To(HaveLen(test.downloads))
		})
	}

	t.Run("a program stays executable, and loses setuid", func(t *testing.T) {
		dir := t.TempDir()
		must(registryclient.ExtractImageFilesToDir(t.Context(), newSite().imageOf(t, layers...), dir, "usr"))
		NewWithT(t).Expect(must(os.Stat(filepath.Join(dir, "usr/bin/tool"))).Mode() & (fs.ModeSetuid | 0o100)).To(BeEquivalentTo(0o100))
	})

	t.Run("links that are already in the directory lead nothing out of it", func(t *testing.T) {
		g, dir, outside := NewWithT(t), t.TempDir(), t.TempDir()
		g.Expect(os.Symlink(outside, filepath.Join(dir, "m"))).To(Succeed())
		g.Expect(os.Symlink(filepath.Join(outside, "file"), filepath.Join(dir, "escape"))).To(Succeed())
		image := newSite().imageOf(t, layers...)
		g.Expect(errorOf(registryclient.ExtractImageFilesToDir(t.Context(), image, dir, "m"))).To(HaveOccurred())
		g.Expect(registryclient.ExtractImageFilesToDir(t.Context(), image, dir, "escape")).To(Equal([]string{"escape"}))
		g.Expect(os.ReadDir(outside)).To(BeEmpty())
	})

	t.Run("a failure leaves the directory as it was", func(t *testing.T) {
		g, s, dir := NewWithT(t), newSite(), t.TempDir()
		g.Expect(os.WriteFile(filepath.Join(dir, "escape"), []byte("mine"), 0o600)).To(Succeed())
		image := s.imageOf(t, layers...)
		g.Expect(errorOf(registryclient.ExtractImageFilesToDir(t.Context(), image, dir, "none*"))).To(MatchError(fs.ErrNotExist))
		g.Expect(errorOf(registryclient.ExtractImageFilesToDir(t.Context(), image, dir, "m/["))).To(MatchError(ContainSubstring("syntax error")))
		g.Expect(errorOf(registryclient.ExtractImageFilesToDir(t.Context(), s.imageOf(t, layer("escape=e", "z\xe9=1")), dir, "/"))).To(MatchError(ContainSubstring("not a file name")))
		for _, repository := range []string{m1, m2} {
			s.Delete(repository + "@" + string(digest.FromBytes(layers[0])))
		}
		g.Expect(errorOf(registryclient.ExtractImageFilesToDir(t.Context(), image, dir, "/"))).To(MatchError(metadata.ErrNotFound))
		g.Expect(treeOf(g, dir)).To(Equal(map[string]string{"escape": "mine"}))
		g.Expect(os.ReadDir(dir)).To(HaveLen(1))
	})
}

type failingWriter struct{}

func (failingWriter) Write([]byte) (int, error) { return 0, fs.ErrClosed }

func TestAFailedWriteDoesNotWaitForTheDownload(t *testing.T) {
	inBubble(t, "which has stalled", func(t *testing.T, g *WithT) {
		s := newSite()
		image := s.imageOf(t, layer("big="+strings.Repeat("x", 9<<20)))
		s.Fail(m1, fake.StallBody())
		g.Expect(timed(func() {
			g.Expect(registryclient.ExtractImageFile(t.Context(), image, "big", failingWriter{})).To(MatchError(fs.ErrClosed))
		})).To(BeZero())
	})
}
