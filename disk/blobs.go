package disk

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/oci"
)

// readSize keeps a spinning disk from seeking all the time while many blobs are read at once.
const readSize = 512 << 10

// blobs is one result's [metadata.Blobs].
type blobs struct {
	manifest *document
	// corrupt has, as its keys, the files that have failed verification.
	corrupt sync.Map
}

// isConfig reports whether d is the manifest's config. As on a node, a config with the right digest is accepted
// even if its listed size is wrong.
func (b *blobs) isConfig(d *ocispec.Descriptor) bool {
	config := b.manifest.content.Manifest.Config
	return config != nil && d.Digest == config.Digest && d.Size <= oci.MaxConfigSize
}

// copies returns the files that have a blob's length: at least one, or else an error.
func (b *blobs) copies(ctx context.Context, d *ocispec.Descriptor) ([]file, error) {
	if err := oci.CheckDescriptor(d); err != nil {
		return nil, invalid("%v", err)
	}
	files, err := b.manifest.store.copies(ctx, want{d.Digest, b.manifest.content.Digest})
	if err != nil {
		return nil, err
	}
	bad := slices.DeleteFunc(slices.Clone(files), func(f file) bool { return f.size == d.Size })
	if len(bad) == len(files) {
		return nil, wrongLength(files[0].tree)
	}
	b.manifest.store.warnings.skipped(bad)
	files = slices.DeleteFunc(files, func(f file) bool { return f.size != d.Size })
	return files, nil
}

func (b *blobs) Stat(ctx context.Context, d ocispec.Descriptor) error {
	_, err := b.copies(ctx, &d)
	if errors.Is(err, errclass.ErrCorrupt) && b.isConfig(&d) {
		if _, readErr := b.manifest.readConfig(ctx, d.Digest); readErr == nil {
			return nil
		}
	}
	if err != nil {
		return b.manifest.fail(err)
	}
	return nil
}

func (b *blobs) Open(ctx context.Context, d ocispec.Descriptor) (io.ReadCloser, error) {
	reader, err := b.open(ctx, &d)
	if err != nil {
		return nil, b.manifest.fail(err)
	}
	return reader, nil
}

// open returns a reader that verifies the blob. If there are several copies it first verifies them
// all, to pick a good one and to warn of the bad ones.
func (b *blobs) open(ctx context.Context, d *ocispec.Descriptor) (io.ReadCloser, error) {
	if b.isConfig(d) {
		raw, err := b.manifest.readConfig(ctx, d.Digest)
		return io.NopCloser(bytes.NewReader(raw)), err
	}
	files, err := b.copies(ctx, d)
	if len(files) > 1 {
		files, err = b.goodCopies(ctx, files, d, func(int) {})
	}
	if err != nil {
		return nil, err
	}
	return b.openCopy(ctx, files[0], d)
}

// Verify implements [layers.Local].
func (b *blobs) Verify(ctx context.Context, d ocispec.Descriptor, onRead func(n int)) error {
	var err error
	if b.isConfig(&d) {
		_, err = b.manifest.readConfig(ctx, d.Digest)
	} else if files, findErr := b.copies(ctx, &d); findErr != nil {
		err = findErr
	} else {
		_, err = b.goodCopies(ctx, files, &d, onRead)
	}
	if err != nil {
		return b.manifest.fail(err)
	}
	return nil
}

// goodCopies verifies every copy, and warns of the bad ones if there is a good one.
func (b *blobs) goodCopies(ctx context.Context, files []file, d *ocispec.Descriptor, onRead func(n int)) (good []file, first error) {
	var bad []file
	for _, f := range files {
		if err := b.verifyCopy(ctx, f, d, onRead); err != nil {
			bad, first = append(bad, f), cmp.Or(first, err)
		} else {
			good = append(good, f)
		}
	}
	if len(good) == 0 {
		return nil, first
	}
	if err := b.manifest.store.usable(ctx); err != nil {
		return nil, err // A cancelled read does not show that a copy is bad.
	}
	b.manifest.store.warnings.skipped(bad)
	return good, nil
}

func (b *blobs) verifyCopy(ctx context.Context, f file, d *ocispec.Descriptor, onRead func(n int)) error {
	reader, err := b.openCopy(ctx, f, d)
	if err != nil {
		return err
	}
	defer reader.Close()
	_, _ = io.Copy(io.Discard, async.OnRead(reader, onRead)) // The reader keeps its error.
	if errors.Is(reader.err, io.EOF) {
		return nil
	}
	return reader.err
}

func (b *blobs) openCopy(ctx context.Context, f file, d *ocispec.Descriptor) (*blobReader, error) {
	if _, isCorrupt := b.corrupt.Load(f); isCorrupt {
		return nil, mismatch("blob", f.tree)
	}
	content, err := f.tree.open(f)
	if err != nil {
		return nil, err
	}
	body := bufio.NewReaderSize(content, int(min(f.size, readSize)))
	return &blobReader{Closer: content, ctx: ctx, blobs: b, file: f, body: body, verifier: oci.NewVerifier(d.Digest, d.Size)}, nil
}

// blobReader verifies one copy of a blob as it is read.
type blobReader struct {
	io.Closer
	ctx      context.Context
	blobs    *blobs
	file     file
	body     io.Reader
	verifier *oci.Verifier
	// err ended the reading. It is io.EOF once the blob has been verified.
	err error
}

func (r *blobReader) Read(p []byte) (n int, _ error) {
	if r.err == nil {
		n, r.err = r.read(p)
	}
	if r.err == nil || errors.Is(r.err, io.EOF) {
		return n, r.err
	}
	return n, r.blobs.manifest.fail(r.err)
}

func (r *blobReader) read(p []byte) (int, error) {
	if err := r.blobs.manifest.store.usable(r.ctx); err != nil {
		return 0, err
	}
	n, err := r.verifier.Read(r.body, p)
	switch {
	case err == nil, errors.Is(err, io.EOF):
		return n, err
	case errors.Is(err, oci.ErrMismatch):
		r.blobs.corrupt.Store(r.file, true)
		return n, mismatch("blob", r.file.tree)
	}
	return n, unreadable(r.file.tree, err)
}
