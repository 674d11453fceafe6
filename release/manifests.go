package release

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing/fstest"

	"github.com/releasemeta/releasemeta/internal/layers"
	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/internal/sitefile"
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

// ExtractManifests writes the files that "oc adm release extract" does into dir, unchanged, and returns their
// names, sorted. Each file appears whole or not at all.
func (r *Release) ExtractManifests(ctx context.Context, dir string) (names []string, err error) {
	files, err := r.readDirectory(ctx)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil { //nolint:gosec // The umask decides, as for tar.
		return nil, err
	}
	staging, err := sitefile.NewStaging(dir)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, staging.Close()) }()
	maps.DeleteFunc(files, func(name string, data []byte) bool { return !isExtracted(name, data) })
	names = slices.Sorted(maps.Keys(files))
	for _, name := range names {
		if err := staging.Replace(filepath.FromSlash(name), files[name]); err != nil {
			return nil, err
		}
	}
	return names, nil
}

// contentLine is a line of YAML that is not blank, a comment or a separator.
var contentLine = regexp.MustCompile(`(?m)^(---[ \t]+)?[ \t]*([^\s#-]|-[^-]|--[^-])`)

// isExtracted picks the files that oc does: the manifests that hold anything, and the two that describe the release.
func isExtracted(name string, data []byte) bool {
	whole := payload.Directory + name
	return payload.IsManifest(name) && contentLine.Match(data) || whole == payload.ReferencesPath || whole == payload.MetadataPath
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
