package oci

import (
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Content is a manifest, a config or a tag list that has been verified and parsed. It is immutable.
type Content struct {
	// Digest is that of Raw, or for a tag list, which has no Raw, that of its tags.
	Digest digest.Digest
	Raw    []byte
	// One of these is set.
	Manifest *Manifest
	Config   *ocispec.Image
	Tags     []string
}

// NewTagList returns a repository's tags, sorted and each once. It reorders its argument.
func NewTagList(tags []string) *Content {
	slices.Sort(tags)
	tags = slices.Compact(tags)
	// The copy drops spare capacity, which would count against the cache's budget.
	return &Content{Digest: digest.FromString(strings.Join(tags, "\n")), Tags: append([]string{}, tags...)}
}

// Kind is a kind of thing that a registry serves.
type Kind int

const (
	// ManifestKind is a manifest or an index.
	ManifestKind Kind = iota
	// BlobKind is a config, or whether a blob exists.
	BlobKind
	// LayerKind is a blob that is streamed.
	LayerKind
	// TagListKind is all the pages of a repository's tags.
	TagListKind
)
