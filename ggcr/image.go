// Package ggcr connects this module with go-containerregistry. [Image] lets code that was written for
// that library read an image through mirrors, and [WithKeychain] lets a client use its keychains.
//
// It is the only package whose API has that library's types, which may change, since it is at version 0.
package ggcr

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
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

// Descriptor is what [partial.Descriptor] returns: the index's entry, so that a new index keeps the platform.
func (i *image) Descriptor() (*v1.Descriptor, error) {
	manifest, err := partial.Manifest(i)
	if err != nil {
		return nil, err
	}
	own := i.Manifest.Descriptor
	own.Annotations = manifest.Annotations
	raw, err := i.rawEntry()
	if err == nil && raw == nil {
		raw, err = json.Marshal(cmp.Or(i.Entry, &own))
	}
	if err != nil {
		return nil, err
	}
	var descriptor v1.Descriptor
	if err := json.Unmarshal(raw, &descriptor); err != nil {
		return nil, err
	}
	descriptor.ArtifactType = cmp.Or(manifest.ArtifactType, string(manifest.Config.MediaType))
	return &descriptor, nil
}

// rawEntry returns the image's entry as Index has it, or nil. The parsed one lacks the fields that only Docker has.
func (i *image) rawEntry() (json.RawMessage, error) {
	if i.Index == nil {
		return nil, nil
	}
	var index struct{ Manifests []json.RawMessage }
	if err := json.Unmarshal(i.Index.Raw, &index); err != nil {
		return nil, err
	}
	for n := range min(len(index.Manifests), len(i.Index.Manifests)) {
		entry := &i.Index.Manifests[n]
		if entry == i.Entry || i.Entry == nil && entry.Digest == i.Manifest.Descriptor.Digest {
			return index.Manifests[n], nil
		}
	}
	return nil, nil
}

// ConfigLayer is what [partial.ConfigLayer] returns.
func (i *image) ConfigLayer() (v1.Layer, error) {
	h, err := v1.NewHash(string(i.Manifest.Config.Digest))
	if err != nil {
		return nil, err
	}
	config := i.Manifest.Config
	config.Data = i.RawConfig // It needs no second download.
	return partial.CompressedToLayer(&layer{i, h, config})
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
	if d := l.descriptor; d.Data != nil && d.Digest.Validate() == nil && d.Digest.Algorithm().FromBytes(d.Data) == d.Digest {
		return io.NopCloser(bytes.NewReader(d.Data)), nil
	}
	return l.image.Manifest.Blobs.Open(l.image.ctx, l.descriptor)
}

// Descriptor is what [partial.Descriptor] returns. Without it, a layer added to another image loses its annotations.
func (l *layer) Descriptor() (*v1.Descriptor, error) { return partial.BlobDescriptor(l, l.hash) }

// Manifest implements [partial.WithManifest].
func (l *layer) Manifest() (*v1.Manifest, error) { return partial.Manifest(l.image) }

// Exists is what [partial.Exists] returns: whether a registry has the blob.
func (l *layer) Exists() (bool, error) {
	blobs := l.image.Manifest.Blobs
	if blobs.Stat(l.image.ctx, l.descriptor) == nil {
		return true, nil
	}
	blob, err := blobs.Open(l.image.ctx, l.descriptor) // Unlike Stat, it asks the other mirrors too.
	if errors.Is(err, metadata.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return true, blob.Close()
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
