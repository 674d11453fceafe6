package disk

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
)

const (
	blockSize = 512
	// endMarkerSize is the two blocks of zeros that end a tar.
	endMarkerSize = 2 * blockSize
	// maxIndexBytes bounds the memory for all tars' entries and layouts' indexes. It holds about a million entries.
	maxIndexBytes = 256 << 20
	entryBytes    = 96
	maxLinkHops   = 8
)

var errIndexFull = fmt.Errorf("the tars and layouts have more entries than fit the limit of %d MiB", maxIndexBytes>>20)

// tarFile is a tree in an uncompressed tar, which is read in place.
type tarFile struct {
	name    string
	content io.ReaderAt
	// entries are sorted by name, and leave out directories.
	entries []tarEntry
	// lastName is that of the entry that was written last.
	lastName string
	// damage says why the tar could not be read to its end. It is worded to follow the tar's name.
	damage string
	// readErr is set if it was the system that would not read it.
	readErr error
	// isArchive says that it is one of oc-mirror's.
	isArchive bool
	size      int64
	// trailing is the number of bytes after the end marker.
	trailing int64
}

type tarEntry struct {
	name, target           string
	offset, size, modified int64
	kind                   byte
}

// indexTar reads a tar's headers, and seeks past all else. It subtracts the memory that the entries take from room.
func indexTar(name string, content io.ReaderAt, size int64, room *int) (*tarFile, error) {
	t, section := &tarFile{name: name, content: content, size: size}, io.NewSectionReader(content, 0, size)
	reader := tar.NewReader(section)
	for next := int64(0); ; {
		header, err := reader.Next()
		offset, _ := section.Seek(0, io.SeekCurrent) // This cannot fail.
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			t.finish(err, next, offset, size)
			return t, nil
		}
		if *room -= entryBytes + len(header.Name) + len(header.Linkname); *room < 0 {
			return nil, errIndexFull
		}
		e := newTarEntry(header, offset)
		if e.size > size-offset {
			t.finish(io.ErrUnexpectedEOF, next, offset, size)
			return t, nil
		}
		next = offset + (e.size+blockSize-1)/blockSize*blockSize
		if e.kind != tar.TypeDir && e.name != "." && fs.ValidPath(e.name) {
			t.entries, t.lastName = append(t.entries, e), e.name
		}
	}
}

func newTarEntry(header *tar.Header, offset int64) tarEntry {
	// The names may be substrings of a large extended header, which cloning lets the garbage collector free.
	e := tarEntry{
		name: strings.Clone(cleanName(header.Name)), target: strings.Clone(header.Linkname),
		offset: offset, modified: header.ModTime.Unix(), kind: header.Typeflag,
	}
	for key := range header.PAXRecords {
		if strings.HasPrefix(key, "GNU.sparse.") {
			e.kind = tar.TypeGNUSparse
		}
	}
	if e.kind == tar.TypeReg {
		e.size = header.Size
	}
	return e
}

func cleanName(name string) string { return path.Clean(strings.TrimLeft(name, "/")) }

// finish records why reading stopped at offset, where a header was due at next, and sorts the entries.
func (t *tarFile) finish(err error, next, offset, size int64) {
	switch _, isFromSystem := errors.AsType[*fs.PathError](err); {
	case errors.Is(err, io.EOF) && offset >= next+endMarkerSize && t.hasEndMarker(offset):
		t.trailing = size - offset
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		t.damage = fmt.Sprintf("is cut short, at %d bytes", size)
	case isFromSystem:
		t.damage, t.readErr = fmt.Sprintf("cannot be read past byte %d: %s", next, reason(err)), errUnreadable
	default:
		t.damage = fmt.Sprintf("has a damaged header at byte %d, which hides the files after it", next)
	}
	// Of two entries with one name the later counts, as it does when a tar is unpacked.
	slices.SortFunc(t.entries, func(a, b tarEntry) int {
		return cmp.Or(strings.Compare(a.name, b.name), cmp.Compare(b.offset, a.offset))
	})
	t.entries = slices.CompactFunc(t.entries, func(a, b tarEntry) bool { return a.name == b.name })
}

// hasEndMarker reports whether the two zero blocks that end a tar come just before end. Package tar returns io.EOF
// both for that marker and for a file that is cut between two entries.
func (t *tarFile) hasEndMarker(end int64) bool {
	var blocks [endMarkerSize]byte
	n, _ := t.content.ReadAt(blocks[:], end-endMarkerSize)
	return n == endMarkerSize && blocks == [endMarkerSize]byte{}
}

func isArchiveTar(in tree) bool {
	t, ok := in.(*tarFile)
	return ok && t.isArchive
}

func (t *tarFile) path() string { return t.name }

// find returns the position of the first entry that does not sort before name.
func (t *tarFile) find(name string) (i int, isExact bool) {
	return slices.BinarySearchFunc(t.entries, name, func(e tarEntry, name string) int { return strings.Compare(e.name, name) })
}

func (t *tarFile) list(dir string) (entries []entry, _ error) {
	prefix := dir + "/"
	if dir == "." {
		prefix = ""
	}
	for i, _ := t.find(prefix); i < len(t.entries) && strings.HasPrefix(t.entries[i].name, prefix); {
		name, _, isDir := strings.Cut(t.entries[i].name[len(prefix):], "/")
		e := entry{name: name}
		if isDir {
			e.kind = fs.ModeDir
			i, _ = t.find(prefix + name + "0") // "0" follows "/", so this skips all that is below.
		} else {
			if t.entries[i].kind == tar.TypeSymlink {
				e.kind = fs.ModeSymlink
			}
			i++
		}
		entries = append(entries, e)
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return strings.Compare(a.name, b.name) })
	return entries, nil
}

func (t *tarFile) stat(name string) (file, error) {
	for range maxLinkHops {
		i, exists := t.find(name)
		if !exists {
			return file{}, fs.ErrNotExist
		}
		switch e := t.entries[i]; e.kind {
		case tar.TypeReg:
			return file{tree: t, name: e.name, offset: e.offset, size: e.size, modified: e.modified}, nil
		case tar.TypeLink:
			name = cleanName(e.target)
		case tar.TypeSymlink:
			name = path.Join(path.Dir(name), e.target)
			if path.IsAbs(e.target) || !fs.ValidPath(name) {
				return file{}, leadsOutside(t)
			}
		case tar.TypeGNUSparse:
			return file{}, invalid("in %s it is a sparse entry, which cannot be read in place: make the tar without --sparse", nameOf(t))
		default:
			return file{}, invalid("in %s it is not a regular file", nameOf(t))
		}
	}
	return file{}, invalid("in %s it is behind more than the limit of %d links", nameOf(t), maxLinkHops-1)
}

func (t *tarFile) readLink(name string) (string, error) {
	i, exists := t.find(name)
	if !exists {
		return "", fs.ErrNotExist
	}
	return t.entries[i].target, nil
}

func (t *tarFile) open(f file) (io.ReadCloser, error) {
	return io.NopCloser(io.NewSectionReader(t.content, f.offset, f.size)), nil
}
