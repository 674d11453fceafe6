package layers

import "github.com/releasemeta/releasemeta/metadata"

// Local is the [metadata.Blobs] of an image that is read from files, whatever registry its name has.
type Local interface {
	metadata.Blobs
	IsLocal()
}

// Provenance is implemented by the readers of a [metadata.Blobs] that can tell where their bytes
// came from. A reader that does not implement it may have got them anywhere.
type Provenance interface {
	// AllFromLocation reports whether every byte so far, and the next, comes from the manifest's Location.
	AllFromLocation() bool
}
