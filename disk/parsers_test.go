package disk

import (
	"archive/tar"
	"bytes"
	"io"
	"io/fs"
	"path"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/printable"
)

var someDigest = digest.FromString("some")

// tarOf gives each regular file its own name as its content.
func tarOf(tb testing.TB, headers ...tar.Header) []byte {
	g, packed := NewWithT(tb), &bytes.Buffer{}
	w := tar.NewWriter(packed)
	for _, header := range headers {
		var content []byte
		if header.Typeflag == 0 {
			content, header.Size = []byte(header.Name), int64(len(header.Name))
		}
		g.Expect(w.WriteHeader(&header)).To(Succeed())
		g.Expect(w.Write(content)).To(Equal(len(content)))
	}
	g.Expect(w.Close()).To(Succeed())
	return packed.Bytes()
}

func indexBytes(packed []byte, room int) (*tarFile, error) {
	return indexTar("a.tar", bytes.NewReader(packed), int64(len(packed)), &room)
}

func TestATarThatIsCutAnywhereIsNoticed(t *testing.T) {
	g, packed := NewWithT(t), tarOf(t, tar.Header{Name: "a"}, tar.Header{Name: strings.Repeat("long", 50)}, tar.Header{Name: "d/", Typeflag: tar.TypeDir})
	for length := range packed {
		indexed, err := indexBytes(packed[:length], maxIndexBytes)
		g.Expect(err).To(Succeed())
		g.Expect(indexed.damage).To(HavePrefix("is cut short"), "at %d", length)
	}
	whole, err := indexBytes(packed, maxIndexBytes)
	g.Expect(whole.damage, err).To(BeEmpty())
}

func TestATarsEntries(t *testing.T) {
	g := NewWithT(t)
	packed := tarOf(t, tar.Header{Name: "a"}, tar.Header{Name: "./a"}, tar.Header{Name: "d/e/f"}, tar.Header{Name: "d.txt"}, tar.Header{Name: "d0"}, tar.Header{Name: "../up"},
		tar.Header{Name: "loop", Typeflag: tar.TypeSymlink, Linkname: "loop"}, tar.Header{Name: "pipe", Typeflag: tar.TypeFifo})
	indexed, err := indexBytes(packed, maxIndexBytes)
	g.Expect(err).To(Succeed())
	g.Expect(indexed.list(".")).To(Equal([]entry{{"a", 0}, {"d", fs.ModeDir}, {"d.txt", 0}, {"d0", 0}, {"loop", fs.ModeSymlink}, {"pipe", 0}}))
	later, _ := indexed.stat("a")
	g.Expect(later.read("file", 10)).To(BeEquivalentTo("./a"))
	g.Expect(indexed.stat("loop")).Error().To(MatchError(ContainSubstring("limit of 7 links")))
	g.Expect(indexed.stat("pipe")).Error().To(MatchError(ContainSubstring("not a regular file")))
	g.Expect(indexBytes(packed, 3*entryBytes)).Error().To(MatchError(errIndexFull))
}

func TestASearchStopsAtItsLimits(t *testing.T) {
	largeIndex := tar.Header{Name: strings.Repeat("x", 5000)}
	layout := tarOf(t, largeIndex, tar.Header{Name: "oci-layout"}, tar.Header{Name: "index.json", Typeflag: tar.TypeLink, Linkname: largeIndex.Name})
	storage := tarOf(t, tar.Header{Name: "docker/registry/v2/repositories/a/b/_layers/x"})
	nearlyFull := &store{}
	NewWithT(t).Expect((&search{store: nearlyFull, room: maxIndexBytes}).addTar("a.tar", bytes.NewReader(storage), int64(len(storage)))).To(Succeed())
	nearlyFull.storage.visited = maxRepositories - 1
	for name, test := range map[string]struct {
		search search
		packed []byte
		want   error
	}{
		"of directories":                  {search{store: &store{}, room: maxIndexBytes, searched: maxSearchEntries - 1}, storage, errTooManyEntries},
		"of repositories":                 {search{store: nearlyFull, room: maxIndexBytes}, storage, errTooManyRepositories},
		"of memory, for a layout's index": {search{store: &store{}, room: 12_000}, layout, errIndexFull},
	} {
		t.Run(name, func(t *testing.T) {
			NewWithT(t).Expect(test.search.addTar("b.tar", bytes.NewReader(test.packed), int64(len(test.packed)))).To(MatchError(test.want))
		})
	}
}

type countingReader struct {
	io.ReaderAt
	read int
}

func (c *countingReader) ReadAt(p []byte, offset int64) (int, error) {
	c.read += len(p)
	return c.ReaderAt.ReadAt(p, offset)
}

func TestIndexingReadsNoContent(t *testing.T) {
	g, packed, room := NewWithT(t), &bytes.Buffer{}, maxIndexBytes
	w := tar.NewWriter(packed)
	g.Expect(w.WriteHeader(&tar.Header{Name: "large", Size: 1 << 20})).To(Succeed())
	g.Expect(w.Write(make([]byte, 1<<20))).Error().To(Succeed())
	g.Expect(w.Close()).To(Succeed())
	content := &countingReader{ReaderAt: bytes.NewReader(packed.Bytes())}
	indexed, err := indexTar("a.tar", content, int64(packed.Len()), &room)
	g.Expect(indexed.entries, err).To(HaveLen(1))
	g.Expect(content.read).To(BeNumerically("<=", 8*blockSize))
}

