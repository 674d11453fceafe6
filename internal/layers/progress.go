package layers

import (
	"context"
	"io"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/async"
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
	return async.OnRead(blob, func(n int) {
		b.done += int64(n)
		b.report(b.done, b.total)
	}), nil
}
