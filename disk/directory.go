package disk

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"
)

const maxDirectoryEntries = 1 << 20

// directory is a tree in the file system.
type directory struct{ root *os.Root }

func (d directory) path() string { return d.root.Name() }

func (d directory) list(dir string) ([]entry, error) {
	if info, err := d.root.Stat(dir); err != nil {
		return nil, d.explain(err)
	} else if !info.IsDir() {
		return nil, fs.ErrNotExist
	}
	opened, err := d.openFile(dir)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	found, err := opened.ReadDir(maxDirectoryEntries + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, unreadable(d, err)
	}
	if len(found) > maxDirectoryEntries {
		return nil, invalid("a directory in %s has more than the limit of %d entries", nameOf(d), maxDirectoryEntries)
	}
	entries := make([]entry, len(found))
	for i, e := range found {
		entries[i] = entry{e.Name(), e.Type()}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.name, b.name) })
	return entries, nil
}

func (d directory) stat(name string) (file, error) {
	info, err := d.root.Stat(name)
	if err != nil {
		return file{}, d.explain(err)
	}
	if !info.Mode().IsRegular() {
		return file{}, invalid("in %s it is %s, and not a regular file", nameOf(d), describeMode(info.Mode()))
	}
	return file{tree: d, name: name, size: info.Size(), modified: info.ModTime().Unix()}, nil
}

func (d directory) readLink(name string) (string, error) {
	target, err := d.root.Readlink(name)
	return target, d.explain(err)
}

func (d directory) open(f file) (io.ReadCloser, error) { return d.openFile(f.name) }

// readOnly includes O_NONBLOCK, so that opening cannot hang if a FIFO has replaced the file since its stat.
const readOnly = os.O_RDONLY | syscall.O_NONBLOCK

func (d directory) openFile(name string) (*os.File, error) {
	opened, err := d.root.OpenFile(name, readOnly, 0)
	return opened, d.explain(err)
}

func (d directory) explain(err error) error {
	_, isFromSystem := errors.AsType[syscall.Errno](err)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return fs.ErrNotExist
	case isFromSystem, errors.Is(err, fs.ErrClosed):
		return unreadable(d, err)
	}
	return leadsOutside(d) // Package os does not export its error for this.
}
