package disk

import (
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
