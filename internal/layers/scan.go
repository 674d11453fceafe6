package layers

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
)

const (
	maxUnpackedSize = 64 << 30
	tarHeaderSize   = 512
	maxPathLength   = 4096
	// maxListedBytes holds about a million paths.
	maxListedBytes = 256 << 20
	pathBytes      = 160
	// maxCopies bounds how many mirrors' corrupt copies of a layer are read.
	maxCopies = 8
)

// selector picks the files whose content a scan keeps.
type selector func(name string, id fileID) bool

// finalError is a failure that no other copy of the layer would mend, such as the store's own.
type finalError struct{ error }

func (im *image) scanNext(ctx context.Context, selected selector) error {
	l, err := im.scan(ctx, len(im.listings), selected)
	if err == nil {
		im.listings = append(im.listings, l)
	}
	return err
}

// scan reads a whole layer, since only its end verifies it and a path's last entry is the one that
// counts. After a corrupt copy it starts again, and Blobs then leaves that mirror out.
func (im *image) scan(ctx context.Context, layer int, selected selector) (*listing, error) {
	listedBefore := im.listedBytes
	for copies := 1; ; copies++ {
		l, blobErr, err := im.scanCopy(ctx, layer, selected)
		switch final, isFinal := errors.AsType[finalError](err); {
		case isFinal:
			return nil, final.error
		case ctx.Err() != nil:
			return nil, &metadata.Error{Ref: im.ref, Err: ctx.Err()}
		case blobErr == nil && err != nil:
			return nil, im.invalid("the layer %s is not a readable archive: %s", im.layers[layer].Digest, printable.Short(err.Error()))
		case blobErr == nil:
			return l, nil
		case !errors.Is(blobErr, metadata.ErrInvalidContent) || im.store.final() || copies == maxCopies:
			return nil, blobErr
		}
		im.listedBytes = listedBefore
		for id := range im.kept {
			if id.layer == layer {
				im.drop(id)
			}
		}
	}
}

// scanCopy reads one copy of a layer. Downloading and hashing it, unpacking it, and storing its files
// each have a goroutine. blobErr is the download's error, and err any other.
func (im *image) scanCopy(ctx context.Context, layer int, selected selector) (l *listing, blobErr, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	blob, err := im.blobs.Open(ctx, im.layers[layer])
	if err != nil {
		return nil, nil, finalError{err}
	}
	defer blob.Close()
	download := newReadAhead(blob)
	defer download.stop()
	defer cancel() // Or stop could wait for a download that has stalled.

	source := &recordingReader{reader: download}
	err = unpack(source, cancel, func(archive io.Reader) (err error) {
		l, err = im.readArchive(ctx, archive, layer, selected)
		return err
	})
	if !errors.As(err, new(finalError)) {
		// Read to the end even if the archive is broken: the digest tells a corrupt copy from a bad layer.
		_, _ = io.Copy(io.Discard, source)
	}
	return l, source.err, err
}

// unpack decompresses a blob and passes it to read. If read panics or returns a finalError, unpack calls abort,
// which must unblock any read of the blob.
func unpack(blob io.Reader, abort func(), read func(io.Reader) error) error {
	unpacked, err := Decompress(blob)
	if err != nil {
		return err
	}
	defer unpacked.Close()
	content := newReadAhead(unpacked)
	defer content.stop()
	if panicked := async.Catch(func() { err = read(content) }); panicked != nil || errors.As(err, new(finalError)) {
		abort()
		panicked.Raise()
	}
	return err
}

func (im *image) readArchive(ctx context.Context, unpacked io.Reader, layer int, selected selector) (*listing, error) {
	archive, l, total := tar.NewReader(unpacked), newListing(), int64(0)
	for id := (fileID{layer: layer}); ctx.Err() == nil; id.entry++ {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return l, nil
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) { // clean makes every path safe.
			return nil, err
		}
		total += min(header.Size, maxUnpackedSize+1) + tarHeaderSize
		if total > maxUnpackedSize {
			return nil, im.pastLimit(layer, "unpacks to more than %d GiB", maxUnpackedSize>>30)
		}
		name := clean(header.Name)
		if name == "" {
			continue
		}
		if len(name) > maxPathLength || len(header.Linkname) > maxPathLength {
			return nil, im.pastLimit(layer, "has a path longer than %d bytes", maxPathLength)
		}
		replaced := l.nodes[name]
		im.listedBytes += l.add(name, header, id)*pathBytes + len(name) + len(header.Linkname)
		if im.listedBytes > maxListedBytes {
			return nil, im.pastLimit(layer, "takes the list of the image's files past %d MiB", maxListedBytes>>20)
		}
		if n := l.nodes[name]; n.kind == regular && n.file.id == id && selected(name, id) {
			// On a layer's first scan, an entry replaces an earlier one with the same name. A rescan selects by
			// fileID, and so keeps all that it selects.
			if layer == len(im.listings) && replaced.kind == regular {
				im.drop(replaced.file.id)
			}
			if err := im.keep(n.file, name, archive); err != nil {
				return nil, err
			}
		}
	}
	return nil, ctx.Err()
}

func (im *image) pastLimit(layer int, format string, limit int64) error {
	return finalError{im.invalid("the layer %s %s", im.layers[layer].Digest, fmt.Sprintf(format, limit))}
}

func (im *image) keep(f file, name string, archive io.Reader) error {
	content := &recordingReader{reader: archive}
	im.kept[f.id] = true
	switch err := im.store.keep(f, name, content); {
	case content.err != nil:
		return content.err
	case err != nil:
		return finalError{err}
	}
	return nil
}

func (im *image) drop(id fileID) {
	if im.kept[id] {
		delete(im.kept, id)
		im.store.drop(id)
	}
}

// recordingReader keeps the first error other than io.EOF, since a decompressor or a store that reads through it
// may return another in its place.
type recordingReader struct {
	reader io.Reader
	err    error
}

func (r *recordingReader) Read(p []byte) (int, error) {
	if r.err != nil {
		return 0, r.err
	}
	n, err := r.reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		r.err = err
	}
	return n, err
}
