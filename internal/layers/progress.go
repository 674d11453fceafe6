package layers

import (
	"context"
	"io"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/metadata"
)

// WithProgress returns an image that reports the bytes that have been read from its layers, for one
// extraction. The total grows with each layer that is opened, since no more are read than needed.
func WithProgress(img *metadata.Image, report func(done, total int64)) *metadata.Image {
	if report == nil {
		return img
	}
	watched, manifest := *img, *img.Manifest
	manifest.Blobs = &progressBlobs{Blobs: manifest.Blobs, report: report}
	watched.Manifest = &manifest
	return &watched
}

type progressBlobs struct {
	metadata.Blobs
	report      func(done, total int64)
	done, total int64
}

func (b *progressBlobs) Open(ctx context.Context, d ocispec.Descriptor) (io.ReadCloser, error) {
	blob, err := b.Blobs.Open(ctx, d)
	if err != nil {
		return nil, err
	}
	b.total = b.done + d.Size
	return &progressBlob{blob, b}, nil
}

type progressBlob struct {
	io.ReadCloser
	blobs *progressBlobs
}

func (b *progressBlob) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.blobs.done += int64(n)
	b.blobs.report(b.blobs.done, b.blobs.total)
	return n, err
}
