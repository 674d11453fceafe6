package layers

import (
	"archive/tar"
	"errors"
	"io/fs"
	"path"
	"strings"
)

const (
	whiteoutPrefix = ".wh."
	opaqueMarker   = ".wh..wh..opq"
	// maxLinks is Linux's limit on the links followed for one path.
	maxLinks = 40
	// maxElements bounds the work for one path, with all that its links add.
	maxElements = 256
)

var (
	errUnscanned    = errors.New("it depends on a layer that has not been read")
	errTooManyLinks = errors.New("too many links or path elements")
)

type kind int

const (
	directory kind = iota
	regular
	symlink
	// lowerLink is a hard link to a file in a lower layer.
	lowerLink
	special
)

type node struct {
	kind kind
	file file
	link string
}

// listing is what one layer holds, by clean path: no leading slash, and "" for the root.
type listing struct {
	nodes map[string]node
	// whiteouts are the paths that this layer deletes from the layers below, and opaque the directories whose lower
	// content it hides.
	whiteouts, opaque map[string]bool
}

func newListing() *listing {
	return &listing{nodes: map[string]node{}, whiteouts: map[string]bool{}, opaque: map[string]bool{}}
}

// clean keeps ".." inside the root.
func clean(name string) string { return path.Clean("/" + name)[1:] }

func parent(name string) string { return name[:max(strings.LastIndexByte(name, '/'), 0)] }

func join(dir, name string) string { return strings.TrimPrefix(dir+"/"+name, "/") }

// add records a tar entry, and returns the number of paths that are new.
func (l *listing) add(name string, header *tar.Header, id fileID) (paths int) {
	dir, base := parent(name), path.Base(name)
	switch deleted, isWhiteout := strings.CutPrefix(base, whiteoutPrefix); {
	case base == opaqueMarker:
		l.opaque[dir] = true
	case isWhiteout:
		l.whiteouts[join(dir, deleted)] = true
	default:
		l.nodes[name] = l.node(header, id)
	}
	// A tar need not list a file's parent directories, so add any that are missing.
	for paths = 1; dir != ""; dir, paths = parent(dir), paths+1 {
		if _, listed := l.nodes[dir]; listed {
			break
		}
		l.nodes[dir] = node{kind: directory}
	}
	return paths
}

func (l *listing) node(header *tar.Header, id fileID) node {
	n := node{kind: special, file: file{id, header.Size, header.FileInfo().Mode().Perm()}}
	switch header.Typeflag {
	case tar.TypeDir:
		n.kind = directory
	case tar.TypeReg, tar.TypeGNUSparse:
		n.kind = regular
	case tar.TypeSymlink:
		n.kind, n.link = symlink, strings.Clone(header.Linkname)
	case tar.TypeLink:
		if earlier, ok := l.nodes[clean(header.Linkname)]; ok {
			return earlier
		}
		n.kind, n.link = lowerLink, "/"+header.Linkname
	}
	return n
}

// hidesUnder reports whether the layer hides all that lower layers have under dir.
func (l *listing) hidesUnder(dir string) bool {
	for ; ; dir = parent(dir) {
		if n, listed := l.nodes[dir]; l.opaque[dir] || l.whiteouts[dir] || listed && n.kind != directory {
			return true
		}
		if dir == "" {
			return false
		}
	}
}

// find returns what is at a path, looking from layer number top downwards. None of the path's parents may be a
// link.
func (im *image) find(name string, top int) (node, error) {
	for layer := top; layer < len(im.layers); layer++ {
		if layer >= len(im.listings) {
			return node{}, errUnscanned
		}
		l := im.listings[layer]
		if n, ok := l.nodes[name]; ok {
			return n, nil
		}
		if l.whiteouts[name] || l.hidesUnder(parent(name)) {
			break
		}
	}
	return node{}, fs.ErrNotExist
}

// resolve follows a name's links, and returns the path that it leads to and what is there. With
// errUnscanned, the path is where it leads if the remaining layers hold no more links.
func (im *image) resolve(name string) (at string, n node, err error) {
	top, links, elements := 0, 0, 0
	for rest := name; rest != ""; {
		var element string
		element, rest, _ = strings.Cut(rest, "/")
		switch {
		case element == "" || element == ".":
			continue
		case n.kind != directory:
			return "", node{}, fs.ErrNotExist
		case element == "..":
			at = parent(at)
			continue
		}
		elements++
		if elements > maxElements {
			return "", node{}, errTooManyLinks
		}
		next := join(at, element)
		if n, err = im.find(next, top); err != nil {
			return clean(next + "/" + rest), node{}, err
		}
		if n.kind != symlink && n.kind != lowerLink {
			at = next
			continue
		}
		links++
		if links > maxLinks {
			return "", node{}, errTooManyLinks
		}
		if n.kind == lowerLink {
			top = n.file.id.layer + 1
		}
		if path.IsAbs(n.link) {
			at = ""
		}
		rest, n = n.link+"/"+rest, node{kind: directory}
	}
	return at, n, nil
}
