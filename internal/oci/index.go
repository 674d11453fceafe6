package oci

import (
	"fmt"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

const (
	maxIndexDepth   = 4
	maxIndexEntries = 1000
)

var (
	errTooDeep        = fmt.Errorf("indexes are nested more than %d deep", maxIndexDepth)
	errTooManyEntries = fmt.Errorf("the image's indexes have more than %d entries", maxIndexEntries)
)

// Runnable reports whether an index entry is an image, or an index of images, and not an
// attestation or another artifact.
func Runnable(entry *ocispec.Descriptor) bool {
	_, isAttestation := entry.Annotations["vnd.docker.reference.type"]
	return IsManifest(entry.MediaType) && !isAttestation &&
		(entry.ArtifactType == "" || IsConfig(entry.ArtifactType)) &&
		(entry.Platform == nil || entry.Platform.Architecture != "unknown")
}

// Walk bounds a descent through nested indexes. The zero value is ready.
type Walk struct{ entries int }

// Enter counts an index that lies under depth others, and refuses it if it is past a limit.
func (w *Walk) Enter(entries []ocispec.Descriptor, depth int) error {
	w.entries += len(entries)
	switch {
	case depth >= maxIndexDepth:
		return errTooDeep
	case w.entries > maxIndexEntries:
		return errTooManyEntries
	}
	return nil
}
