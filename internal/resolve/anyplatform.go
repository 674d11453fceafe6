package resolve

import (
	"context"
	"errors"
	"slices"

	"github.com/releasemeta/releasemeta/metadata"
)

// AnyPlatform calls lookUp. If that finds no image for this machine, and opts name no platform, it tries the
// platforms that the index lists until one's image is there.
func AnyPlatform[T any](
	ctx context.Context,
	images metadata.ImageMetadataProvider,
	lookUp func(context.Context, string, []byte, ...metadata.Option) (T, error),
	imageRef string, pullSecret []byte, opts ...metadata.Option,
) (T, error) {
	found, err := lookUp(ctx, imageRef, pullSecret, opts...)
	hasNoImage := errors.Is(err, metadata.ErrNoMatchingPlatform) || isMissingSomewhere(err)
	if !hasNoImage || metadata.NewOptions(opts...).Platform != nil {
		return found, err
	}
	listed, _ := metadata.Platforms(ctx, images, imageRef, pullSecret, opts...) // If this fails, lookUp's error stands.
	for _, other := range listed {
		found, err = lookUp(ctx, imageRef, pullSecret, append(slices.Clip(opts), metadata.ForPlatform(other))...)
		if !isMissingSomewhere(err) {
			break
		}
	}
	return found, err
}

// isMissingSomewhere also holds when a mirror lacks the image and the source, asked next, fails in another way.
func isMissingSomewhere(err error) bool {
	lookup, ok := errors.AsType[*metadata.Error](err)
	isNotFound := func(attempt metadata.Attempt) bool { return errors.Is(attempt.Err, metadata.ErrNotFound) }
	return errors.Is(err, metadata.ErrNotFound) || ok && slices.ContainsFunc(lookup.Attempts, isNotFound)
}
