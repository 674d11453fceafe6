// Package safeyaml decodes YAML that others wrote. The library alone takes time and memory that
// grow with the square of a mapping's keys, and quotes values, which may be secrets, in its errors.
package safeyaml

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/releasemeta/releasemeta/internal/printable"
)

const maxKeys = 2048

// quotedValue is how the library shows a value.
var quotedValue = regexp.MustCompile("(?s) `.*`|: (map\\[|\\[\\])interface.*")

// Decode returns every document in data.
func Decode[T any](data []byte) ([]T, error) {
	var documents []T
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var node yaml.Node
		var document T
		err := decoder.Decode(&node)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err == nil {
			err = checkKeys(&node)
		}
		if err == nil {
			err = node.Decode(&document)
		}
		if err != nil {
			return nil, describe(err)
		}
		documents = append(documents, document)
	}
}

func checkKeys(node *yaml.Node) error {
	if node.Kind == yaml.MappingNode {
		if len(node.Content) > 2*maxKeys {
			return fmt.Errorf("line %d: a mapping has more than the limit of %d keys", node.Line, maxKeys)
		}
		seen := make(map[string]bool, len(node.Content)/2)
		for i := 0; i < len(node.Content); i += 2 {
			key := node.Content[i]
			if seen[key.Value] {
				return fmt.Errorf("line %d: the key %s is repeated (is a --- missing?)", key.Line, printable.Quote(key.Value))
			}
			seen[key.Value] = true
		}
	}
	for _, child := range node.Content {
		if err := checkKeys(child); err != nil {
			return err
		}
	}
	return nil
}

func describe(err error) error {
	text := strings.TrimPrefix(err.Error(), "yaml: ")
	if typeErr, ok := errors.AsType[*yaml.TypeError](err); ok {
		text = typeErr.Errors[0]
	}
	return errors.New(printable.Short(quotedValue.ReplaceAllString(text, "")))
}
