package disk

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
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

// faults are the signs of damage that were seen in opening.
type faults struct {
	// warnings are certain. doubts have innocent explanations too, so they are told only once
	// something is missing.
	warnings, doubts []string
}

func (f *faults) warn(format string, args ...any) {
	f.warnings = append(f.warnings, fmt.Sprintf(format, args...))
}

func (f *faults) doubt(format string, args ...any) {
	f.doubts = append(f.doubts, fmt.Sprintf(format, args...))
}

// explain appends the known faults, as possible causes, to a message that something is missing.
func (f *faults) explain(text string) string {
	if all := slices.Concat(f.warnings, f.doubts); len(all) > 0 {
		return text + ", perhaps because " + joinFirst(all)
	}
	return text
}

// joinFirst joins the first few of some clauses, and counts the rest.
func joinFirst(clauses []string) string {
	const shown = 5
	if len(clauses) > shown {
		return fmt.Sprintf("%s; and %d more", strings.Join(clauses[:shown], "; "), len(clauses)-shown)
	}
	return strings.Join(clauses, "; ")
}
