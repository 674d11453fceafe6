package disk

import (
	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/metadata"
)

// Status is a verdict of [Provider.Check]. Its values are those of release.Status.
type Status string

const (
	// Present means that it is sound, and that nothing is absent but what an earlier run has sent.
	Present Status = "present"
	// Missing means that some of it is absent or damaged, or that the push would fail.
	Missing Status = "missing"
	// Unknown means that some of it could not be read.
	Unknown Status = "unknown"
)

// worse returns the status of a whole that has parts with these two.
func (s Status) worse(other Status) Status {
	if s == Missing || other == Present || other == "" {
		return s
	}
	return other
}

// Report is the result of [Provider.Check]. Its texts are safe to print, but names are as the drive has them.
type Report struct {
	// Size is the bytes of the tars, and of the images' files outside tars.
	Size int64
	// Releases are sorted by version.
	Releases []Release
	Catalogs []Catalog
	// Images are all that must be whole, those of the releases and the catalogs included.
	Images []Image
	// Faults are what is wrong with the drive, beside its images' problems.
	Faults []Fault
	// Advice says how to mend the faults and the problems.
	Advice []string
	// SentEarlier counts the manifests and blobs that incremental archives leave to the cache of earlier runs.
	SentEarlier int
	// Warnings are reasons why a pass may prove less than it seems to.
	Warnings []string
	// PassedOver names the files that may hold images and were not checked, and says why.
	PassedOver []string
}

// Release is a release on the drive.
type Release struct {
	// Version is such as 4.18.3, and Tag such as 4.18.3-x86_64.
	Version, Tag string
	Digest       digest.Digest
	// Architectures are those that the drive has. It may be empty if the release was sent earlier.
	Architectures []string
	// Signed says that the drive has an OpenPGP signature for it, which package signature can verify.
	Signed bool
	// Status covers its components too.
	Status Status
}

// Catalog is an operator catalog that the push will send.
type Catalog struct {
	// Image is its name in the configuration, and Digest is that of what is sent: usually a filtered copy.
	Image  string
	Digest digest.Digest
	// Packages are their names, sorted.
	Packages []string
	Bundles  int
	// Status covers its bundles' images too.
	Status Status
}

// Kind is why an image is on the drive.
type Kind string

// The kinds of image.
const (
	ReleaseImage   Kind = "release"
	ComponentImage Kind = "component"
	GraphImage     Kind = "graph"
	CatalogImage   Kind = "catalog"
	// OperatorImage is a bundle, or one of its related images.
	OperatorImage Kind = "operator"
	OtherImage    Kind = "other"
)

// Image is the verdict on one image.
type Image struct {
	Kind Kind
	// Name says what it is part of, such as "4.18.3 etcd", or is empty. Image is its name at the source if that is
	// known, and otherwise on the drive.
	Name, Image string
	// Location is its repository and its tag on the drive, with no registry.
	Location metadata.Reference
	Status   Status
	// SentEarlier says that some of it is left to the cache of earlier runs.
	SentEarlier bool
	Problems    []Problem
}

// Problem is a part of an image that is absent, damaged or unreadable. It converts to a release.Problem.
type Problem struct {
	Location metadata.Reference
	// Part is "image", "manifest", "config" or "layer", perhaps after a platform, "signature" or "unfiltered".
	Part string
	// Err is a [*metadata.Error].
	Err error
}

// Fault is damage to the drive, or something that the push needs and that is no image.
type Fault struct {
	// Status is Missing or Unknown.
	Status Status
	Text   string
}

// Status is Missing if any image or fault is, Present if all are, and otherwise Unknown. A drive on which nothing was
// checked is never Present.
func (r *Report) Status() Status {
	status := Present
	if len(r.Images) == 0 {
		status = Unknown
	}
	for _, image := range r.Images {
		status = status.worse(image.Status)
	}
	for _, f := range r.Faults {
		status = status.worse(f.Status)
	}
	return status
}
