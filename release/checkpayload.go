package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/layers"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/signing"
	"github.com/releasemeta/releasemeta/metadata"
)

// payloads holds a release's payload for each platform that is checked, since they may differ.
type payloads struct {
	read []*platformPayload
	// err is the first error for a payload that no place could supply, or that names no image.
	err error
	// errAtFirstPlace is set if the first place that was asked could not supply a payload, even if another did.
	errAtFirstPlace error
	// isOtherVersion says that this is not the release that was asked for, so its components do not matter.
	isOtherVersion bool
}

type platformPayload struct {
	*Release
	policies    signing.Policies
	policiesErr error
}

// readPayloads reads a release's payloads, and adds what that shows to its problems. The error is for
// a check that cannot go on.
func (c *checker) readPayloads(ctx context.Context, release *subject) (*payloads, error) {
	places := c.payloadPlaces(release)
	choices, listingErr := c.platformChoices(ctx, places)
	read, firstErrs := make([]*platformPayload, len(choices)), make([]error, len(choices))
	async.For(len(choices), c.workers(), func(i int) {
		read[i], _, firstErrs[i] = firstOf(places, func(place metadata.Reference) (*platformPayload, error) {
			return c.readPayload(ctx, place, choices[i])
		})
	})
	p := &payloads{errAtFirstPlace: cmp.Or(listingErr, cmp.Or(firstErrs...))}
	if len(choices) == 0 {
		p.err = listingErr
	}
	for i, r := range read {
		if r == nil {
			p.err = cmp.Or(p.err, firstErrs[i])
		} else {
			p.read = append(p.read, r)
		}
	}
	if errors.Is(p.err, ErrNotRelease) || errors.Is(p.err, metadata.ErrInvalidPullSecret) && len(p.read) == 0 {
		return nil, p.err
	}
	for _, r := range p.read {
		if c.Version != "" && r.Version() != c.Version && !p.isOtherVersion {
			detail := fmt.Sprintf("the payload has the version %s, and not %s", printable.Quote(r.Version()), printable.Quote(c.Version))
			release.problems = append(release.problems, Problem{r.Location(), "release", &metadata.Error{Ref: release.image, Err: metadata.ErrNotFound, Detail: detail}})
			p.isOtherVersion = true
		}
		if len(r.contents.components) == 0 {
			p.err = cmp.Or[error](p.err, &metadata.Error{Ref: release.image, Err: metadata.ErrInvalidContent, Detail: "its payload names no image"})
		}
	}
	return p, nil
}

// payloadPlaces returns where to read the payload: where a node would, and then wherever else the rules allow.
func (c *checker) payloadPlaces(release *subject) (places []metadata.Reference) {
	if release.root != nil {
		places = append(places, release.root.Location)
	}
	for _, candidate := range slices.Concat(c.rules.Candidates(release.pulledAs), c.rules.Candidates(release.ref)) {
		if d := release.pulledAs.Digest; d != "" { // A tag may name another release at each place.
			candidate.Ref.Tag, candidate.Ref.Digest = "", d
		}
		if !slices.Contains(places, candidate.Ref) {
			places = append(places, candidate.Ref)
		}
	}
	return places
}

// platformChoices returns an option for each platform whose payload is read, or none if no place can
// list them. The error is the first place's, even if another could.
func (c *checker) platformChoices(ctx context.Context, places []metadata.Reference) (choices []metadata.Option, firstErr error) {
	platforms, ok := c.Platforms, true
	if len(platforms) == 0 {
		platforms, ok, firstErr = firstOf(places, func(place metadata.Reference) ([]ocispec.Platform, error) {
			return metadata.Platforms(ctx, c.provider, place.String(), c.pullSecret, c.directly(place))
		})
	}
	if !ok {
		return nil, firstErr
	}
	choices = make([]metadata.Option, max(len(platforms), 1)) // With none, GetMetadata says what is wrong.
	for i, platform := range platforms {
		choices[i] = metadata.ForPlatform(platform)
	}
	return choices, firstErr
}

// readPayload differs from [Provider.Lookup] on purpose. It has no cache, since the place must be proved, and it
// keeps the whole directory, for the policies. A look-up keeps three files, and shares them between tenants.
func (c *checker) readPayload(ctx context.Context, place metadata.Reference, choice metadata.Option) (*platformPayload, error) {
	defer c.slots.acquire()()
	image, err := c.provider.GetMetadata(ctx, place.String(), c.pullSecret, c.directly(place), choice)
	if err != nil {
		return nil, err
	}
	files, err := layers.ReadDirectory(ctx, image, payload.ReferencesPath)
	parsed, err := parsePayload(files, err)
	r, err := newRelease(place.String(), image, parsed, err)
	if err != nil {
		return nil, err
	}
	if m := image.Manifest; c.Deep {
		c.noteWhole(keyOf(m, &m.Layers[len(m.Layers)-1]))
	}
	read := &platformPayload{Release: r}
	read.policies, read.policiesErr = signing.PoliciesIn(asFS(withinDirectory(files)))
	return read, nil
}

// firstOf returns the first success among some places, and the first error before it.
func firstOf[T any](places []metadata.Reference, read func(metadata.Reference) (T, error)) (value T, ok bool, firstErr error) {
	for _, place := range places {
		found, err := read(place)
		if err == nil {
			return found, true, firstErr
		}
		if errors.Is(err, ErrNotRelease) {
			return value, false, err // Another place's copy would not be a release either.
		}
		firstErr = cmp.Or(firstErr, err)
	}
	return value, false, cmp.Or[error](firstErr, &metadata.Error{Err: metadata.ErrNotFound, Detail: "the rules leave no place to read the release from"})
}

// components returns the images that the payloads name, each once, sorted by name.
func (p *payloads) components() (components []*subject) {
	if p.isOtherVersion {
		return nil
	}
	for _, r := range p.read {
		for name, image := range r.ComponentImages() {
			components = append(components, newSubject(name, image))
		}
	}
	byName := func(a, b *subject) int { return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.image, b.image)) }
	slices.SortFunc(components, byName)
	return slices.CompactFunc(components, func(a, b *subject) bool { return byName(a, b) == 0 })
}

// describeIn fills in what the payloads say of the release.
func (p *payloads) describeIn(report *Report, release *subject) {
	report.PayloadErr, report.Digest = p.err, release.pulledAs.Digest
	wereAskedFor := len(report.Platforms) > 0
	for _, r := range p.read {
		report.Version, report.Digest = r.Version(), r.Ref().Digest
		if !wereAskedFor {
			report.Platforms = append(report.Platforms, oci.NormalizePlatform(r.Image.Config.Platform))
		}
	}
}
