package release

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/parallel"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
)

// checksInFlight is what a client lets one pull secret have in flight to a host, by default.
const checksInFlight = 64

// CheckOptions are the choices for [Check]. The zero value is ready.
type CheckOptions struct {
	// Platforms are those that must be there. The default is every one that an image lists.
	Platforms []ocispec.Platform
	// Progress, if set, is called after each component, one call at a time.
	Progress func(done, total int)
}

// Check finds out whether a release, with every component, is all in the mirrors that rules give.
// It covers each platform's manifest and each blob, and goes on after a failure.
//
// An image is present only if one mirror holds all of it, as a node needs. Each mirror is asked
// with [metadata.Direct] and [metadata.Fresh], so neither the cache nor the source can make an
// image pass, and one that no rule covers is missing. The source is asked only for the list of
// components, when no mirror can supply it. With no rules, images are checked where they are named.
//
// The error is for a check that cannot be made: a bad reference or pull secret, or an image that is
// no release. If ctx ends, its error comes with a report of what was found until then.
func Check(ctx context.Context, p metadata.ImageMetadataProvider, rules *mirror.Set, imageRef string, pullSecret []byte, options CheckOptions) (*Report, error) {
	ref, err := metadata.ParseReference(imageRef)
	if err != nil {
		return nil, err
	}
	c := &checker{
		provider: p, rules: rules, pullSecret: pullSecret, platforms: options.Platforms,
		slots: make(chan struct{}, checksInFlight), blobs: map[metadata.Reference]*blobCheck{},
	}
	report := &Report{Release: c.checkRelease(ctx, imageRef, ref)}
	for _, problem := range report.Release.Problems {
		if report.Release.Status != Present && errors.Is(problem.Err, metadata.ErrInvalidPullSecret) {
			return nil, problem.Err
		}
	}
	if err := c.listComponents(ctx, report, ref); err != nil {
		return nil, err
	}

	var progress sync.Mutex
	done := 0
	parallel.For(len(report.Components), checksInFlight, func(i int) {
		checked := c.checkImage(ctx, report.Components[i].Image)
		checked.Name = report.Components[i].Name
		report.Components[i] = checked
		if options.Progress != nil {
			progress.Lock()
			defer progress.Unlock()
			done++
			options.Progress(done, len(report.Components))
		}
	})
	if err := ctx.Err(); err != nil {
		return report, &metadata.Error{Ref: imageRef, Err: err}
	}
	return report, nil
}

// listComponents reads the payload of every platform that is checked, since they need not agree.
func (c *checker) listComponents(ctx context.Context, report *Report, ref metadata.Reference) error {
	places := []metadata.Reference{report.Release.Location}
	if report.Release.Status != Present {
		places = nil
		for _, candidate := range c.rules.Candidates(ref) {
			places = append(places, candidate.Ref)
		}
	}
	releases, err := c.readPayloads(ctx, places)
	switch {
	case errors.Is(err, ErrNotRelease), errors.Is(err, metadata.ErrInvalidPullSecret) && len(releases) == 0:
		return err
	case errors.Is(err, metadata.ErrNoMatchingPlatform) && report.Release.Status == Present:
		// Only its config shows that a single image is for another platform.
		report.Release.Problems = append(report.Release.Problems, Problem{report.Release.Location, "image", err})
		report.Release.Status, report.Release.Location = Missing, metadata.Reference{}
	}
	report.PayloadErr = err

	for _, r := range releases {
		report.Version = r.Version()
		for name, image := range r.ComponentImages() {
			report.Components = append(report.Components, ImageReport{Name: name, Image: image})
		}
	}
	byName := func(a, b ImageReport) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Image, b.Image)) }
	slices.SortFunc(report.Components, byName)
	report.Components = slices.CompactFunc(report.Components, func(a, b ImageReport) bool { return byName(a, b) == 0 })
	return nil
}

// readPayloads returns the payloads that could be read, and the first error for one that could not.
func (c *checker) readPayloads(ctx context.Context, places []metadata.Reference) ([]*Release, error) {
	platforms := c.platforms
	if len(platforms) == 0 {
		var err error
		platforms, err = firstOf(places, func(place metadata.Reference) ([]ocispec.Platform, error) {
			return metadata.Platforms(ctx, c.provider, place.String(), c.pullSecret, c.directly(place))
		})
		if err != nil {
			return nil, err
		}
	}
	choices := make([]metadata.Option, max(len(platforms), 1)) // With none, GetMetadata says what is wrong.
	for i, platform := range platforms {
		choices[i] = metadata.ForPlatform(platform)
	}

	reader := New(c.provider)
	releases, errs := make([]*Release, len(choices)), make([]error, len(choices))
	parallel.For(len(choices), checksInFlight, func(i int) {
		releases[i], errs[i] = firstOf(places, func(place metadata.Reference) (*Release, error) {
			return reader.Lookup(ctx, place.String(), c.pullSecret, c.directly(place), choices[i])
		})
	})
	return slices.DeleteFunc(releases, func(r *Release) bool { return r == nil }), cmp.Or(errs...)
}

// firstOf returns the first place's success, or else the first place's error.
func firstOf[T any](places []metadata.Reference, read func(metadata.Reference) (T, error)) (value T, firstErr error) {
	for _, place := range places {
		found, err := read(place)
		if err == nil {
			return found, nil
		}
		firstErr = cmp.Or(firstErr, err)
	}
	return value, cmp.Or[error](firstErr, &metadata.Error{Err: metadata.ErrNotFound, Detail: "the rules leave no place to read the release from"})
}
