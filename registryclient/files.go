package registryclient

import (
	"context"
	"io"

	"github.com/releasemeta/releasemeta/internal/layers"
	"github.com/releasemeta/releasemeta/metadata"
)

// ExtractImageFiles reads files of up to 64 MiB each from an image into memory, keyed by the names
// given. The files are as a container would see them: links are followed, and whiteouts respected.
// Layers are read from the top, no further than needed, and verified before success is reported.
// If any file is missing, the error is [io/fs.ErrNotExist].
func ExtractImageFiles(ctx context.Context, img *metadata.Image, names ...string) (map[string][]byte, error) {
	return layers.Read(ctx, img, names, nil)
}

// ExtractImageFile is [ExtractImageFiles] for one file of any size, which it streams to w. A file
// over 8 MiB is written before its layer is verified, so after an error, discard what was written.
func ExtractImageFile(ctx context.Context, img *metadata.Image, name string, w io.Writer) error {
	return layers.Copy(ctx, img, name, w)
}

// ExtractImageFilesToDir is [ExtractImageFiles] for the files that match any of the patterns, which
// it writes under dir at their paths in the image. It returns those paths, sorted.
//
// Patterns are as for [path.Match], and a match on a directory takes all that is under it. It is
// [io/fs.ErrNotExist] if nothing matches. Only regular files are written, and never outside dir: a
// link to a file becomes a copy, and other links are left out. No file in dir is replaced until
// all have been verified.
func ExtractImageFilesToDir(ctx context.Context, img *metadata.Image, dir string, patterns ...string) ([]string, error) {
	return layers.Extract(ctx, img, dir, patterns)
}

// UnmatchedPatterns returns the patterns that match none of the paths that [ExtractImageFilesToDir] has
// returned for them.
func UnmatchedPatterns(patterns, paths []string) []string { return layers.Unmatched(patterns, paths) }

// ReportProgress returns a copy of an image, for one extraction, that reports the bytes that are read from its
// layers. The total grows with each layer that is opened, since no more are read than needed.
func ReportProgress(img *metadata.Image, report func(done, total int64)) *metadata.Image {
	return layers.WithProgress(img, report)
}
