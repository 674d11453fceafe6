package mirror

import (
	"bytes"
	"fmt"
	"regexp"

	"github.com/BurntSushi/toml"

	"github.com/releasemeta/releasemeta/internal/printable"
)

const maxTOMLDepth = 32

var (
	// tomlStatement is a table header or an assignment, neither of which begins a Kubernetes object.
	tomlStatement = regexp.MustCompile(`^(\[\[?\s*["']?[A-Za-z]|["']?[\w.-]+["']?\s*=)`)
	// tomlText is a string or a comment.
	tomlText = regexp.MustCompile(`(?s)"""(?:\\.|[^\\])*?"{3,5}|'''.*?'{3,5}|"(?:\\.|[^"\\\n])*"|'[^'\n]*'|#[^\n]*`)
)

func isTOML(data []byte) bool { return tomlStatement.Match(firstStatement(data)) }

// firstStatement returns the first line that is not blank or a comment, or nil.
func firstStatement(data []byte) []byte {
	for line := range bytes.FieldsFuncSeq(data, func(r rune) bool { return r == '\n' || r == '\r' }) {
		line = bytes.TrimSpace(line)
		if len(line) > 0 && line[0] != '#' {
			return line
		}
	}
	return nil
}

// isOnlyComments reports whether every line is blank or a comment.
func isOnlyComments(data []byte) bool { return firstStatement(data) == nil }

func parsesAsTOML(data []byte) bool {
	_, err := decodeTOML(data, &struct{}{})
	return err == nil
}

func decodeTOML[T any](data []byte, into *T) (toml.MetaData, error) {
	if err := checkTOMLDepth(data); err != nil {
		return toml.MetaData{}, err
	}
	keys, err := toml.Decode(string(data), into)
	if err != nil {
		return keys, notRegistriesConf(err)
	}
	return keys, nil
}

func notRegistriesConf(tomlErr error) error {
	return fmt.Errorf("not a registries.conf: %s", printable.Short(tomlErr.Error()))
}

// checkTOMLDepth refuses nesting so deep that the TOML library would overflow the stack, which is fatal in Go.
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
