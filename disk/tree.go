package disk

import (
	"errors"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/internal/printable"
)

// tree is a directory or a tar. Names are separated by slashes, and none leads out of the tree.
type tree interface {
	// path is where the tree is on disk.
	path() string
	// list returns a directory's entries, in the order of their names.
	list(dir string) ([]entry, error)
	// stat returns a regular file, and follows links to it.
	stat(name string) (file, error)
	readLink(name string) (string, error)
	open(file) (io.ReadCloser, error)
}

type entry struct {
	name string
	kind fs.FileMode
}

func hasDirectory(entries []entry, name string) bool {
	return slices.Contains(entries, entry{name, fs.ModeDir})
}

func hasEntry(entries []entry, name string) bool {
	return slices.ContainsFunc(entries, func(e entry) bool { return e.name == name })
}

// file is a regular file in a tree.
type file struct {
	tree tree
	name string
	// offset is where its content starts in a tar, and modified is in Unix seconds.
	offset, size, modified int64
}

// read returns all of a file that has at most limit bytes. what is its name for errors.
func (f file) read(what string, limit int64) ([]byte, error) {
	if f.size > limit {
		return nil, tooLarge(what, f.tree, limit)
	}
	content, err := f.tree.open(f)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	data := make([]byte, f.size)
	if _, err := io.ReadFull(content, data); err != nil {
		return nil, unreadable(f.tree, err)
	}
	return data, nil
}

// folder is a directory in a tree.
type folder struct {
	tree tree
	dir  string
}

func (f folder) sub(names ...string) folder {
	return folder{f.tree, path.Join(f.dir, path.Join(names...))}
}

// list returns no entries, and no error, if the folder does not exist.
func (f folder) list() ([]entry, error) {
	entries, err := f.tree.list(f.dir)
	return entries, unlessAbsent(err)
}

func (f folder) stat(names ...string) (file, error) { return f.tree.stat(f.sub(names...).dir) }

// walk calls visit for each entry below the folder that is no directory, with its name from the folder on.
func (f folder) walk(visit func(name string) error) error { return f.walkBelow("", visit) }

func (f folder) walkBelow(dir string, visit func(name string) error) error {
	const maxDepth = 64
	entries, err := f.sub(dir).list()
	for i := 0; i < len(entries) && err == nil; i++ {
		if name := path.Join(dir, entries[i].name); !entries[i].kind.IsDir() {
			err = visit(name)
		} else if strings.Count(name, "/") < maxDepth {
			err = f.walkBelow(name, visit)
		}
	}
	return err
}

func (f folder) path() string { return filepath.Join(f.tree.path(), filepath.FromSlash(f.dir)) }

// String returns a path that is safe to print.
func (f folder) String() string { return printable.Short(f.path()) }

func unlessAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
