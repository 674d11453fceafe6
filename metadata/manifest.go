package metadata

import (
	"context"
	"io"

	"github.com/docker/distribution"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/oci"
)

// Manifest is an image manifest or an index (a manifest list), in Docker's or OCI's format.
// *Manifest is also a [distribution.Manifest].
type Manifest struct {
	// Ref is the name that was asked for, pinned: repository@digest.
	Ref Reference
	// Location is the place that served the manifest, pinned.
	Location Reference
	// Descriptor has the media type, digest and size of Raw.
	Descriptor ocispec.Descriptor
	// Raw is the manifest as the registry sent it.
	Raw []byte
	// Stale is set when the answer comes from the cache because the registry is down.
	Stale bool
	// Blobs reads blobs with this call's credentials, which it never prints or marshals.
	Blobs Blobs `json:"-"`

	// Manifests are an index's entries, attestations included.
	Manifests []ocispec.Descriptor
	// Config describes an image manifest's config.
	Config ocispec.Descriptor
	// Layers are an image manifest's layers, the base first.
	Layers []ocispec.Descriptor
	// Annotations are the annotations of the manifest itself.
	Annotations map[string]string
}

var _ distribution.Manifest = (*Manifest)(nil)

// IsIndex reports whether m lists other manifests. An index need not be multi-arch.
func (m *Manifest) IsIndex() bool { return oci.IsIndex(m.Descriptor.MediaType) }

// Payload returns the media type and Raw. It never fails.
func (m *Manifest) Payload() (mediaType string, payload []byte, err error) {
	return m.Descriptor.MediaType, m.Raw, nil
}

// References returns an index's entries, or an image manifest's config and then its layers.
func (m *Manifest) References() []distribution.Descriptor {
	descriptors := m.Manifests
	if m.Config.Digest != "" {
		descriptors = append([]ocispec.Descriptor{m.Config}, m.Layers...)
	}
	references := make([]distribution.Descriptor, len(descriptors))
	for i, d := range descriptors {
		references[i] = distribution.Descriptor{
			MediaType: d.MediaType, Size: d.Size, Digest: d.Digest,
			URLs: d.URLs, Annotations: d.Annotations, Platform: d.Platform,
		}
	}
	return references
}

// Blobs reads the configs and layers of the repository that a [Manifest] came from. Its errors,
// and those of its readers, are [*Error]s. The interface is frozen.
type Blobs interface {
	// Open returns a blob, from the manifest's Location or else from another mirror. The blob is verified as it is
	// read: what was read can be trusted only once the reader returns io.EOF. If verification fails, call Open
	// again: it skips a mirror that sent the whole of the corrupt copy.
	Open(context.Context, ocispec.Descriptor) (io.ReadCloser, error)

	// Stat asks the manifest's Location, and no other place, whether it has a blob.
	Stat(context.Context, ocispec.Descriptor) error
}

// Image is one platform's image. Its layers are Manifest.Layers, read through Manifest.Blobs.
type Image struct {
	// Index is the index that the reference names, or nil if it names the image itself.
	Index *Manifest
	// Entry is the entry that led to the image, in Index or in an index nested in it. It is nil without an Index,
	// or if the provider does not tell.
	Entry *ocispec.Descriptor
	// Manifest is the image's manifest. It is Stale if any part of the image is.
	Manifest *Manifest
	// Config is the image's config.
	Config *ocispec.Image
	// RawConfig is the config as the registry sent it, with the fields that only Docker has.
	RawConfig []byte
}
