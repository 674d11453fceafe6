package release

import (
	"context"
	"slices"
	"strings"
	"sync"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/platform"
	"github.com/releasemeta/releasemeta/internal/printable"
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
	if named := c.rules.Direct(ref); named.Mirror && c.rules.Explain(ref).Source == "" {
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
		walk := imageWalk{checker: c}
		location, problems := walk.manifest(ctx, place, "", 0)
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

// imageWalk is the check of one image at one place.
type imageWalk struct {
	*checker
	limitMu sync.Mutex
	limit   oci.Walk
}

// manifest checks a manifest and all that it lists. label names its platform, if it is a child.
func (w *imageWalk) manifest(ctx context.Context, at metadata.Reference, label string, depth int) (metadata.Reference, []Problem) {
	var m *metadata.Manifest
	err := w.request(func() (err error) {
		m, err = w.provider.GetManifest(ctx, at.String(), w.pullSecret, metadata.Direct(), metadata.Fresh())
		return err
	})
	switch {
	case err != nil && depth == 0:
		return at, []Problem{{at, "image", err}}
	case err != nil:
		return at, []Problem{{at, label + "manifest", err}}
	case m.IsIndex():
		return m.Location, w.children(ctx, m, depth)
	}
	blobs := append([]ocispec.Descriptor{m.Config}, m.Layers...)
	return m.Location, inParallel(len(blobs), func(i int) []Problem {
		part := label + "layer"
		if i == 0 {
			part = label + "config"
		}
		return w.blob(ctx, m, blobs[i], part)
	})
}

func (w *imageWalk) children(ctx context.Context, index *metadata.Manifest, depth int) []Problem {
	w.limitMu.Lock()
	err := w.limit.Enter(index.Manifests, depth)
	w.limitMu.Unlock()
	if err != nil {
		return []Problem{{index.Location, "index", &metadata.Error{Ref: index.Location.String(), Err: metadata.ErrInvalidContent, Detail: err.Error()}}}
	}
	entries, problems := w.wantedEntries(index, depth)
	return append(problems, inParallel(len(entries), func(i int) []Problem {
		child, label := index.Location, ""
		if child.Digest = entries[i].Digest; platform.Declared(entries[i]) {
			label = printable.Short(platform.Format(*entries[i].Platform)) + " "
		}
		_, problems := w.manifest(ctx, child, label, depth+1)
		return problems
	})...)
}

// wantedEntries returns the entries that a node of the wanted platforms may pull, and a problem
// for each platform that has none.
func (w *imageWalk) wantedEntries(index *metadata.Manifest, depth int) (entries []*ocispec.Descriptor, problems []Problem) {
	for i := range index.Manifests {
		if entry := &index.Manifests[i]; oci.Runnable(entry) && (len(w.platforms) == 0 || !platform.Declared(entry)) {
			entries = append(entries, entry)
		}
	}
	unlisted := func(part string) {
		err := &metadata.Error{Ref: index.Location.String(), Err: metadata.ErrNoMatchingPlatform, Detail: "the index does not list it"}
		problems = append(problems, Problem{index.Location, part, err})
	}
	// An entry with no platform may be for any, and a nested index need not have them all.
	mustList := len(entries) == 0 && depth == 0
	if mustList && len(w.platforms) == 0 {
		unlisted("manifest for any platform")
	}
	for _, want := range w.platforms {
		if best := platform.Best(index.Manifests, want, oci.Runnable); best >= 0 {
			entries = append(entries, &index.Manifests[best])
		} else if mustList {
			unlisted(platform.Format(want) + " manifest")
		}
	}
	return entries, problems
}

func (c *checker) blob(ctx context.Context, m *metadata.Manifest, d ocispec.Descriptor, part string) []Problem {
	if strings.Contains(d.MediaType, ".foreign.") || strings.Contains(d.MediaType, ".nondistributable.") {
		return nil // By its licence, no mirror holds it.
	}
	at := m.Location
	at.Digest = d.Digest
	c.mu.Lock()
	check, asked := c.blobs[at]
	if !asked {
		check = &blobCheck{done: make(chan struct{})}
		c.blobs[at] = check
	}
	c.mu.Unlock()
	if !asked {
		check.err = c.request(func() error { return m.Blobs.Stat(ctx, d) })
		close(check.done)
	}
	if <-check.done; check.err != nil {
		return []Problem{{at, part, check.err}}
	}
	return nil
}

// request needs no context: when that ends, so do the requests that hold the slots.
func (c *checker) request(send func() error) error {
	c.slots <- struct{}{}
	defer func() { <-c.slots }()
	return send()
}

// inParallel returns the problems of n checks, in their order.
func inParallel(n int, check func(i int) []Problem) []Problem {
	problems := make([][]Problem, n)
	forEach(n, func(i int) { problems[i] = check(i) })
	return slices.Concat(problems...)
}

// forEach calls do for 0 to n-1, as many at a time as there may be requests in flight.
func forEach(n int, do func(i int)) {
	var calls errgroup.Group
	calls.SetLimit(checksInFlight)
	for i := range n {
		calls.Go(func() error {
			do(i)
			return nil
		})
	}
	_ = calls.Wait()
}
