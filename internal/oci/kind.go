package oci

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
