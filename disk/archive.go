package disk

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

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

	// repositories are the folders that hold its repositories' link files.
	repositories     []folder
	hasStorage       bool
	history          *history
	hasConfiguration bool
	// isDamaged says that one of its tars has a warning already.
	isDamaged bool
	// seemsComplete says that one of its tars ends with the ImageSetConfiguration, which most versions of oc-mirror
	// write last.
	seemsComplete bool
}

// newPart returns a run of one tar.
func newPart(path string) *run {
	base := filepath.Base(path)
	part := &run{dir: filepath.Dir(path), name: printable.Short(path), renamed: 1}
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

// readTop records whether an archive's top folder has the ImageSetConfiguration, and its newest history file.
func (r *run) readTop(top folder, entries []entry) {
	r.hasConfiguration = r.hasConfiguration || slices.ContainsFunc(entries, isConfiguration)
	r.history = newer(r.history, newestHistory(top))
}

func (r *run) noteEnd(t *tarFile) {
	r.isDamaged, r.seemsComplete = t.damage != "", strings.HasPrefix(t.lastName, configurationPrefix)
}

// isStart reports whether the run has an archive's first tar, which starts with the repositories.
func (r *run) isStart() bool {
	if r.isNumbered() {
		return slices.Contains(r.numbers, 1)
	}
	return len(r.repositories) > 0
}

// canTake reports whether other may be more of the same archive.
func (r *run) canTake(other *run) bool {
	sharesANumber := slices.ContainsFunc(other.numbers, func(n int) bool { return slices.Contains(r.numbers, n) })
	return !sharesANumber && (!r.hasConfiguration || !other.hasConfiguration)
}

func (r *run) take(other *run) {
	r.numbers, r.renamed = append(r.numbers, other.numbers...), r.renamed+other.renamed
	r.repositories, r.history = append(r.repositories, other.repositories...), newer(r.history, other.history)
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

func (r *run) reportAbsentTars(f *faults) {
	if !r.isNumbered() {
		return
	}
	slices.Sort(r.numbers)
	last := r.numbers[len(r.numbers)-1]
	var absent []string
	count, next := 0, 1
	for _, number := range r.numbers {
		if number == next+1 {
			absent = append(absent, tarName(next))
		} else if number > next {
			absent = append(absent, tarName(next)+" to "+tarName(number-1))
		}
		count, next = count+max(number-next, 0), number+1
	}
	switch {
	case count > r.renamed:
		f.add("%s lacks %s", r.name, printable.Some(absent))
	case r.isDamaged:
	case !r.hasConfiguration:
		f.add("%s seems to lack %s: no tar has the %s… file that oc-mirror always adds", r.name, tarName(last+1), configurationPrefix)
	case !r.seemsComplete:
		f.suspect("%s may go on with %s, since nothing records the number of tars", r.name, tarName(last+1))
	}
}
