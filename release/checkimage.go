package release

import (
	"context"
	"slices"
	"sync"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
)

// checker is the state of one [Check].
type checker struct {
	provider   metadata.ImageMetadataProvider
	rules      *mirror.Set
	pullSecret []byte
	platforms  []ocispec.Platform
	// slots bounds the requests in flight.
	slots chan struct{}

	mu sync.Mutex
	// blobs asks about each blob once, since components share their base layers.
	blobs map[metadata.Reference]*blobCheck
}

// blobCheck is not a sync.Once, whose waiters would stop the clock in a testing/synctest bubble.
type blobCheck struct {
	done chan struct{}
	err  error
}

// checkRelease is checkImage for the name that the user gave, which may be the mirror's own.
func (c *checker) checkRelease(ctx context.Context, imageRef string, ref metadata.Reference) ImageReport {
	// A rule that only declares the mirror insecure does not make it a source.
	named, x := c.rules.Direct(ref), c.rules.Explain(ref)
	if named.Mirror && len(x.Omitted) == 0 && len(x.Candidates) == 1 && x.Candidates[0].Ref == named.Ref {
		return c.checkPlaces(ctx, imageRef, []metadata.Reference{named.Ref})
	}
	report := c.checkImage(ctx, imageRef)
	if report.Status != Present || ref.Digest != "" {
		return report
	}
	// A cluster goes on to pull the digest, which may have other mirrors than the tag.
	ref.Tag, ref.Digest = "", report.Location.Digest
	if places, err := c.mirrorsOf(ref.String()); err == nil && !slices.Contains(places, report.Location) {
		return c.checkPlaces(ctx, imageRef, places)
	}
	return report
}

func (c *checker) checkImage(ctx context.Context, imageRef string) ImageReport {
	places, err := c.mirrorsOf(imageRef)
	if err == nil {
		return c.checkPlaces(ctx, imageRef, places)
	}
	report := ImageReport{Image: imageRef, Status: Unknown, Problems: []Problem{{Part: "image", Err: err}}}
	if report.Problems[0].Missing() {
		report.Status = Missing
	}
	return report
}

func (c *checker) checkPlaces(ctx context.Context, imageRef string, places []metadata.Reference) ImageReport {
	report := ImageReport{Image: imageRef, Status: Missing}
	for _, place := range places {
		location, problems := c.checkAt(ctx, place)
		if len(problems) == 0 {
			report.Status, report.Location = Present, location
			break
		}
		report.Problems = append(report.Problems, problems...)
		if !slices.ContainsFunc(problems, Problem.Missing) {
			report.Status = Unknown
		}
	}
	return report
}

// directly is the option to ask one place, as insecurely as the check's rules allow. The provider may
// have other rules, or none.
func (c *checker) directly(place metadata.Reference) metadata.Option {
	insecure := c.rules.Direct(place).Insecure
	return func(o *metadata.Options) { o.Direct, o.Insecure = true, insecure }
}

// mirrorsOf returns the places whose copy of an image would count.
func (c *checker) mirrorsOf(imageRef string) ([]metadata.Reference, error) {
	ref, err := metadata.ParseReference(imageRef)
	if err != nil {
		return nil, err
	}
	explanation := c.rules.Explain(ref)
	var places []metadata.Reference
	for _, candidate := range explanation.Candidates {
		name := func(r metadata.Reference) string { return address.CanonicalPrefix(r.Registry + "/" + r.Repository) }
		if name(candidate.Ref) != name(ref) || c.rules.Empty() {
			places = append(places, candidate.Ref)
		}
	}
	if len(places) > 0 {
		return places, nil
	}
	return nil, &metadata.Error{Ref: imageRef, Err: metadata.ErrNotFound, Detail: "no mirror rule covers it", DigestOnlyRule: explanation.DigestOnlyRule}
}
