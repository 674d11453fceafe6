package disk

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync/atomic"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/resolve"
	"github.com/releasemeta/releasemeta/metadata"
)

var errClosed = &failure{class: errUnreadable, text: "the provider is closed"}

// store is all that the paths hold. Only warnings and closed change after Open.
type store struct {
	holders      []holder
	repositories []namedRepository
	// storage is also among the holders, or is nil.
	storage *storage
	runs    []*run
	// signatures are the folders that may have OpenPGP signatures.
	signatures []folder
	// unnamed are the images that have no tag.
	unnamed []unnamedImage
	// byTag has the repositories that may have each tag.
	byTag func() tagIndex
	// searchedLayouts counts the layouts that are directories below a path.
	searchedLayouts int
	// takenForTars are the paths, in the directories that were searched, that the push would unpack.
	takenForTars []string
	// hashed has the folders, other than storage's, in which files are named by their digests.
	hashed []folder

	faults faults
	// explanation is that of faults.
	explanation string
	warnings    warnings

	opened []io.Closer
	closed atomic.Bool
}

// holder keeps manifests and blobs by their digests.
type holder interface {
	// copies returns the files that should have some content, and the first error in finding them.
	copies(want) ([]file, error)
}

// want is a manifest or a blob to look for. Its digest is valid, and so is safe in a file's name.
type want struct {
	digest digest.Digest
	// listedBy is the manifest that lists a blob. It is empty for a manifest.
	listedBy digest.Digest
}

func (w want) isManifest() bool { return w.listedBy == "" }

// copies returns at least one file, or else why there is none.
func (s *store) copies(ctx context.Context, w want) (files []file, first error) {
	if err := s.usable(ctx); err != nil {
		return nil, err
	}
	for _, h := range s.holders {
		more, err := h.copies(w)
		files, first = append(files, more...), cmp.Or(first, err)
	}
	switch {
	case len(files) > 0:
		return preferArchived(files, func(f file) tree { return f.tree }), nil
	case first != nil:
		return nil, first
	}
	later, err := leftOutBy(s.runs, w)
	switch {
	case err != nil:
		return nil, err
	case later != nil:
		return nil, &failure{class: errSentEarlier, text: later.name + " is incremental and left it out: add oc-mirror's cache, or if it was kept add the earlier archive"}
	}
	absent := s.notFound("it is not in the files given")
	if wasThere := !w.isManifest() || s.storage.isLinked(w); wasThere && len(s.faults.certain) == 0 {
		absent.cause = errclass.ErrDamagedDrive
	}
	return nil, absent
}

// preferArchived drops the loose copies of something that an archive has too, since the push unpacks the archive
// over them.
func preferArchived[T any](copies []T, in func(T) tree) []T {
	isLoose := func(c T) bool { return !isArchiveTar(in(c)) }
	if slices.ContainsFunc(copies, func(c T) bool { return !isLoose(c) }) {
		return slices.DeleteFunc(copies, isLoose)
	}
	return copies
}

// notFound returns the failure of something that is not there, which is no proof if a file could not be read.
func (s *store) notFound(text string) *failure {
	f := &failure{class: metadata.ErrNotFound, text: text + s.explanation}
	if s.faults.unreadable {
		f.class = errUnreadable
	} else if slices.ContainsFunc(s.faults.certain, fault.isMendedByCopying) {
		f.cause = errclass.ErrDamagedDrive
	}
	return f
}

func (s *store) usable(ctx context.Context) error {
	if s.closed.Load() {
		return errClosed
	}
	return ctx.Err()
}

// Resolve implements [resolve.Store].
func (s *store) Resolve(ctx context.Context, query resolve.Query) (resolve.Document, *metadata.Error) {
	l, failed := s.newLookup(ctx, query)
	if failed != nil {
		return nil, failed
	}
	d := l.ref.Digest
	if d == "" {
		var err error
		if d, err = s.resolveTag(l.ref); err != nil {
			return nil, l.fail(err)
		}
	}
	return l.manifest(ctx, d)
}

// Unmoved implements [resolve.Store]. No image on disk has another name.
func (s *store) Unmoved(ctx context.Context, query resolve.Query) (metadata.Reference, bool) {
	l, failed := s.newLookup(ctx, query)
	return l.ref, failed == nil
}

// lookup is one call of a provider's method.
type lookup struct {
	store    *store
	imageRef string
	ref      metadata.Reference
}

func (s *store) newLookup(ctx context.Context, query resolve.Query) (lookup, *metadata.Error) {
	ref, err := metadata.ParseReference(query.ImageRef)
	if failed, ok := errors.AsType[*metadata.Error](err); ok {
		return lookup{}, failed
	}
	l := lookup{s, query.ImageRef, ref}
	if err := s.usable(ctx); err != nil {
		return l, l.fail(err)
	}
	return l, nil
}

// Origin keeps the name that was asked for, which leads back to the same content.
func (l lookup) Origin() resolve.Origin { return resolve.Origin{Named: l.ref, Location: l.ref} }

// fail turns a failure, or a context's error, into what a provider returns.
func (l lookup) fail(err error) *metadata.Error {
	f, ok := errors.AsType[*failure](err)
	switch {
	case !ok:
		return &metadata.Error{Ref: l.imageRef, Err: err}
	case errors.Is(f, errSentEarlier):
		return &metadata.Error{Ref: l.imageRef, Err: f.class, Detail: f.text}
	}
	return &metadata.Error{Ref: l.imageRef, Err: f.class, Attempts: []metadata.Attempt{{Location: l.ref, Err: f}}}
}
