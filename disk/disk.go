// Package disk reads images from files, so that a release can be checked before it is carried across
// an air gap. It writes nothing, unpacks nothing and never uses the network.
//
// [Provider.Check] checks a whole drive.
//
// It reads oc-mirror's archives (version 2), a registry's storage directory, what
// "oc adm release mirror --to-dir" writes, and OCI layouts, each as a directory or a plain tar.
//
// # Names
//
// A payload names quay.io wherever it is kept, so a digest is found whatever its name. A tag is found
// under the same repository path on any host, or as a layout's name. A tag of
// quay.io/openshift-release-dev/ocp-release is also found where oc and oc-mirror put releases, and
// listing that repository gives all such tags. A result's Location is the name that was asked for.
//
// # Errors
//
// Besides package metadata's classes there are two, which [metadata.Reason] names. "SentEarlier" is
// for what an incremental archive left out because an earlier one had it, and "Unreadable" is for a
// file that the system would not read.
package disk

import (
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/releasemeta/releasemeta/internal/resolve"
	"github.com/releasemeta/releasemeta/metadata"
)

// Provider is a [metadata.ImageMetadataProvider] and a [metadata.TagLister] for images on disk. It
// verifies all that it returns, ignores pull secrets, and is safe for concurrent use.
type Provider struct {
	lookups
	store *store
}

// lookups gives Provider the methods of a [resolve.Provider] without its fields.
type lookups interface {
	metadata.ImageMetadataProvider
	metadata.TagLister
}

// Open reads files and directories as one set of images. It tells their formats by content, and
// searches a directory for all that it holds. It is an error if any path holds no images, but damage,
// such as a tar that is cut short, is left to [Provider.Warnings] and to the look-ups that it affects.
//
// The files must not change until [Provider.Close].
func Open(paths ...string) (*Provider, error) {
	if len(paths) == 0 {
		return nil, errors.New("no file or directory to read images from")
	}
	s := &store{}
	search := &search{store: s, room: maxIndexBytes}
	for _, path := range paths {
		if err := search.addPath(path); err != nil {
			_ = closeAll(s.opened) // The first error is the one to report.
			return nil, err
		}
	}
	s.runs = groupRuns(search.parts)
	for _, r := range s.runs {
		if !r.isSpare(s.runs) {
			r.reportAbsentTars(&s.faults)
			r.reportOtherRuns(&s.faults)
		}
	}
	s.explanation = s.faults.explanation()
	s.byTag = sync.OnceValue(s.indexTags)
	return &Provider{lookups: &resolve.Provider{Store: s}, store: s}, nil
}

// Warnings returns the damage that [Open] found, such as a tar that is cut short, and then what
// look-ups have found since, such as a corrupt copy of a blob for which another was used. The list
// grows as the provider is used, so call it last. Look-ups add each warning once, and at most 100
// before a line that says there are more. It is safe for concurrent use, and the text is safe to print.
func (p *Provider) Warnings() []string {
	return slices.Concat(p.store.faults.texts(), p.store.warnings.list())
}

// Close closes the files. Nothing can be read after it, not even through earlier results.
func (p *Provider) Close() error {
	if p.store.closed.Swap(true) {
		return nil
	}
	return closeAll(p.store.opened)
}

func closeAll(opened []io.Closer) (err error) {
	for _, c := range opened {
		err = errors.Join(err, c.Close())
	}
	return err
}