// seekCounter counts the reads that start before the end of the last one.
type seekCounter struct {
	io.ReaderAt
	end       int64
	backwards int
}

func (c *seekCounter) ReadAt(p []byte, offset int64) (int, error) {
	if offset < c.end {
		c.backwards++
	}
	c.end = offset + int64(len(p))
	return c.ReaderAt.ReadAt(p, offset)
}

func TestBlobsAreVerifiedInTheOrderInWhichTheyLie(t *testing.T) {
	g, packed := NewWithT(t), &bytes.Buffer{}
	w := tar.NewWriter(packed)
	for i := range 30 {
		content := bytes.Repeat([]byte{byte(i)}, i*smallFile/10)
		g.Expect(w.WriteHeader(&tar.Header{Name: "blobs/sha256/" + digest.FromBytes(content).Encoded(), Size: int64(len(content))})).To(Succeed())
		g.Expect(w.Write(content)).To(Equal(len(content)))
	}
	g.Expect(w.Close()).To(Succeed())
	content, room := &seekCounter{ReaderAt: bytes.NewReader(packed.Bytes())}, maxIndexBytes
	indexed, err := indexTar("layout.tar", content, int64(packed.Len()), &room)
	g.Expect(err).To(Succeed())

	content.end, content.backwards = 0, 0
	s := newSweep(&store{}, CheckOptions{Deep: true})
	s.addFolders(folder{indexed, "blobs"})
	s.run(t.Context())
	g.Expect(s.bad).To(BeEmpty())
	g.Expect(content.end).To(BeNumerically(">", packed.Len()-3*blockSize))
	g.Expect(content.backwards).To(BeZero())
}

func FuzzTar(f *testing.F) {
	repository := "docker/registry/v2/repositories/app/"
	f.Add(tarOf(f, tar.Header{Name: repository + revisionsDir + "/sha256/" + someDigest.Encoded() + "/link"}, tar.Header{Name: "isc_1"}))
	f.Add(tarOf(f, tar.Header{Name: "oci-layout"}, tar.Header{Name: "index.json", Typeflag: tar.TypeLink, Linkname: "oci-layout"}))
	f.Add(tarOf(f, tar.Header{Name: "v2/a/blobs/" + string(someDigest)}, tar.Header{Name: "v2/a/manifests/v1", Typeflag: tar.TypeSymlink, Linkname: "../.."}))
	f.Fuzz(func(t *testing.T, packed []byte) {
		g := NewWithT(t)
		indexed, err := indexBytes(packed, maxIndexBytes)
		g.Expect(err).To(Succeed())
		for _, e := range indexed.entries {
			g.Expect(fs.ValidPath(e.name)).To(BeTrue())
			g.Expect(indexed.list(path.Dir(e.name))).To(Satisfy(func(entries []entry) bool { return hasEntry(entries, path.Base(e.name)) }))
			if found, err := indexed.stat(e.name); err == nil {
				g.Expect(found.read("file", int64(len(packed)))).To(HaveLen(int(found.size)))
			}
		}
		s := &search{store: &store{}, room: maxIndexBytes}
		var texts []string
		if err := s.addTar("mirror_000001.tar", bytes.NewReader(packed), int64(len(packed))); err != nil {
			texts = append(texts, err.Error())
		}
		for _, text := range append(texts, s.store.faults.explanation()) {
			g.Expect(printable.Text(text)).To(Equal(text))
		}
	})
}

func FuzzLayoutIndex(f *testing.F) {
	f.Add(`{"schemaVersion":2,"manifests":[{"digest":"` + string(someDigest) + `","annotations":{"org.opencontainers.image.ref.name":"a.example/b:c"}}]}`)
	f.Fuzz(func(t *testing.T, raw string) {
		names, _ := parseLayoutIndex([]byte(raw))
		for _, tags := range names.tags {
			for tag, entries := range tags {
				NewWithT(t).Expect(validTag.MatchString(tag), entries[0].digest.Validate()).To(BeTrue())
			}
		}
	})
}

func FuzzHistory(f *testing.F) {
	f.Add(string(someDigest) + "\r\nsha256:0\n")
	f.Fuzz(func(t *testing.T, text string) {
		h := &history{digests: func() ([]digest.Digest, error) { return parseHistory(text + "\n" + string(someDigest)), nil }}
		NewWithT(t).Expect(h.lists(someDigest)).To(BeTrue())
		NewWithT(t).Expect(h.lists("sha256:0")).To(BeFalse())
	})
}

func FuzzDigestFileName(f *testing.F) {
	f.Add("sha256_" + someDigest.Encoded())
	f.Fuzz(func(t *testing.T, name string) {
		if d, ok := parseDigestFileName(name); ok {
			NewWithT(t).Expect(name).To(And(HavePrefix(d.Algorithm().String()), HaveSuffix(d.Encoded()), HaveLen(len(d))))
		}
	})
}

func FuzzConfigMaps(f *testing.F) {
	f.Add("kind: ConfigMap\nbinaryData: {sha256-0-1: eA==}")
	f.Add("kind: ConfigMap\nbinaryData: {sha256-0-1: ''}")
	f.Fuzz(func(t *testing.T, text string) {
		signatures, err := parseConfigMaps(t.Context(), []byte(text), "sha256:0")
		NewWithT(t).Expect(signatures).NotTo(ContainElement(BeEmpty()))
		if err != nil {
			NewWithT(t).Expect(printable.Text(err.Error())).To(Equal(err.Error()))
		}
	})
}
