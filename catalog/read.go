package catalog

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/fbc"
	"github.com/releasemeta/releasemeta/internal/layers"
	"github.com/releasemeta/releasemeta/metadata"
)

const databaseLabel = "operators.operatorframework.io.index.database.v1"

// The classes of failure, beside package metadata's.
var (
	// ErrNotCatalog means that the image or the directory has no file-based catalog. A SQLite one is not read.
	ErrNotCatalog = errclass.New("NotCatalog", "not a file-based catalog")
	// ErrBadFile means that a file does not parse, so that opm would refuse the catalog. The error names it and its line.
	ErrBadFile = errclass.New("BadCatalogFile", "the catalog has a bad file")
)

// Read reads the catalog in an image, for [metadata.AnyPlatform] unless opts say otherwise. Nothing is cached. Every
// error is a [*metadata.Error].
func Read(ctx context.Context, p metadata.ImageMetadataProvider, imageRef string, pullSecret []byte, opts ...metadata.Option) (*Catalog, error) {
	image, err := p.GetMetadata(ctx, imageRef, pullSecret, append(slices.Clip(opts), metadata.AnyPlatform())...)
	if err != nil {
		return nil, err
	}
	labels := image.Config.Config.Labels
	dir := labels[fbc.ConfigsLabel]
	switch {
	case dir == "" && labels[databaseLabel] != "":
		return nil, &metadata.Error{Ref: imageRef, Err: ErrNotCatalog, Detail: "it is a SQLite catalog, which is unsupported: opm migrate converts it"}
	case dir == "":
		return nil, &metadata.Error{Ref: imageRef, Err: ErrNotCatalog, Detail: "the image has no label " + fbc.ConfigsLabel}
	}
	files, err := layers.ParseDirectory(ctx, image, dir, new(fbc.Reader).ReadFile)
	if err != nil {
		return nil, err
	}
	return assemble(imageRef, files)
}

// ReadFS reads the catalog in every file of a directory, such as [os.DirFS] gives.
func ReadFS(configs fs.FS) (*Catalog, error) {
	var reader fbc.Reader
	files := map[string]*fbc.File{}
	err := fs.WalkDir(configs, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if info, err := fs.Stat(configs, name); err != nil || !info.Mode().IsRegular() {
			return err
		}
		content, err := configs.Open(name)
		if err != nil {
			return err
		}
		defer content.Close()
		files[name], err = reader.ReadFile(name, content)
		return err
	})
	if err != nil {
		return nil, err
	}
	return assemble("", files)
}

func assemble(imageRef string, files map[string]*fbc.File) (*Catalog, error) {
	switch documents, err := fbc.Documents(files); {
	case errors.Is(err, fbc.ErrPastLimit):
		return nil, &metadata.Error{Ref: imageRef, Err: metadata.ErrInvalidContent, Detail: err.Error()}
	case err != nil:
		return nil, &metadata.Error{Ref: imageRef, Err: ErrBadFile, Detail: err.Error()}
	case len(files) == 0:
		return nil, &metadata.Error{Ref: imageRef, Err: ErrNotCatalog, Detail: "its directory of configs is absent or empty"}
	default:
		return newCatalog(documents), nil
	}
}
