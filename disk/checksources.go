package disk

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"slices"

	"github.com/opencontainers/go-digest"
)

// resolve returns what a tag leads to. The error is fs.ErrNotExist if there is no such tag.
func (s storageFolders) resolve(repository, tag string) (digest.Digest, error) {
	if !validTag.MatchString(tag) {
		return "", fs.ErrNotExist
	}
	for _, f := range slices.Backward(s.repositories[repository]) {
		if linked, err := readLinkFile(f, path.Join(tagsDir, tag, "current/link")); !errors.Is(err, fs.ErrNotExist) {
			return linked.digest, err
		}
	}
	return "", fs.ErrNotExist
}

// tags returns a repository's tags, sorted. One that cannot be listed has been reported in opening.
func (s storageFolders) tags(repository string) []string {
	tags, _ := (&storageRepository{folders: s.repositories[repository]}).tags()
	slices.Sort(tags)
	return slices.Compact(tags)
}

// linkedSource is one repository of a storage. A copy from it needs the repository's own link files.
type linkedSource struct {
	*checker
	storage    storageFolders
	repository string
	// archive is the one that it is in, or nil.
	archive *run
}

func (s linkedSource) find(w want) (file, error) {
	if err := s.checkLink(w); err != nil {
		return file{}, err
	}
	if files, err := dataIn(s.storage.tops, w.digest); len(files) > 0 {
		return files[len(files)-1], nil
	} else if err != nil {
		return file{}, err
	}
	if s.archive != nil {
		switch wasSent, err := s.archive.history.lists(w.digest); {
		case err != nil:
			return file{}, err
		case wasSent:
			return s.findEarlier(w)
		}
	}
	return file{}, s.store.notFound("it is not in the files given")
}

func (s linkedSource) checkLink(w want) error {
	for _, f := range slices.Backward(s.storage.repositories[s.repository]) {
		if link, err := f.stat(w.linkName()); err == nil {
			return s.sweep.blame(link)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return fs.ErrNotExist
}

// findEarlier looks in the earlier archive, in case that was opened too. A cache here says nothing of the one that
// the push will have.
func (s linkedSource) findEarlier(w want) (file, error) {
	archived := slices.DeleteFunc(slices.Clone(s.store.storage.tops), func(top folder) bool { return !isArchiveTar(top.tree) })
	if files, _ := dataIn(archived, w.digest); len(files) > 0 {
		return files[0], nil
	}
	return file{}, errSentEarlier
}

func (s linkedSource) advice() string {
	if s.archive != nil {
		return copyArchiveAgain
	}
	return copyAgain
}

// heldSource is a layout, one of oc's directories, or all that was opened.
type heldSource struct {
	*checker
	holders []holder
}

// find prefers a copy that the sweep has found no fault with.
func (s heldSource) find(w want) (file, error) {
	var files []file
	var first error
	for _, h := range s.holders {
		more, err := h.copies(w)
		files, first = append(files, more...), cmp.Or(first, err)
	}
	if len(files) == 0 {
		return file{}, cmp.Or(first, fs.ErrNotExist)
	}
	return files[max(slices.IndexFunc(files, func(f file) bool { return s.sweep.bad[f] == nil }), 0)], nil
}

func (heldSource) advice() string { return copyAgain }
