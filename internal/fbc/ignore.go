package fbc

import (
	"bufio"
	"fmt"
	"io"
	"path"
	"strings"
)

const (
	ignoreFile  = ".indexignore"
	maxPatterns = 1000
	// maxElements bounds the work of matching a pattern with several "**".
	maxElements = 64
)

// ignorePattern is a line of an .indexignore, which has the rules of a .gitignore.
type ignorePattern struct {
	// elements are matched from the file's own directory down. "**" stands for any number of directories.
	elements                 []string
	negated, onlyDirectories bool
}

func readIgnoreFile(content io.Reader) (patterns []ignorePattern, err error) {
	lines := bufio.NewScanner(content)
	for lines.Scan() {
		text := strings.TrimRight(strings.TrimPrefix(lines.Text(), "\ufeff"), " ")
		if text == "" || text[0] == '#' {
			continue
		}
		var p ignorePattern
		text, p.negated = strings.CutPrefix(text, "!")
		text, p.onlyDirectories = strings.CutSuffix(text, "/")
		if !strings.Contains(text, "/") {
			text = "**/" + text
		}
		p.elements = strings.Split(strings.ReplaceAll(strings.TrimPrefix(text, "/"), "[!", "[^"), "/")
		patterns = append(patterns, p)
		if len(patterns) > maxPatterns || len(p.elements) > maxElements {
			return nil, fmt.Errorf("it has more than the limit of %d patterns, or one of more than %d elements", maxPatterns, maxElements)
		}
	}
	return patterns, lines.Err()
}

// isIgnored lets the last pattern that matches a file, or a directory above it, decide. A deeper .indexignore comes
// later. Unlike git, opm enters a directory that is ignored, so a later pattern can bring back a file in it.
func isIgnored(name string, byDirectory map[string][]ignorePattern) (ignored bool) {
	elements := strings.Split(name, "/")
	for depth := range elements {
		for _, p := range byDirectory[path.Join(".", path.Join(elements[:depth]...))] {
			if p.matches(elements[depth:]) {
				ignored = !p.negated
			}
		}
	}
	return ignored
}

func (p ignorePattern) matches(name []string) bool {
	// reached[i] says that the pattern so far matches the first i elements of the name.
	reached := make([]bool, len(name)+1)
	reached[0] = true
	for n, element := range p.elements {
		next := make([]bool, len(name)+1)
		// A last "**" is what is inside a directory, and not the directory itself.
		next[0] = reached[0] && element == "**" && n < len(p.elements)-1
		for i, part := range name {
			matched, _ := path.Match(element, part) // A bad pattern matches nothing, as for git.
			next[i+1] = reached[i] && matched
			if element == "**" {
				next[i+1] = reached[i] || next[i] || reached[i+1] && n < len(p.elements)-1
			}
		}
		reached = next
	}
	for i := 1; i < len(name); i++ {
		if reached[i] {
			return true
		}
	}
	return reached[len(name)] && !p.onlyDirectories
}
