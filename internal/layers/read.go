package layers

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
)

const (
	maxFileInMemory = 64 << 20
	// maxHeldBack is the size up to which Copy verifies a file before it writes any of it.
	maxHeldBack = 8 << 20
)

var (
	errTooLarge = errors.New("too large")
	errReplaced = errors.New("replaced")
)

// memoryStore holds files in memory, or streams one that is too large for that to a writer.
type memoryStore struct {
	files map[fileID][]byte
	limit int64
	// overflow may be nil.
	overflow io.Writer
	streamed *fileID
}

func (s *memoryStore) keep(f file, content io.Reader) error {
	switch {
	case s.streamed != nil:
		return errReplaced
	case f.size <= s.limit:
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

func (s *memoryStore) drop(id fileID) { delete(s.files, id) }

func (s *memoryStore) final() bool { return s.streamed != nil }

// Read returns files by the names given. Those in needed must exist. Those in optional are looked
// for only in the layers that the needed ones take.
func Read(ctx context.Context, img *metadata.Image, needed, optional []string) (map[string][]byte, error) {
	store := &memoryStore{files: map[fileID][]byte{}, limit: maxFileInMemory}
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
	if errors.Is(err, errTooLarge) {
		return nil, im.invalid("a file is larger than the limit of %d MiB for reading into memory", maxFileInMemory>>20)
	} else if err != nil {
		return nil, err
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

// Copy writes one file to w, in bounded memory.
func Copy(ctx context.Context, img *metadata.Image, name string, w io.Writer) error {
	store := &memoryStore{files: map[fileID][]byte{}, limit: maxHeldBack, overflow: w}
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
