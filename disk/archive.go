package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/releasemeta/releasemeta/internal/printable"
)

const (
	workingDir = "working-dir"
	// configurationPrefix starts the name of the ImageSetConfiguration, which each archive has once.
	configurationPrefix = "isc_"
)

var numberedTar = regexp.MustCompile(`mirror_(\d{6})(.*\.tar)$`)

// run is the archive that one run of oc-mirror wrote, or some of its tars.
type run struct {
	// dir is where it is, and name is for people.
	dir, name string
	// series is the file name that its tars share, without the number. numbers are those of the tars that were
	// found, and renamed counts the tars whose names have no number.
	series  string
	numbers []int
	renamed int

	tars []*tarFile
	// tops are the folders that hold its working-dir or its configuration.
	tops []folder
	// storage is its share of the store's.
	storage          storageFolders
	history          *history
	hasConfiguration bool
	// configuration reads its ImageSetConfiguration once, and linked lists the digests that it has link files for.
	configuration func() (*configuration, error)
	linked        func() map[string]bool
	// isDamaged says that one of its tars has a warning already.
	isDamaged bool
	// seemsComplete says that one of its tars ends with the ImageSetConfiguration, which most versions of oc-mirror
	// write last.
	seemsComplete bool
}

func newRun(dir, name string) *run {
	r := &run{dir: dir, name: name}
	r.configuration, r.linked = sync.OnceValues(r.readConfiguration), sync.OnceValue(r.listLinks)
	return r
}

// newPart returns a run of one tar.
func newPart(path string) *run {
	base := filepath.Base(path)
	part := newRun(filepath.Dir(path), printable.Short(path))
	part.renamed = 1
	if match := numberedTar.FindStringSubmatch(base); match != nil {
		number, _ := strconv.Atoi(match[1]) // It is six digits.
		part.series, part.numbers, part.renamed = numberedTar.ReplaceAllString(base, "*$2"), []int{number}, 0
		part.name = "the archive in " + printable.Short(part.dir)
	}
	return part
}

func tarName(number int) string { return fmt.Sprintf("mirror_%06d.tar", number) }

func isConfiguration(e entry) bool { return strings.HasPrefix(e.name, configurationPrefix) }

func isArchiveEntry(e entry) bool { return e.name == workingDir || isConfiguration(e) }

func (r *run) isNumbered() bool { return len(r.numbers) > 0 }

// isArchive is false for a mere tar of a registry's storage.
func (r *run) isArchive() bool { return r.isNumbered() || len(r.tops) > 0 }

// stat returns a file of the archive. As when the tars are unpacked in turn, the last copy counts.
func (r *run) stat(names ...string) (file, error) {
	for _, top := range slices.Backward(r.tops) {
		if f, err := top.stat(names...); !errors.Is(err, fs.ErrNotExist) {
			return f, err
		}
	}
	return file{}, fs.ErrNotExist
}

// list returns the names in a directory of the archive, sorted.
func (r *run) list(dir ...string) (names []string) {
	for _, top := range r.tops {
		entries, _ := top.sub(dir...).list() // What is then needed and not found gets an error of its own.
		for _, e := range entries {
			names = append(names, e.name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// readTop records whether an archive's top folder has the ImageSetConfiguration, and its newest history file.
func (r *run) readTop(top folder, entries []entry) {
	r.hasConfiguration = r.hasConfiguration || slices.ContainsFunc(entries, isConfiguration)
	r.history = newer(r.history, newestHistory(top))
	if slices.ContainsFunc(entries, isArchiveEntry) {
		r.tops = append(r.tops, top)
	}
}

func (r *run) noteTar(t *tarFile) {
	r.tars, t.isArchive = append(r.tars, t), r.isArchive()
	r.isDamaged, r.seemsComplete = t.damage != "", strings.HasPrefix(t.lastName, configurationPrefix)
}

// isStart reports whether the run has an archive's first tar, which starts with the repositories.
func (r *run) isStart() bool {
	if r.isNumbered() {
		return slices.Contains(r.numbers, 1)
	}
	return len(r.storage.repositories) > 0
}

// canTake reports whether other may be more of the same archive.
func (r *run) canTake(other *run) bool {
	sharesANumber := slices.ContainsFunc(other.numbers, func(n int) bool { return slices.Contains(r.numbers, n) })
	return !sharesANumber && (!r.hasConfiguration || !other.hasConfiguration)
}

func (r *run) take(other *run) {
	r.numbers, r.renamed = append(r.numbers, other.numbers...), r.renamed+other.renamed
	r.tars, r.tops, r.history = append(r.tars, other.tars...), append(r.tops, other.tops...), newer(r.history, other.history)
	r.storage.add(other.storage)
	r.hasConfiguration = r.hasConfiguration || other.hasConfiguration
	r.isDamaged = r.isDamaged || other.isDamaged
	r.seemsComplete = r.seemsComplete || other.seemsComplete
}

// groupRuns groups tars into archives. Nothing in a tar says which archive it belongs to, so this goes by directory
// and file name. A group that lacks a first tar then joins an archive that it does not clash with, since tars may
// have been renamed or spread over several drives.
func groupRuns(parts []*run) []*run {
	var series []*run
	for _, part := range parts {
		i := slices.IndexFunc(series, func(r *run) bool { return part.isNumbered() && r.dir == part.dir && r.series == part.series })
		if i >= 0 {
			series[i].take(part)
		} else {
			series = append(series, part)
		}
	}
	runs := slices.DeleteFunc(slices.Clone(series), func(r *run) bool { return !r.isStart() })
	for _, rest := range slices.DeleteFunc(series, (*run).isStart) {
		i := slices.IndexFunc(runs, func(r *run) bool { return r.dir == rest.dir && r.canTake(rest) })
		if i < 0 {
			i = slices.IndexFunc(runs, func(r *run) bool { return r.canTake(rest) })
		}
		if i >= 0 {
			runs[i].take(rest)
		} else {
			runs = append(runs, rest)
		}
	}
	return runs
}
