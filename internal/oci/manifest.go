// Package oci parses, checks and copies the documents that make up an image: indexes, manifests
// and configs, in Docker's and OCI's formats.
package oci

import (
	_ "crypto/sha256" // go-digest only uses the hashes that are linked.
	_ "crypto/sha512"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/budget"
	"github.com/releasemeta/releasemeta/internal/printable"
)

// Docker's media types. OCI's are in image-spec.
const (
	DockerList     = "application/vnd.docker.distribution.manifest.list.v2+json"
	DockerManifest = "application/vnd.docker.distribution.manifest.v2+json"
	DockerConfig   = "application/vnd.docker.container.image.v1+json"
	DockerLayer    = "application/vnd.docker.image.rootfs.diff.tar.gzip"
)

// Accept lists every manifest type that is understood. Without the index types a registry may
// answer a tag with its linux/amd64 child.
const Accept = ocispec.MediaTypeImageIndex + ", " + DockerList + ", " +
	ocispec.MediaTypeImageManifest + ", " + DockerManifest

// Limits on what a registry sends.
const (
	MaxManifestSize = 4 << 20
	MaxConfigSize   = 8 << 20
)

// ErrSchema1 is the error for Docker's first manifest format.
var ErrSchema1 = errors.New("the manifest is Docker schema 1, which is unsupported: push the image again with a current tool")

// Manifest is an index (it has Manifests) or an image manifest (it has Config and Layers).
type Manifest struct {
	SchemaVersion int                  `json:"schemaVersion"`
	MediaType     string               `json:"mediaType"`
	Manifests     []ocispec.Descriptor `json:"manifests"`
	Config        *ocispec.Descriptor  `json:"config"`
	Layers        []ocispec.Descriptor `json:"layers"`
	Annotations   map[string]string    `json:"annotations"`
}

// IsIndex reports whether mediaType is that of an OCI index or a Docker manifest list.
func IsIndex(mediaType string) bool {
	return mediaType == ocispec.MediaTypeImageIndex || mediaType == DockerList
}

// IsManifest reports whether mediaType is that of an index or an image manifest.
func IsManifest(mediaType string) bool {
	return IsIndex(mediaType) || mediaType == ocispec.MediaTypeImageManifest || mediaType == DockerManifest
}

// ParseManifest parses a manifest that was served as contentType. The result always has a
// MediaType, and the digests of all that may be fetched are safe to put in a URL.
func ParseManifest(raw []byte, contentType string) (*Manifest, error) {
	if err := budget.CheckValues("manifest", raw); err != nil {
		return nil, err
	}
	var m Manifest
	if json.Unmarshal(raw, &m) != nil {
		return nil, errors.New("the answer is not a manifest")
	}
	if m.SchemaVersion == 1 {
		return nil, ErrSchema1
	}
	if err := m.settleMediaType(contentType); err != nil {
		return nil, err
	}
	m.zeroNegativeSizes()
	if err := m.check(); err != nil {
		return nil, err
	}
	return &m, nil
}

// settleMediaType goes by the manifest's own word, then by its shape, and only then by the label that
// it was served under: the digest covers the first two, and not the label.
func (m *Manifest) settleMediaType(contentType string) error {
	served, _, _ := mime.ParseMediaType(contentType) // One that does not parse is as good as a generic one.
	isIndex := m.Manifests != nil || m.Config == nil && IsIndex(served)
	switch {
	case m.MediaType != "" && !IsManifest(m.MediaType):
		return fmt.Errorf("the manifest's media type, %s, is unsupported", printable.Quote(m.MediaType))
	case m.MediaType != "":
	case IsManifest(served) && IsIndex(served) == isIndex:
		m.MediaType = served
	case isIndex:
		m.MediaType = ocispec.MediaTypeImageIndex
	default:
		m.MediaType = ocispec.MediaTypeImageManifest
	}
	return nil
}

// zeroNegativeSizes turns the -1 that containers/image takes for "unknown" into a size that is merely wrong, and that
// callers can safely add up or allocate.
func (m *Manifest) zeroNegativeSizes() {
	if m.Config != nil {
		m.Config.Size = max(m.Config.Size, 0)
	}
	for _, listed := range [][]ocispec.Descriptor{m.Manifests, m.Layers} {
		for i := range listed {
			listed[i].Size = max(listed[i].Size, 0)
		}
	}
}

func (m *Manifest) check() error {
	hasImageFields := m.Config != nil || m.Layers != nil
	switch {
	case m.SchemaVersion != 2:
		return errors.New("the answer is not a manifest of schema version 2")
	case IsIndex(m.MediaType) && hasImageFields, m.Manifests != nil && !IsIndex(m.MediaType):
		return errors.New("the manifest is both an index and an image")
	case len(m.Manifests) > MaxIndexEntries:
		return ErrTooManyEntries
	case IsIndex(m.MediaType):
		// Entries of unknown types are skipped, whatever their digests.
		return checkDescriptors(slices.DeleteFunc(slices.Clone(m.Manifests), func(d ocispec.Descriptor) bool { return !IsManifest(d.MediaType) })...)
	case m.Config == nil:
		return errors.New("the manifest has no config")
	}
	if err := checkDescriptors(*m.Config); err != nil {
		return err
	}
	return checkDescriptors(m.Layers...)
}

func checkDescriptors(descriptors ...ocispec.Descriptor) error {
	for i := range descriptors {
		if err := CheckDescriptor(&descriptors[i]); err != nil {
			return err
		}
	}
	return nil
}

// CheckDescriptor refuses a descriptor whose content could not be fetched and verified.
func CheckDescriptor(d *ocispec.Descriptor) error {
	if d.Digest.Validate() != nil {
		return fmt.Errorf("%s is not a valid digest", printable.Quote(string(d.Digest)))
	}
	if d.Size < 0 {
		return fmt.Errorf("the size of %s is negative", d.Digest)
	}
	return nil
}
