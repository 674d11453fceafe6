package oci

import (
	"fmt"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// MaxIndexEntries limits the entries of an index, together with those of the indexes under it.
const MaxIndexEntries = 1000

// AttestationAnnotation marks an index entry that describes another.
const AttestationAnnotation = "vnd.docker.reference.type"

// ErrTooManyEntries is the error for more than [MaxIndexEntries].
var ErrTooManyEntries = fmt.Errorf("the image's indexes have more than %d entries", MaxIndexEntries)

// RunnableEntries returns the entries of an index that are images, or indexes of images. It leaves
// out attestations and other artifacts.
func RunnableEntries(entries []ocispec.Descriptor) []*ocispec.Descriptor {
	runnable := make([]*ocispec.Descriptor, 0, len(entries))
	for i := range entries {
		if isRunnable(&entries[i]) {
			runnable = append(runnable, &entries[i])
		}
	}
	return runnable
}

func isRunnable(entry *ocispec.Descriptor) bool {
	_, isAttestation := entry.Annotations[AttestationAnnotation]
	return IsManifest(entry.MediaType) && !isAttestation &&
		(entry.ArtifactType == "" || IsConfig(entry.ArtifactType)) &&
		(entry.Platform == nil || entry.Platform.Architecture != "unknown")
}
