// Package metadata is the contract between code that needs to know about an image and the
// providers that find out: the [ImageMetadataProvider] interface, its values and its errors.
// It does no I/O. Package registryclient implements the interface, and package fake does so for
// tests.
//
// # Two names
//
// Every result has two names. Its Ref keeps the name that was asked for, whichever mirror
// answered, so it is what belongs in a pod spec or a status; [Pin] returns it. Its Location is
// where the bytes came from, for nodes that know no mirrors; GetDigest returns it.
package metadata

import (
	"context"
	"errors"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// ImageMetadataProvider tells what an image is and where to get it.
//
// In every method, imageRef is a name with a tag, a digest or both (the digest then decides), and
// pullSecret is the content of a .dockerconfigjson or .dockercfg, or empty for anonymous access.
// Every error is an [*Error]. Results belong to the caller, who may change them. Implementations
// are safe for concurrent use.
//
// The interface is frozen: it grows by functions and options, never by methods.
type ImageMetadataProvider interface {
	// ImageMetadata returns one platform's config. It picks the platform as GetMetadata does.
	ImageMetadata(ctx context.Context, imageRef string, pullSecret []byte, opts ...Option) (*ocispec.Image, error)

	// GetManifest returns the manifest or index that imageRef names or, with [ForPlatform], that
	// platform's manifest.
	GetManifest(ctx context.Context, imageRef string, pullSecret []byte, opts ...Option) (*Manifest, error)

	// GetDigest returns the digest and the Location of the manifest that GetManifest would return.
	GetDigest(ctx context.Context, imageRef string, pullSecret []byte, opts ...Option) (digest.Digest, Reference, error)

	// GetMetadata returns one platform's manifest and config. Without [ForPlatform] it returns a
	// single image, or an index's only image, whatever it is built for, and otherwise picks
	// linux/GOARCH.
	GetMetadata(ctx context.Context, imageRef string, pullSecret []byte, opts ...Option) (*Image, error)

	// GetOverride returns imageRef, with its tag or digest as given, moved to the place that
	// serves it. It makes no request when no mirror rule leads elsewhere.
	GetOverride(ctx context.Context, imageRef string, pullSecret []byte, opts ...Option) (Reference, error)
}

// Pin returns imageRef's own name with the digest that it names now, whichever mirror answered.
// With [ForPlatform] the digest is that of the platform's manifest. As on a node, a look-up of the
// pinned name uses the mirrors for digests, and not those for tags alone.
func Pin(ctx context.Context, p ImageMetadataProvider, imageRef string, pullSecret []byte, opts ...Option) (Reference, error) {
	manifest, err := p.GetManifest(ctx, imageRef, pullSecret, opts...)
	if err != nil {
		return Reference{}, err
	}
	return manifest.Ref, nil
}

// TagLister is an [ImageMetadataProvider] that can also list a repository's tags. Call it through [Tags].
type TagLister interface {
	// Tags returns all of a repository's tags, in byte order and each once. repository has no tag or
	// digest. Its places are those where a tag in it would be looked for, and the list is that of the
	// first place that has the repository. Every error is an [*Error].
	Tags(ctx context.Context, repository string, pullSecret []byte, opts ...Option) ([]string, error)
}

// Tags lists a repository's tags. If p does not implement [TagLister], the error is [errors.ErrUnsupported].
func Tags(ctx context.Context, p ImageMetadataProvider, repository string, pullSecret []byte, opts ...Option) ([]string, error) {
	lister, ok := p.(TagLister)
	if !ok {
		return nil, &Error{Ref: repository, Err: errors.ErrUnsupported, Detail: "the provider cannot list tags"}
	}
	return lister.Tags(ctx, repository, pullSecret, opts...)
}
