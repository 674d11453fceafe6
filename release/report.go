package release

import (
	"errors"
	"slices"

	"github.com/releasemeta/releasemeta/metadata"
)

// Status is what [Check] found out about an image, or about a whole release.
type Status string

const (
	// Present means that one mirror holds all of it.
	Present Status = "present"
	// Missing means that every mirror lacks some of it, or that no rule covers it.
	Missing Status = "missing"
	// Unknown means that a mirror that may hold it could not be asked, or would not say.
	Unknown Status = "unknown"
)

// Report is the result of [Check].
type Report struct {
	// Version is the release's, if its payload could be read.
	Version string
	// Release is about the release image itself.
	Release ImageReport
	// Components are sorted by name.
	Components []ImageReport
	// PayloadErr says why a payload could not be read. Components may then be incomplete.
	PayloadErr error
}

// ImageReport is about one image.
type ImageReport struct {
	// Name is the component's, and empty for the release image. Image is its reference.
	Name, Image string
	// Status is the verdict.
	Status Status
	// Location is the place that holds all of it, pinned, if it is Present.
	Location metadata.Reference
	// Problems are all that was found, in the order of the mirrors. An image that is Present has
	// those of the mirrors before its Location.
	Problems []Problem
}

// Problem is a part of an image that one place lacks, or could not be asked for.
type Problem struct {
	// Location is what was asked for, and where. It is the zero value if there was nowhere to ask.
	Location metadata.Reference
	// Part is for people: "image", "linux/arm64 manifest", "linux/amd64 layer" and the like.
	Part string
	// Err is a [*metadata.Error].
	Err error
}

// Missing reports whether the part is known not to be there.
func (p Problem) Missing() bool {
	return errors.Is(p.Err, metadata.ErrNotFound) || errors.Is(p.Err, metadata.ErrNoMatchingPlatform)
}

// Status returns Missing if any image is, Present if all are, and otherwise Unknown.
func (r *Report) Status() Status {
	has := func(status Status) bool {
		return r.Release.Status == status || slices.ContainsFunc(r.Components, func(c ImageReport) bool { return c.Status == status })
	}
	switch {
	case has(Missing):
		return Missing
	case has(Unknown), r.PayloadErr != nil:
		return Unknown
	}
	return Present
}
