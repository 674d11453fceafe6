package disk

import (
	"fmt"
	"slices"

	"github.com/releasemeta/releasemeta/internal/printable"
)

// The advice for faults. Each is given only where following it mends the fault.
const (
	copyAgain = "Copy the files to the drive again. If the originals fail too, make them anew."
	// Without --since, oc-mirror would leave out all that the damaged archive was to carry.
	copyArchiveAgain = "Copy the archive to the drive again. If the original fails too, run oc-mirror again, with --since and a date before this archive's."
	makeReadable     = "Mend what kept the files from being read, and check again."
)

// faults are the signs of damage that were seen in opening.
type faults struct {
	// certain faults are warnings too.
	certain []fault
	// passedOver has the files that may hold images, and were not read. suspected has signs with innocent
	// explanations. Both are told only once something is missing.
	passedOver, suspected []string
	// unreadable says that the system would not read something, which may hold whatever is not found.
	unreadable bool
}

type fault struct {
	text, advice string
	// unreadable says that the files may be sound.
	unreadable bool
}

func (f fault) isMendedByCopying() bool { return f.advice == copyAgain || f.advice == copyArchiveAgain }

func (f *faults) add(advice, format string, args ...any) {
	f.certain = append(f.certain, fault{text: fmt.Sprintf(format, args...), advice: advice})
}

// addFailure records a part of the drive that could not be used, whether it is damaged or only unreadable.
func (f *faults) addFailure(text string, err error, advice string) {
	if isUnreadable(err) {
		f.certain, f.unreadable = append(f.certain, fault{text, makeReadable, true}), true
	} else {
		f.add(advice, "%s", text)
	}
}

func (f *faults) suspect(format string, args ...any) {
	f.suspected = append(f.suspected, fmt.Sprintf(format, args...))
}

func (f *faults) texts() (texts []string) {
	for _, one := range f.certain {
		texts = append(texts, one.text)
	}
	return texts
}

// explanation returns the possible causes, worded to follow a message that something is missing.
func (f *faults) explanation() string {
	if all := slices.Concat(f.texts(), f.suspected, f.passedOver); len(all) > 0 {
		return ", perhaps because " + printable.SomeClauses(all)
	}
	return ""
}
