package mirror

import (
	"bytes"
	"fmt"
	"regexp"
)

const maxTOMLDepth = 32

var (
	// tomlStatement is a table header or an assignment, neither of which begins a Kubernetes object.
	tomlStatement = regexp.MustCompile(`^(\[\[?\s*["']?[A-Za-z]|["']?[\w.-]+["']?\s*=)`)
	// tomlText is a string or a comment.
	tomlText = regexp.MustCompile(`(?s)"""(?:\\.|[^\\])*?"{3,5}|'''.*?'{3,5}|"(?:\\.|[^"\\\n])*"|'[^'\n]*'|#[^\n]*`)
)

// isTOML goes by the first line that is not blank or a comment.
func isTOML(data []byte) bool {
	for line := range bytes.Lines(data) {
		if line = bytes.TrimSpace(line); len(line) > 0 && line[0] != '#' {
			return tomlStatement.Match(line)
		}
	}
	return false
}

// checkTOMLDepth refuses what would overflow the TOML library's stack, which ends the process.
func checkTOMLDepth(data []byte) error {
	brackets, dots := 0, 0
	for _, c := range tomlText.ReplaceAll(data, nil) {
		switch c {
		case '[', '{':
			brackets++
		case ']', '}':
			brackets--
		case '.':
			dots++
		case '\n', ',':
			dots = 0
		}
		if brackets > maxTOMLDepth || dots > maxTOMLDepth {
			return fmt.Errorf("not a registries.conf: it is nested deeper than the limit of %d", maxTOMLDepth)
		}
	}
	return nil
}
