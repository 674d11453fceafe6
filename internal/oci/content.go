package oci

import (
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Content is a manifest or a config that has been verified and parsed. It is immutable.
type Content struct {
	// Digest is that of Raw.
	Digest digest.Digest
	Raw    []byte
	// One of these is set.
	Manifest *Manifest
	Config   *ocispec.Image
}
