package oci

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/async"
)

const maxIndexDepth = 4

var errTooDeep = fmt.Errorf("indexes are nested more than %d deep", maxIndexDepth)

// IndexVisitor steers a walk over manifests of type M, and turns its leaves into results of type R. Picking a
// platform, listing the platforms and checking a mirror differ only in their visitor.
type IndexVisitor[M, R any] interface {
	// Entries returns what a manifest lists, and whether it is an index at all.
	Entries(manifest M) (entries []ocispec.Descriptor, isIndex bool)
	// Select returns the entries to follow, in order. It is given those that are images or
	// indexes, without attestations and other artifacts, and may change that slice.
	Select(entries []*ocispec.Descriptor) []*ocispec.Descriptor
	// Fetch returns the manifest that an entry of index describes.
	Fetch(ctx context.Context, index M, entry *ocispec.Descriptor) (M, error)
	// Visit returns a leaf's results, and whether the walk ends here.
	Visit(ctx context.Context, leaf IndexLeaf[M]) (results []R, stop bool)
}

// IndexLeaf is where a branch of the walk ends: at an image, or at an error.
type IndexLeaf[M any] struct {
	// Manifest is the image's manifest, or the index that is past a limit.
	Manifest M
	// Entry is what led here, and Index what lists it. Entry is nil for the root.
	Entry *ocispec.Descriptor
	Index M
	// FetchErr is the error from Fetch. LimitErr says which limit an index is past.
	FetchErr, LimitErr error
}

// WalkIndex visits the leaves under root one by one, depth first, and returns their results in order.
func WalkIndex[M, R any](ctx context.Context, root M, visitor IndexVisitor[M, R]) []R {
	return WalkIndexConcurrently(ctx, root, visitor, 1)
}

// WalkIndexConcurrently is [WalkIndex] for up to limit entries of each index at a time. The visitor must be safe
// for concurrent use, and cannot stop the walk.
func WalkIndexConcurrently[M, R any](ctx context.Context, root M, visitor IndexVisitor[M, R], limit int) []R {
	w := indexWalk[M, R]{visitor: visitor, concurrency: limit}
	results, _ := w.descend(ctx, IndexLeaf[M]{Manifest: root}, 0)
	return results
}

type indexWalk[M, R any] struct {
	visitor     IndexVisitor[M, R]
	concurrency int
	// entriesSeen counts over all the indexes, since nesting multiplies them.
	entriesSeen atomic.Int64
}

func (w *indexWalk[M, R]) descend(ctx context.Context, at IndexLeaf[M], depth int) (results []R, stop bool) {
	entries, isIndex := w.visitor.Entries(at.Manifest)
	switch {
	case !isIndex:
	case depth >= maxIndexDepth:
		at.LimitErr = errTooDeep
	case w.entriesSeen.Add(int64(len(entries))) > MaxIndexEntries:
		at.LimitErr = ErrTooManyEntries
	default:
		return w.followAll(ctx, at.Manifest, w.visitor.Select(RunnableEntries(entries)), depth)
	}
	return w.visitor.Visit(ctx, at)
}

func (w *indexWalk[M, R]) followAll(ctx context.Context, index M, entries []*ocispec.Descriptor, depth int) (results []R, stop bool) {
	if w.concurrency > 1 {
		byEntry := make([][]R, len(entries))
		async.For(len(entries), w.concurrency, func(i int) { byEntry[i], _ = w.follow(ctx, index, entries[i], depth) })
		return slices.Concat(byEntry...), false
	}
	for i := 0; i < len(entries) && !stop; i++ {
		var more []R
		more, stop = w.follow(ctx, index, entries[i], depth)
		results = append(results, more...)
	}
	return results, stop
}

func (w *indexWalk[M, R]) follow(ctx context.Context, index M, entry *ocispec.Descriptor, depth int) (results []R, stop bool) {
	child := IndexLeaf[M]{Index: index, Entry: entry}
	child.Manifest, child.FetchErr = w.visitor.Fetch(ctx, index, entry)
	if child.FetchErr != nil {
		return w.visitor.Visit(ctx, child)
	}
	return w.descend(ctx, child, depth+1)
}

// MaxIndexEntries limits the entries of an index, together with those of the indexes under it.
const MaxIndexEntries = 1000

// AttestationAnnotation marks an index entry that describes another.
const AttestationAnnotation = "vnd.docker.reference.type"

// ErrTooManyEntries is the error for more than [MaxIndexEntries].
var ErrTooManyEntries = fmt.Errorf("the image's indexes have more than %d entries", MaxIndexEntries)

// RunnableEntries returns the entries of an index that are images, or indexes of images. It leaves
// out attestations and other artifacts.
func RunnableEntries(entries []ocispec.Descriptor) []*ocispec.Descriptor {
	runnable := make([]*ocispec.Descriptor, 0, len(entries))
	for i := range entries {
		if isRunnable(&entries[i]) {
			runnable = append(runnable, &entries[i])
		}
	}
	return runnable
}

func isRunnable(entry *ocispec.Descriptor) bool {
	_, isAttestation := entry.Annotations[AttestationAnnotation]
	return IsManifest(entry.MediaType) && !isAttestation &&
		(entry.ArtifactType == "" || IsConfig(entry.ArtifactType)) &&
		(entry.Platform == nil || entry.Platform.Architecture != "unknown")
}
