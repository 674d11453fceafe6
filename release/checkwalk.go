package release

import (
	"context"
	"slices"
	"strings"
	"sync"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/platform"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
)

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
