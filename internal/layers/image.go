// Package layers reads files from an image's layers as a container would see them, without
// unpacking the image: from the top layer down, and no further than needed.
package layers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
)

// maxLayers is more than any container runtime mounts. It bounds the work, since after each layer is read every
// name is resolved again through all the layers above it.
const maxLayers = 1000

var errNotRegular = errors.New("not a regular file")

// image is one extraction's view of an image.
type image struct {
	ref   string
	blobs metadata.Blobs
	// layers is ordered from the top down. listings[i] is what layers[i] holds, for the layers scanned so far.
	layers   []ocispec.Descriptor
	listings []*listing
	// listedBytes is the memory that listings take.
	listedBytes int

	store store
	kept  map[fileID]bool
}

// fileID tells apart the files of an image, which may have the same name.
type fileID struct{ layer, entry int }

type file struct {
	id   fileID
	size int64
	mode fs.FileMode
}

// store is where file contents go. They are unverified until their layer's scan has succeeded.
type store interface {
	keep(f file, name string, content io.Reader) error
	drop(id fileID)
	// final reports whether content has been written to the caller, so that a scan cannot be retried.
	final() bool
}

func newImage(img *metadata.Image, s store) (*image, error) {
	if img == nil || img.Manifest == nil || img.Manifest.Blobs == nil {
		return nil, errors.New("the image has no manifest with blobs: get it from a provider's GetMetadata")
	}
	im := &image{ref: img.Manifest.Ref.String(), blobs: img.Manifest.Blobs, layers: slices.Clone(img.Manifest.Layers), store: s, kept: map[fileID]bool{}}
	if len(im.layers) > maxLayers {
		return nil, im.invalid("it has more than the limit of %d layers", maxLayers)
	}
	slices.Reverse(im.layers)
	return im, nil
}

// urgency is how hard a name is looked for.
type urgency int

const (
	// required names are an error if they are not files.
	required urgency = iota
	// wanted names are looked for in every layer.
	wanted
	// incidental names are looked for only in the layers that others need.
	incidental
)

// fetch returns the files that names lead to, with their verified content in the store.
func (im *image) fetch(ctx context.Context, names map[string]urgency) (map[string]file, error) {
	sorted := slices.Sorted(maps.Keys(names))
	for {
		found, guesses, deeper := map[string]file{}, map[string]bool{}, false
		for _, name := range sorted {
			at, n, err := im.resolve(name)
			switch {
			case errors.Is(err, errUnscanned):
				guesses[at], deeper = true, deeper || names[name] != incidental
			case err == nil && n.kind == regular:
				found[name] = n.file
			case names[name] == required:
				if err == nil {
					err = errNotRegular
				}
				return nil, im.pathError(name, err)
			}
		}
		if !deeper {
			return found, im.keepRest(ctx, found)
		}
		if err := im.scanNext(ctx, func(name string, _ fileID) bool { return guesses[name] }); err != nil {
			return nil, err
		}
	}
}

// keepRest rescans layers for the files whose content the first scan did not keep, such as a link's target.
func (im *image) keepRest(ctx context.Context, found map[string]file) error {
	missing, layers := map[fileID]bool{}, map[int]bool{}
	for _, f := range found {
		if !im.kept[f.id] {
			missing[f.id], layers[f.id.layer] = true, true
		}
	}
	for _, layer := range slices.Sorted(maps.Keys(layers)) {
		if _, err := im.scan(ctx, layer, func(_ string, id fileID) bool { return missing[id] }); err != nil {
			return err
		}
	}
	return nil
}

func (im *image) pathError(name string, err error) error {
	return fmt.Errorf("%s: %w", im.ref, noFileError{&fs.PathError{Op: "open", Path: printable.Short(name), Err: err}})
}

// noFileError is a name that leads to no file in the image.
type noFileError struct{ error }

func (e noFileError) Unwrap() error { return e.error }

// IsNoFile reports whether err says that a name leads to no file in the image. A provider that reads
// blobs from disk has [fs.PathError]s of its own, which say nothing about the image.
func IsNoFile(err error) bool {
	_, ok := errors.AsType[noFileError](err)
	return ok
}

func (im *image) invalid(format string, args ...any) error {
	return &metadata.Error{Ref: im.ref, Err: metadata.ErrInvalidContent, Detail: fmt.Sprintf(format, args...)}
}

// Local is the [metadata.Blobs] of an image that is read from files, whatever registry its name has.
type Local interface {
	metadata.Blobs
	// Verify reads every copy of a blob once, and returns nil if one is right.
	Verify(ctx context.Context, d ocispec.Descriptor, onRead func(n int)) error
}

// Provenance is implemented by the readers of a [metadata.Blobs] that can tell where their bytes
// came from. A reader that does not implement it may have got them anywhere.
type Provenance interface {
	// AllFromLocation reports whether every byte so far, and the next, comes from the manifest's Location.
	AllFromLocation() bool
}
