package fake

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/metadata"
)

// oneImage is a [Provider]'s default behaviour: every reference resolves to the same image, which has no layers.
type oneImage struct {
	config *ocispec.Image
	digest digest.Digest
	// err, if set, fails every method.
	err error
}

func (o oneImage) GetMetadata(ctx context.Context, imageRef string, _ []byte, _ ...metadata.Option) (*metadata.Image, error) {
	ref, err := o.GetOverride(ctx, imageRef, nil)
	if err != nil {
		return nil, err
	}
	rawConfig := must(json.Marshal(o.config))
	config := ocispec.Descriptor{MediaType: ocispec.MediaTypeImageConfig, Digest: digest.FromBytes(rawConfig), Size: int64(len(rawConfig))}
	raw := must(json.Marshal(imageJSON{2, ocispec.MediaTypeImageManifest, describe(config), []descriptorJSON{}}))
	ref.Tag, ref.Digest = "", cmp.Or(o.digest, ref.Digest, digest.FromString("fake.Provider"))
	return &metadata.Image{
		Manifest: &metadata.Manifest{
			Ref: ref, Location: ref, Raw: raw, Config: config, Blobs: oneBlob{ref, slices.Clone(rawConfig)},
			Descriptor: ocispec.Descriptor{MediaType: ocispec.MediaTypeImageManifest, Digest: ref.Digest, Size: int64(len(raw))},
		},
		Config:    oci.CloneConfig(o.config),
		RawConfig: rawConfig,
	}, nil
}

func (o oneImage) ImageMetadata(ctx context.Context, imageRef string, _ []byte, _ ...metadata.Option) (*ocispec.Image, error) {
	image, err := o.GetMetadata(ctx, imageRef, nil)
	if err != nil {
		return nil, err
	}
	return image.Config, nil
}

func (o oneImage) GetManifest(ctx context.Context, imageRef string, _ []byte, _ ...metadata.Option) (*metadata.Manifest, error) {
	image, err := o.GetMetadata(ctx, imageRef, nil)
	if err != nil {
		return nil, err
	}
	return image.Manifest, nil
}

func (o oneImage) GetDigest(ctx context.Context, imageRef string, _ []byte, _ ...metadata.Option) (digest.Digest, metadata.Reference, error) {
	ref, err := metadata.Pin(ctx, o, imageRef, nil)
	return ref.Digest, ref, err
}

// GetOverride is where every other method starts.
func (o oneImage) GetOverride(ctx context.Context, imageRef string, _ []byte, _ ...metadata.Option) (metadata.Reference, error) {
	if err := cmp.Or(o.err, ctx.Err()); err != nil {
		return metadata.Reference{}, asLookupError(imageRef, err)
	}
	return metadata.ParseReference(imageRef)
}

func (o oneImage) Tags(_ context.Context, repository string, _ []byte, _ ...metadata.Option) ([]string, error) {
	return nil, asLookupError(repository, cmp.Or(o.err, errors.ErrUnsupported))
}

func asLookupError(imageRef string, err error) error {
	if errors.As(err, new(*metadata.Error)) {
		return err
	}
	return &metadata.Error{Ref: imageRef, Err: err}
}

// oneBlob holds oneImage's config.
type oneBlob struct {
	ref  metadata.Reference
	data []byte
}

func (b oneBlob) Stat(_ context.Context, d ocispec.Descriptor) error {
	if d.Digest != digest.FromBytes(b.data) {
		return &metadata.Error{Ref: b.ref.String(), Err: metadata.ErrNotFound, Detail: "blob " + string(d.Digest)}
	}
	return nil
}

func (b oneBlob) Open(ctx context.Context, d ocispec.Descriptor) (io.ReadCloser, error) {
	if err := b.Stat(ctx, d); err != nil {
		return nil, err
	}
	return io.NopCloser(bytes.NewReader(b.data)), nil
}
