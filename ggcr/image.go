// Package ggcr connects this module with go-containerregistry. [Image] lets code that was written for
// that library read an image through mirrors, and [WithKeychain] lets a client use its keychains.
//
// It is the only package whose API has that library's types, which may change, since it is at version 0.
package ggcr

import (
	"context"
	"errors"
	"io"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/metadata"
)

// Image returns the result of a provider's GetMetadata as a [v1.Image]. Its layers are downloaded when they
// are read, with that call's mirrors and credentials, and under ctx, since v1.Image's methods take none.
func Image(ctx context.Context, img *metadata.Image) (v1.Image, error) {
	if img == nil || img.Manifest == nil || img.Manifest.Blobs == nil {
		return nil, errors.New("the image has no manifest with blobs: get it from a provider's GetMetadata")
	}
	return partial.CompressedToImage(&image{ctx, img})
}

// image implements [partial.CompressedImageCore].
type image struct {
	ctx context.Context
	*metadata.Image
}

func (i *image) RawManifest() ([]byte, error) { return slices.Clone(i.Manifest.Raw), nil }

func (i *image) RawConfigFile() ([]byte, error) { return slices.Clone(i.RawConfig), nil }

func (i *image) MediaType() (types.MediaType, error) {
	return types.MediaType(i.Manifest.Descriptor.MediaType), nil
}

func (i *image) LayerByDigest(h v1.Hash) (partial.CompressedLayer, error) {
	for _, blob := range append(slices.Clip(i.Manifest.Layers), i.Manifest.Config) {
		if blob.Digest == digest.Digest(h.String()) {
			return &layer{i, h, blob}, nil
		}
	}
	return nil, &metadata.Error{Ref: i.Manifest.Ref.String(), Err: metadata.ErrNotFound, Detail: "it lists no blob " + h.String()}
}

// layer implements [partial.CompressedLayer].
type layer struct {
	image      *image
	hash       v1.Hash
	descriptor ocispec.Descriptor
}

func (l *layer) Digest() (v1.Hash, error) { return l.hash, nil }

func (l *layer) Size() (int64, error) { return l.descriptor.Size, nil }

func (l *layer) MediaType() (types.MediaType, error) {
	return types.MediaType(l.descriptor.MediaType), nil
}

func (l *layer) Compressed() (io.ReadCloser, error) {
	return l.image.Manifest.Blobs.Open(l.image.ctx, l.descriptor)
}

// DiffID comes from the config. Without this method, partial would download the layer to hash it.
func (l *layer) DiffID() (v1.Hash, error) {
	if l.descriptor.Digest == l.image.Manifest.Config.Digest {
		return l.hash, nil // A config is not compressed.
	}
	diffIDs := l.image.Config.RootFS.DiffIDs
	position := slices.IndexFunc(l.image.Manifest.Layers, func(d ocispec.Descriptor) bool { return d.Digest == l.descriptor.Digest })
	if len(diffIDs) != len(l.image.Manifest.Layers) {
		return v1.Hash{}, &metadata.Error{Ref: l.image.Manifest.Ref.String(), Err: metadata.ErrInvalidContent, Detail: "its config does not list each of its layers"}
	}
	return v1.NewHash(string(diffIDs[position]))
}
