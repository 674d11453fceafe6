package disk

import (
	"path/filepath"
	"slices"
	"sync"

	"github.com/releasemeta/releasemeta/internal/printable"
)

const maxNotices = 100

// notices are warnings that, unlike faults, are never given as the reason why something is missing. It is safe for
// concurrent use.
type notices struct {
	mu    sync.Mutex
	texts []string
}

// add records a warning once. Past maxNotices, one last line says that there are more.
func (n *notices) add(text string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case len(n.texts) > maxNotices, slices.Contains(n.texts, text):
	case len(n.texts) == maxNotices:
		n.texts = append(n.texts, "further warnings are not shown")
	default:
		n.texts = append(n.texts, text)
	}
}

func (n *notices) list() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.texts)
}

// skipped records the bad copies of a manifest or blob for which another copy was used.
func (n *notices) skipped(bad []file) {
	for _, f := range bad {
		n.add(printable.Short(filepath.FromSlash(f.name)) + " in " + nameOf(f.tree) + " is corrupt or unreadable, so another copy was used")
	}
}
