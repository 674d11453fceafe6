package layers

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
)

const (
	maxFileInMemory = 64 << 20
	// maxDirectoryInMemory bounds all the files that ReadDirectory returns.
	maxDirectoryInMemory = 128 << 20
	maxDirectoryEntries  = 5000
	// maxHeldBack is the size up to which Copy verifies a file before it writes any of it.
	maxHeldBack = 8 << 20
)

var (
	errTooLarge = errors.New("too large")
	errNoRoom   = errors.New("no room")
	errReplaced = errors.New("replaced")
)

// memoryStore holds files in memory, or streams one that is too large for that to a writer.
type memoryStore struct {
	files map[fileID][]byte
	// limit is for each file, and room is what is left for them all.
	limit, room int64
	// overflow may be nil.
	overflow io.Writer
	streamed *fileID
}

func (s *memoryStore) keep(f file, _ string, content io.Reader) error {
	switch {
	case s.streamed != nil:
		return errReplaced
	case f.size > s.room:
		return errNoRoom
	case f.size <= s.limit:
		s.room -= f.size
		s.files[f.id] = make([]byte, f.size)
		_, err := io.ReadFull(content, s.files[f.id])
		return err
	case s.overflow == nil:
		return errTooLarge
	}
	s.streamed = &f.id
	_, err := io.Copy(s.overflow, content)
	return err
}

func (s *memoryStore) drop(id fileID) {
	s.room += int64(len(s.files[id]))
	delete(s.files, id)
}

func (s *memoryStore) final() bool { return s.streamed != nil }

// Read returns files by the names given. Those in needed must exist. Those in optional are looked
// for only in the layers that the needed ones take.
func Read(ctx context.Context, img *metadata.Image, needed, optional []string) (map[string][]byte, error) {
	store := &memoryStore{files: map[fileID][]byte{}, limit: maxFileInMemory, room: math.MaxInt64}
	im, err := newImage(img, store)
	if err != nil {
		return nil, err
	}
	names := map[string]urgency{}
	for _, name := range optional {
		names[name] = incidental
	}
	for _, name := range needed {
		names[name] = required
	}
	found, err := im.fetch(ctx, names)
	if err != nil {
		return nil, im.explainLimit(err)
	}
	contents, given := make(map[string][]byte, len(found)), map[fileID]bool{}
	for name, f := range found {
		if contents[name] = store.files[f.id]; given[f.id] {
			contents[name] = slices.Clone(contents[name])
		}
		given[f.id] = true
	}
	return contents, nil
}

// ReadDirectory returns the files under the directory that has the file last, by their whole names.
// Layers below the one with that file are not read. Names that link to one file share its bytes.
func ReadDirectory(ctx context.Context, img *metadata.Image, last string) (map[string][]byte, error) {
	store := &memoryStore{files: map[fileID][]byte{}, limit: maxFileInMemory, room: maxDirectoryInMemory}
	im, err := newImage(img, store)
	if err != nil {
		return nil, err
	}
	names, err := im.match(ctx, []glob{{base: parent(last)}}, last)
	if err != nil {
		return nil, im.explainLimit(err)
	}
	if len(names) > maxDirectoryEntries {
		return nil, im.invalid("a directory has more than the limit of %d entries for reading into memory", maxDirectoryEntries)
	}
	names[last] = required
	found, err := im.fetch(ctx, names)
	if err != nil {
		return nil, im.explainLimit(err)
	}
	contents, total := make(map[string][]byte, len(found)), int64(0)
	for name, f := range found {
		contents[name], total = store.files[f.id], total+f.size
	}
	if total > maxDirectoryInMemory { // Whoever reads them all reads a linked file once for each name.
		return nil, im.explainLimit(errNoRoom)
	}
	return contents, nil
}

func (im *image) explainLimit(err error) error {
	switch {
	case errors.Is(err, errTooLarge):
		return im.invalid("a file is larger than the limit of %d MiB for reading into memory", maxFileInMemory>>20)
	case errors.Is(err, errNoRoom):
		return im.invalid("a directory is larger than the limit of %d MiB for reading into memory", maxDirectoryInMemory>>20)
	}
	return err
}

// Copy writes one file to w, in bounded memory.
func Copy(ctx context.Context, img *metadata.Image, name string, w io.Writer) error {
	store := &memoryStore{files: map[fileID][]byte{}, limit: maxHeldBack, room: math.MaxInt64, overflow: w}
	im, err := newImage(img, store)
	if err != nil {
		return err
	}
	found, err := im.fetch(ctx, map[string]urgency{name: required})
	switch {
	case errors.Is(err, errReplaced), err == nil && store.streamed != nil && *store.streamed != found[name].id:
		return im.invalid("%s is replaced within its layer, after its first content was written", printable.Quote(name))
	case err != nil || store.streamed != nil:
		return err
	}
	_, err = w.Write(store.files[found[name].id])
	return err
}
