package disk

import (
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
)

const (
	historyPrefix = ".history-"
	// maxHistorySize holds over 900,000 digests.
	maxHistorySize = 64 << 20
)

// history lists the blobs that oc-mirror had sent before a run, and so left out of its archive.
type history struct {
	// name ends with a time in UTC, so later ones sort later.
	name string
	// digests are sorted. They are read only once something is missing.
	digests func() ([]digest.Digest, error)
}

// newestHistory returns the newest history file in an archive's working-dir, which is the one that oc-mirror used
// for that run, or nil.
func newestHistory(top folder) *history {
	dir := top.sub(workingDir, ".history")
	entries, err := dir.list()
	if err != nil {
		return &history{digests: func() ([]digest.Digest, error) { return nil, err }}
	}
	for _, e := range slices.Backward(entries) {
		if strings.HasPrefix(e.name, historyPrefix) {
			return &history{e.name, sync.OnceValues(func() ([]digest.Digest, error) { return readHistory(dir, e.name) })}
		}
	}
	return nil
}

func newer(a, b *history) *history {
	if a == nil || b != nil && b.name > a.name {
		return b
	}
	return a
}

func readHistory(dir folder, name string) ([]digest.Digest, error) {
	f, err := dir.stat(name)
	if err != nil {
		return nil, unlessAbsent(err)
	}
	text, err := f.read("history", maxHistorySize)
	return parseHistory(string(text)), err
}

func parseHistory(text string) (digests []digest.Digest) {
	for word := range strings.FieldsSeq(text) {
		if d := digest.Digest(word); d.Validate() == nil {
			digests = append(digests, d)
		}
	}
	slices.Sort(digests)
	return digests
}

func (h *history) lists(d digest.Digest) (bool, error) {
	if h == nil {
		return false, nil
	}
	digests, err := h.digests()
	_, isListed := slices.BinarySearch(digests, d)
	return isListed, err
}

// leftOutBy returns the incremental run that left out a missing manifest or blob because its history lists it. It
// returns nil if there is none, or if the earlier run that should have carried it was opened too.
func leftOutBy(runs []*run, w want) (*run, error) {
	var later *run
	for _, r := range runs {
		isListed, err := r.history.lists(w.digest)
		switch {
		case err != nil:
			return nil, err
		case isListed:
			later = r
		case r.isArchive() && r.linked()[w.digest.Encoded()]:
			return nil, nil
		}
	}
	return later, nil
}

// listLinks returns the hex digits of the manifests and blobs that the run's repositories have link files for.
func (r *run) listLinks() map[string]bool {
	linked := map[string]bool{}
	for _, folders := range r.storage.repositories {
		for _, repository := range folders {
			for _, dir := range []string{revisionsDir, layersDir} {
				_ = repository.sub(dir).walk(func(name string) error { // What cannot be listed was reported in opening.
					linked[path.Base(path.Dir(name))] = true
					return nil
				})
			}
		}
	}
	return linked
}
