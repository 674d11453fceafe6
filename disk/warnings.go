package disk

import (
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"github.com/releasemeta/releasemeta/internal/printable"
)

const maxWarnings = 100

// warnings, unlike faults, are never given as the reason why something is missing. They are safe for concurrent use.
type warnings struct {
	mu    sync.Mutex
	texts []string
}

// add records a warning once. Past maxWarnings, one last line says that there are more.
func (w *warnings) add(text string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case len(w.texts) > maxWarnings, slices.Contains(w.texts, text):
	case len(w.texts) == maxWarnings:
		w.texts = append(w.texts, "further warnings are not shown")
	default:
		w.texts = append(w.texts, text)
	}
}

func (w *warnings) list() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.texts)
}

// skipped records the bad copies of a manifest or blob for which another copy was used.
func (w *warnings) skipped(bad []file) {
	for _, f := range bad {
		w.add(printable.Short(filepath.FromSlash(f.name)) + " in " + nameOf(f.tree) + " is corrupt or unreadable, so another copy was used")
	}
}

// faults are the signs of damage that were seen in opening.
type faults struct {
	// certain faults are warnings too. Suspected ones have innocent explanations, so they are told only once
	// something is missing.
	certain, suspected []string
}

func (f *faults) add(format string, args ...any) {
	f.certain = append(f.certain, fmt.Sprintf(format, args...))
}

func (f *faults) suspect(format string, args ...any) {
	f.suspected = append(f.suspected, fmt.Sprintf(format, args...))
}

// explain appends the known faults, as possible causes, to a message that something is missing.
func (f *faults) explain(text string) string {
	if all := slices.Concat(f.certain, f.suspected); len(all) > 0 {
		return text + ", perhaps because " + printable.SomeClauses(all)
	}
	return text
}
