// Package imagename derives one form of an image's name from another.
package imagename

import "github.com/releasemeta/releasemeta/metadata"

// Repository returns host/path, with no tag or digest.
func Repository(ref metadata.Reference) string { return ref.Registry + "/" + ref.Repository }

// AsPulled drops the tag of name:tag@digest, as a node does.
func AsPulled(ref metadata.Reference) metadata.Reference {
	if ref.Digest != "" {
		ref.Tag = ""
	}
	return ref
}
