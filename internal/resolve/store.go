// Package resolve implements the five methods of [metadata.ImageMetadataProvider] on any [Store].
// It finds a platform's image and hands out copies, and knows nothing of HTTP, mirrors or caching.
package resolve

import (
	"context"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/metadata"
)

// Query is the arguments of a provider method.
type Query struct {
	ImageRef   string
	PullSecret []byte
	Options    metadata.Options
}

// Store is where images are kept. It must check every document and blob against its digest, and be
// safe for concurrent use.
type Store interface {
	// Resolve returns the manifest or index that the query names.
	Resolve(context.Context, Query) (Document, *metadata.Error)
	// Unmoved returns the query's reference, if the query is valid and the image can only be at
	// the place that it names. It makes no request.
	Unmoved(context.Context, Query) (metadata.Reference, bool)
	// Tags lists the repository that the query names, which is valid and has no tag or digest.
	Tags(context.Context, Query) (TagList, *metadata.Error)
}

// TagList is a repository's tags, sorted and each once, and where they came from.
type TagList struct {
	Tags   []string
	Origin Origin
}

// Document is a manifest or a config that a store has let the caller read. All that is reached
// through one document belongs together, even if its tag moves in the meantime. Documents are
// compared with ==, so implement it on a pointer.
type Document interface {
	Content() *oci.Content
	Origin() Origin
	// Manifest returns a manifest that this index lists.
	Manifest(context.Context, *ocispec.Descriptor) (Document, *metadata.Error)
	// Config returns this image manifest's config.
	Config(context.Context, *ocispec.Descriptor) (Document, *metadata.Error)
	// Blobs reads the blobs that this manifest lists.
	Blobs() metadata.Blobs
}

// Origin says where a document came from.
type Origin struct {
	// Named is the query's reference. Location has the registry and repository that served it.
	Named, Location metadata.Reference
	// Stale says that this document, or one that led to it, is an old copy from a place that is down.
	Stale bool
	// Fetched says that this document, or one that led to it, took a request.
	Fetched bool
}
