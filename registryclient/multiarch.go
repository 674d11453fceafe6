package registryclient

import (
	"context"
	"fmt"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
)

// IsMultiArchManifestList reports whether imageRef names an index with images for two or more
// architectures. Attestations and variants do not count. [metadata.ForPlatform] has no effect here.
func IsMultiArchManifestList(ctx context.Context, imageRef string, pullSecret []byte, p metadata.ImageMetadataProvider, opts ...metadata.Option) (bool, error) {
	named, err := p.GetManifest(ctx, imageRef, pullSecret, withoutPlatform(opts)...)
	if err != nil || !named.IsIndex() {
		return false, err
	}
	platforms, err := metadata.Platforms(ctx, p, imageRef, pullSecret, opts...)
	return slices.ContainsFunc(platforms, func(other ocispec.Platform) bool { return other.Architecture != platforms[0].Architecture }), err
}

// GetCorrectArchImage returns the reference to run for one platform, which is linux/GOARCH unless
// [metadata.ForPlatform] says otherwise. For an index that is imageRef's own name with the digest
// of the platform's manifest, whichever mirror answered. A single image is returned as given, and
// is checked only against an explicit platform. component names the image in errors.
func GetCorrectArchImage(ctx context.Context, component, imageRef string, pullSecret []byte, p metadata.ImageMetadataProvider, opts ...metadata.Option) (string, error) {
	image, err := correctArchImage(ctx, imageRef, pullSecret, p, opts)
	if err != nil && component != "" {
		return "", fmt.Errorf("%s: %w", printable.Short(component), err)
	}
	return image, err
}

func correctArchImage(ctx context.Context, imageRef string, pullSecret []byte, p metadata.ImageMetadataProvider, opts []metadata.Option) (string, error) {
	named, err := p.GetManifest(ctx, imageRef, pullSecret, withoutPlatform(opts)...)
	if err != nil {
		return "", err
	}
	if metadata.NewOptions(opts...).Platform == nil {
		if !named.IsIndex() {
			return imageRef, nil
		}
		opts = append(slices.Clip(opts), metadata.ForPlatform(oci.DefaultPlatform()))
	}
	// By the name as given: the index's digest may not lead to the mirror that its tag does.
	pinned, err := metadata.Pin(ctx, p, imageRef, pullSecret, opts...)
	switch {
	case err != nil:
		return "", err
	case !named.IsIndex() && pinned.Digest == named.Ref.Digest:
		return imageRef, nil
	}
	return pinned.String(), nil
}

func withoutPlatform(opts []metadata.Option) []metadata.Option {
	if len(opts) == 0 {
		return nil
	}
	return append(slices.Clip(opts), func(o *metadata.Options) { o.Platform = nil })
}
