package release

import (
	"errors"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/signing"
	"github.com/releasemeta/releasemeta/metadata"
)

// Status is what [Check] found out about an image, or about a whole release.
type Status string

const (
	// Present means that a node would pull it: the first mirror that serves its manifest holds all of it.
	Present Status = "present"
	// Missing means that no mirror has it, that the first to have it lacks some of it, that no rule
	// covers it, or that the nodes' settings refuse it.
	Missing Status = "missing"
	// Unknown means that a mirror that may hold it could not be asked, or would not say.
	Unknown Status = "unknown"
)

// Report is the result of [Check] or [CheckImages].
type Report struct {
	// Version is the release's version, if its payload could be read.
	Version string
	// Digest is the release image's digest, if any place served it.
	Digest digest.Digest
	// Platforms are those that were checked. For CheckImages, none means all that each image lists.
	Platforms []ocispec.Platform
	// Release is about the release image itself. For CheckImages it is the zero value.
	Release ImageReport
	// Components are sorted by name. For CheckImages they are the images, in the order given.
	Components []ImageReport
	// PayloadErr says why a payload could not be read. Components may then be incomplete.
	PayloadErr error
	// Warnings are caveats: reasons why a passing check may prove less than it seems to. They are safe to print.
	Warnings []string
}

// ImageReport is about one image.
type ImageReport struct {
	// Name is the component's, and empty for any other image. Image is its reference.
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
	// Part is "image" for the top manifest, "payload" or "release" for what a release holds, or else one of
	// "manifest", "index", "config", "layer" and "signature", perhaps after a platform: "linux/arm64 layer".
	Part string
	// Err is a [*metadata.Error].
	Err error
}

// Missing reports whether the part is known not to be there, or not to be of use to a node.
func (p Problem) Missing() bool {
	classes := []error{metadata.ErrNotFound, metadata.ErrNoMatchingPlatform, signing.ErrUnsigned, signing.ErrUntrusted, errclass.ErrRefusedByNodes}
	return slices.ContainsFunc(classes, func(class error) bool { return errors.Is(p.Err, class) })
}

// Corrupt reports whether the place has the part, with the wrong length or the wrong bytes. Copying the
// image again does not mend that until the part's file is gone from the registry's storage, and from any cache
// that lists it. A DELETE request may leave the file in place.
func (p Problem) Corrupt() bool { return hasCause(p.Err, errclass.ErrCorrupt) }

func hasCause(err, why error) bool {
	lookup, ok := errors.AsType[*metadata.Error](err)
	return ok && slices.ContainsFunc(lookup.Attempts, func(attempt metadata.Attempt) bool { return errors.Is(attempt.Err, why) })
}

// Status returns Missing if any image is, Present if all are, and otherwise Unknown. A report with no
// components has proved nothing, and is never Present.
func (r *Report) Status() Status {
	images := r.Components
	if r.Release.Image != "" || r.Release.Status != "" {
		images = append(slices.Clip(images), r.Release)
	}
	switch {
	case slices.ContainsFunc(images, func(image ImageReport) bool { return image.Status == Missing }):
		return Missing
	case slices.ContainsFunc(images, func(image ImageReport) bool { return image.Status != Present }), r.PayloadErr != nil, len(r.Components) == 0:
		return Unknown
	}
	return Present
}
