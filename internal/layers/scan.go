package layers

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/klauspost/compress/zstd"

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
	// maxZstdWindow is what zstd itself decodes without being asked twice.
	maxZstdWindow = 128 << 20
	// maxCopies bounds how many mirrors' corrupt copies of a layer are read.
	maxCopies = 8
)

// selector picks the files whose content a scan keeps.
type selector func(name string, id fileID) bool

// storeError is the store's own failure, which no other copy of the layer would mend.
type storeError struct{ error }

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
		blob, err := im.blobs.Open(ctx, im.layers[layer])
		if err != nil {
			return nil, err
		}
		source := &recordingReader{reader: blob}
		l, err := im.readArchive(ctx, source, layer, selected)
		own, isOwn := errors.AsType[storeError](err)
		if !isOwn {
			// Even after a broken archive, the rest tells a bad copy from a bad layer.
			_, _ = io.Copy(io.Discard, source)
		}
		_ = blob.Close()

		switch {
		case isOwn:
			return nil, own.error
		case ctx.Err() != nil:
			return nil, &metadata.Error{Ref: im.ref, Err: ctx.Err()}
		case source.err == nil && err != nil:
			return nil, im.invalid("the layer %s is not a readable archive: %s", im.layers[layer].Digest, printable.Short(err.Error()))
		case source.err == nil:
			return l, nil
		case !errors.Is(source.err, metadata.ErrInvalidContent) || im.store.final() || copies == maxCopies:
			return nil, source.err
		}
		im.listedBytes = listedBefore
		for id := range im.kept {
			if id.layer == layer {
				im.drop(id)
			}
		}
	}
}

func (im *image) readArchive(ctx context.Context, blob io.Reader, layer int, selected selector) (*listing, error) {
	unpacked, err := Decompress(blob)
	if err != nil {
		return nil, err
	}
	defer unpacked.Close()
	archive, l, total := tar.NewReader(unpacked), newListing(), int64(0)
	for id := (fileID{layer: layer}); ctx.Err() == nil; id.entry++ {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return l, nil
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) { // clean makes every path safe.
			return nil, err
		}
		if total += min(header.Size, maxUnpackedSize+1) + tarHeaderSize; total > maxUnpackedSize {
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
			// On a first scan an entry replaces the one before it. A later scan wants all it selects.
			if layer == len(im.listings) && replaced.kind == regular {
				im.drop(replaced.file.id)
			}
			if err := im.keep(n.file, archive); err != nil {
				return nil, err
			}
		}
	}
	return nil, ctx.Err()
}

func (im *image) pastLimit(layer int, format string, limit int64) error {
	return storeError{im.invalid("the layer %s %s", im.layers[layer].Digest, fmt.Sprintf(format, limit))}
}

func (im *image) keep(f file, archive io.Reader) error {
	content := &recordingReader{reader: archive}
	im.kept[f.id] = true
	switch err := im.store.keep(f, content); {
	case content.err != nil:
		return content.err
	case err != nil:
		return storeError{err}
	}
	return nil
}

func (im *image) drop(id fileID) {
	if im.kept[id] {
		delete(im.kept, id)
		im.store.drop(id)
	}
}

// bzip2Magic includes the start of the first block, since a plain tar may begin with a file named BZh.
var bzip2Magic = regexp.MustCompile(`^BZh[1-9]1AY&SY`)

// Decompress goes by the first bytes, since layers are often mislabelled.
func Decompress(blob io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(blob, 64<<10)
	magic, _ := buffered.Peek(10) // Reading will meet the error again.
	isSkippableFrame := len(magic) >= 4 && magic[0]&0xf0 == 0x50 && bytes.HasPrefix(magic[1:], []byte{0x2a, 0x4d, 0x18})
	switch {
	case bytes.HasPrefix(magic, []byte{0x1f, 0x8b}):
		return gzip.NewReader(buffered)
	case bytes.HasPrefix(magic, []byte{0x28, 0xb5, 0x2f, 0xfd}), isSkippableFrame:
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	case bzip2Magic.Match(magic):
		return io.NopCloser(bzip2.NewReader(buffered)), nil
	case bytes.HasPrefix(magic, []byte("\xfd7zXZ\x00")):
		return nil, errors.New("xz compression is unsupported")
	}
	return io.NopCloser(buffered), nil
}

// recordingReader keeps the first error, so that whoever reads through it cannot disguise it.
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
