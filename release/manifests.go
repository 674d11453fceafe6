package release

import (
	"context"
	"io/fs"
	"strings"
	"testing/fstest"

	"github.com/releasemeta/releasemeta/internal/layers"
	"github.com/releasemeta/releasemeta/internal/payload"
)

// Manifests returns the payload's release-manifests directory, with its files unchanged. Each call
// downloads the payload's layer, and no other, and holds the files in memory: about 10 MB. Every error
// is a [*metadata.Error].
func (r *Release) Manifests(ctx context.Context) (fs.FS, error) {
	files, err := r.readDirectory(ctx)
	if err != nil {
		return nil, err
	}
	return asFS(files), nil
}

func (r *Release) readDirectory(ctx context.Context) (map[string][]byte, error) {
	files, err := layers.ReadDirectory(ctx, r.Image, payload.ReferencesPath)
	if err != nil {
		return nil, about(r.Ref().String(), err)
	}
	return withinDirectory(files), nil
}

// withinDirectory names files from within the release-manifests directory.
func withinDirectory(files map[string][]byte) map[string][]byte {
	within := make(map[string][]byte, len(files))
	for path, data := range files {
		if name := strings.TrimPrefix(path, payload.Directory); fs.ValidPath(name) {
			within[name] = data
		}
	}
	return within
}

func asFS(files map[string][]byte) fs.FS {
	all := make(fstest.MapFS, len(files))
	for name, data := range files {
		all[name] = &fstest.MapFile{Data: data, Mode: 0o644}
	}
	return all
}
