package signature

import (
	"context"
	"fmt"

	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/release"
)

// ReleaseOptions are the options of [VerifyRelease].
type ReleaseOptions struct {
	// Options may leave out Keys, which are then the [ReleaseKeys] of the release itself.
	Options
	// Version, if set, is the version that the release must have. A tag can be pointed at an older release that is
	// validly signed, and only this guards against that.
	Version string
	// Warn, if set, is told of signs that the image is not the one that its version's tag should name, such as one
	// platform's copy of a multi-architecture release. Those may explain a failure. They are safe to print.
	Warn func(warning string)
}

// VerifyRelease is [Verify] for an OpenShift release, whose payload it reads first. A release with another version
// than the one that is wanted is [ErrUntrusted].
func VerifyRelease(ctx context.Context, p metadata.ImageMetadataProvider, imageRef string, pullSecret []byte, options ReleaseOptions) (*Result, error) {
	opts := []metadata.Option{metadata.AnyPlatform()}
	if len(options.Platforms) > 0 {
		opts = append(opts, metadata.ForPlatform(options.Platforms[0]))
	}
	releases := release.New(p)
	r, err := releases.Lookup(ctx, imageRef, pullSecret, opts...)
	if err != nil {
		return nil, err
	}
	if err := checkVersion(r, options.Version); err != nil {
		return nil, err
	}
	if r.Image.Index == nil && options.Version != "" && options.Warn != nil {
		for _, warning := range payload.TagWarnings(r.Tag(), r.Image.Config.Platform, r.DeclaresMulti()) {
			options.Warn(warning)
		}
	}
	if options.Keys == nil {
		manifests, err := r.Manifests(ctx)
		if err != nil {
			return nil, err
		}
		if options.Keys, err = ReleaseKeys(manifests); err != nil {
			return nil, errclass.WithCause(fmt.Errorf("%s: %w", imageRef, err), errclass.ErrNoReleaseKeys)
		}
	}
	// By digest, so that what is verified is what was read.
	result, err := Verify(ctx, p, r.Ref().String(), pullSecret, options.Options)
	if err != nil || options.Version == "" {
		return result, err
	}
	for _, unread := range result.otherPlatforms(r) {
		other, err := releases.Lookup(ctx, unread.String(), pullSecret)
		if err != nil {
			return nil, err
		}
		if err := checkVersion(other, options.Version); err != nil {
			return nil, err
		}
	}
	return result, nil
}

func checkVersion(r *release.Release, version string) error {
	if err := payload.CheckVersion(r.Ref().String(), r.Version(), version); err != nil {
		return fmt.Errorf("%w: %w", ErrUntrusted, err)
	}
	return nil
}

// otherPlatforms returns the signed images beside the one that was read, unless the index itself is signed. Sigstore
// signatures are of each image, so an index could list an older release's signed image beside the right one.
func (r *Result) otherPlatforms(read *release.Release) (images []metadata.Reference) {
	for _, s := range r.Signatures {
		if s.Digest == r.Digest {
			return nil
		}
		if image := read.Ref(); s.Digest != read.Digest() {
			image.Digest = s.Digest
			images = append(images, image)
		}
	}
	return images
}
