package layers

import (
	"context"
	"io"
	"strings"

	"github.com/releasemeta/releasemeta/metadata"
)

// parsingStore keeps what a parser makes of each file, and not the file.
type parsingStore[T any] struct {
	parse  func(name string, content io.Reader) (T, error)
	parsed map[fileID]T
}

func (s parsingStore[T]) keep(f file, name string, content io.Reader) (err error) {
	s.parsed[f.id], err = s.parse(name, content)
	return err
}

func (s parsingStore[T]) drop(id fileID) { delete(s.parsed, id) }

func (parsingStore[T]) final() bool { return false }

// ParseDirectory streams each file under a directory through parse, and returns the results by the files' names below
// it. parse may also be given files that turn out to be deleted or corrupt, so it should keep a file's fault in its
// result. Its error ends the reading.
func ParseDirectory[T any](ctx context.Context, img *metadata.Image, dir string, parse func(name string, content io.Reader) (T, error)) (map[string]T, error) {
	store := parsingStore[T]{parse, map[fileID]T{}}
	im, err := newImage(img, store)
	if err != nil {
		return nil, err
	}
	dir = clean(dir)
	names, err := im.match(ctx, []glob{{base: dir}}, "")
	if err != nil {
		return nil, err
	}
	found, err := im.fetch(ctx, names)
	if err != nil {
		return nil, err
	}
	results := make(map[string]T, len(found))
	for name, f := range found {
		results[strings.TrimPrefix(name, dir+"/")] = store.parsed[f.id]
	}
	return results, nil
}
