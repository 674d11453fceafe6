package disk

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/releasemeta/releasemeta/internal/printable"
)

// unpackedByPush matches the names that oc-mirror takes for tars. They need only contain the usual one.
var unpackedByPush = regexp.MustCompile(`mirror_\d{6}\.tar`)

// hasTarName reports whether a file has exactly a name that oc-mirror gives.
func hasTarName(path string) bool {
	return unpackedByPush.FindString(filepath.Base(path)) == filepath.Base(path)
}

func (r *run) hasTarNames() bool {
	return slices.ContainsFunc(r.tars, func(t *tarFile) bool { return hasTarName(t.name) })
}

// isSpare reports whether the run is a copy or a backup under other names, beside the archive that will be pushed.
func (r *run) isSpare(all []*run) bool {
	isBeside := func(other *run) bool { return other.dir == r.dir && other.hasTarNames() }
	return r.isArchive() && len(r.tars) > 0 && !r.hasTarNames() && slices.ContainsFunc(all, isBeside)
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
		f.add(copyArchiveAgain, "%s lacks %s", r.name, printable.Some(absent))
	case r.isDamaged:
	case !r.hasConfiguration:
		f.add(copyArchiveAgain, "%s seems to lack %s: no tar has the %s… file that oc-mirror always adds", r.name, tarName(last+1), configurationPrefix)
	case !r.seemsComplete:
		f.suspect("%s may go on with %s, since nothing records the number of tars", r.name, tarName(last+1))
	}
}

// reportOtherRuns looks for signs that the tars are not all from one run. Nothing in a tar names its run, and
// each run numbers its own from 1.
func (r *run) reportOtherRuns(f *faults) {
	if sign := cmp.Or(r.twoConfigurations(), r.changedAfterItsEnd(), r.repeatedBlob()); sign != "" {
		f.add("Remove the tars from the drive, and copy all those of one run.", "%s has tars of two runs of oc-mirror: %s", r.name, sign)
	}
}

func (r *run) configurationNames() []string {
	return slices.DeleteFunc(r.list(), func(name string) bool { return !isConfiguration(entry{name: name}) })
}

func (r *run) twoConfigurations() string {
	var holders []string
	for _, t := range r.tars {
		if top, _ := t.list("."); slices.ContainsFunc(top, isConfiguration) {
			holders = append(holders, filepath.Base(t.name))
		}
	}
	if len(holders) < 2 {
		return ""
	}
	return printable.Some(holders) + " each end a run"
}

// changedAfterItsEnd compares the files' times with that in the configuration's name, which is when the run ended.
func (r *run) changedAfterItsEnd() string {
	const rounding = 2 // Seconds.
	for _, name := range r.configurationNames() {
		ended, timeErr := time.Parse(time.RFC3339, strings.TrimPrefix(name, configurationPrefix))
		configuration, _ := r.stat(name)
		last, isTar := configuration.tree.(*tarFile)
		if timeErr != nil || !isTar {
			continue
		}
		for _, t := range r.tars {
			if t.newest() > max(ended.Unix(), last.newest())+rounding {
				return printable.Short(filepath.Base(t.name) + " has files that are newer than the run that wrote " + filepath.Base(last.name))
			}
		}
	}
	return ""
}

func (t *tarFile) newest() (modified int64) {
	for i := range t.entries {
		modified = max(modified, t.entries[i].modified)
	}
	return modified
}

// repeatedBlob relies on a run writing each blob once.
func (r *run) repeatedBlob() string {
	if len(r.tars) < 2 {
		return ""
	}
	holder := map[string]*tarFile{}
	for _, t := range r.tars {
		for i := range t.entries {
			name := t.entries[i].name
			if !strings.HasPrefix(name, "docker/registry/v2/blobs/") {
				continue
			}
			if first := holder[name]; first != nil && first.name != t.name && filepath.Base(first.name) != filepath.Base(t.name) {
				return printable.Short(filepath.Base(first.name) + " and " + filepath.Base(t.name) + " have the same blob")
			}
			holder[name] = t
		}
	}
	return ""
}

// nameFaults returns what would keep the push from unpacking exactly the archive's tars. A look-up does not mind these.
func (r *run) nameFaults(s *store) (found []fault, warnings []string) {
	dirs := map[string]bool{}
	for _, t := range r.tars {
		dirs[filepath.Dir(t.name)] = true
		if !unpackedByPush.MatchString(filepath.Base(t.name)) {
			advice := "Give the archive's tars their names back: " + tarName(1) + " and so on."
			found = append(found, fault{text: nameOf(t) + " is misnamed, so the push would not unpack it", advice: advice})
		}
	}
	for _, path := range s.takenForTars {
		isOwn := slices.ContainsFunc(r.tars, func(t *tarFile) bool { return filepath.Clean(t.name) == path })
		stem := strings.TrimSuffix(path, filepath.Ext(path)) // The pieces of a split tar share one fault.
		isReported := slices.ContainsFunc(s.faults.certain, func(f fault) bool {
			return strings.HasPrefix(f.text, printable.Short(path)+" ") || strings.HasSuffix(stem, ".tar") && strings.HasPrefix(f.text, printable.Short(stem)+".")
		})
		if dirs[filepath.Dir(path)] && !isOwn && !isReported && !hasTarName(path) {
			advice := "Move " + printable.ShellWord(path) + " to another directory."
			found = append(found, fault{text: printable.Short(path) + " is no tar of this archive, but by its name the push would unpack it too", advice: advice})
		}
	}
	switch {
	case len(dirs) == 0 && !r.isNumbered():
		warnings = []string{r.name + " is unpacked, and oc-mirror pushes only tars"}
	case len(dirs) > 1:
		warnings = []string{r.name + " has tars in several directories: put them in one for the push"}
	}
	return found, warnings
}
