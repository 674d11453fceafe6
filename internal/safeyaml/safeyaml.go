// Package safeyaml decodes YAML that others wrote. The library alone takes time and memory that
// grow with the square of a mapping's keys, lets aliases multiply a long string, and quotes values,
// which may be secrets, in its errors.
package safeyaml

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/releasemeta/releasemeta/internal/printable"
)

const maxKeys = 2048

// These are causes of syntax errors, most of them from copying out of a web page.
var (
	tabIndent    = regexp.MustCompile(`(?m)^ *\t`)
	noBreakSpace = regexp.MustCompile(`(?m)(^ *|[:-])\x{a0}`)
	codeFence    = regexp.MustCompile("(?m)^```")
	slashComment = regexp.MustCompile(`(?m)^\s*//`)
)

// quotedValue is how the library shows a value, or an anchor's name, which may be a password that starts with *.
var quotedValue = regexp.MustCompile("(?s) `.*`|: (?:map\\[|\\[\\]).*|(anchor) '[^']*'")

// Decode returns every document in data. Its aliases may add at most maxAliased bytes.
func Decode[T any](data []byte, maxAliased int) ([]T, error) {
	return decode[T](data, maxAliased, func(*yaml.Node) {})
}

// DecodeLeniently is [Decode], but the last of a repeated key wins, as it does for kubectl. That is
// still an error in a document whose text matches strictIf, where the loss would matter.
func DecodeLeniently[T any](data []byte, maxAliased int, strictIf *regexp.Regexp) ([]T, error) {
	return decode[T](data, maxAliased, func(document *yaml.Node) {
		if checkKeys(document) == nil {
			return
		}
		if text, err := yaml.Marshal(document); err == nil && !strictIf.Match(text) {
			keepLastOfEachKey(document)
		}
	})
}

func keepLastOfEachKey(node *yaml.Node) {
	if node.Kind == yaml.MappingNode && len(node.Content) <= 2*maxKeys { // A larger one is left to be refused.
		last := map[string]int{}
		for i := 0; i < len(node.Content); i += 2 {
			last[node.Content[i].Value] = i
		}
		var kept []*yaml.Node
		for i := 0; i < len(node.Content); i += 2 {
			if last[node.Content[i].Value] == i {
				kept = append(kept, node.Content[i:i+2]...)
			}
		}
		node.Content = kept
	}
	for _, child := range node.Content {
		keepLastOfEachKey(child)
	}
}

// decode lets prepare change each document before it is checked.
func decode[T any](data []byte, maxAliased int, prepare func(*yaml.Node)) ([]T, error) {
	var documents []T
	aliases := aliasCounter{limit: maxAliased, sizes: map[*yaml.Node]int{}}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var node yaml.Node
		var document T
		err := decoder.Decode(&node)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err == nil {
			prepare(&node)
			err = checkKeys(&node)
		}
		if err == nil {
			_, err = aliases.measure(&node)
		}
		if err == nil {
			err = node.Decode(&document)
		}
		if err != nil {
			return nil, describe(err, data)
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

// aliasCounter adds up what aliases expand to, without expanding them.
type aliasCounter struct {
	limit, total int
	// sizes has the expanded size of each node that has an anchor.
	sizes map[*yaml.Node]int
}

// measure returns about how long a node would be with its aliases written out.
func (c *aliasCounter) measure(node *yaml.Node) (int, error) {
	if node.Kind == yaml.AliasNode {
		size := c.sizes[node.Alias] // An alias within its own anchor has none yet. The library refuses that.
		c.total += size
		if c.total > c.limit {
			return 0, fmt.Errorf("line %d: its aliases expand to more than the limit of %s", node.Line, describeSize(c.limit))
		}
		return size, nil
	}
	const punctuation = 4
	size := len(node.Value) + punctuation
	for _, child := range node.Content {
		childSize, err := c.measure(child)
		if err != nil {
			return 0, err
		}
		size += childSize
	}
	if node.Anchor != "" {
		c.sizes[node] = size
	}
	return size, nil
}

func describeSize(bytes int) string {
	if bytes >= 1<<20 {
		return fmt.Sprintf("%d MiB", bytes>>20)
	}
	return fmt.Sprintf("%d bytes", bytes)
}

func describe(err error, data []byte) error {
	text := strings.TrimPrefix(err.Error(), "yaml: ")
	if typeErr, ok := errors.AsType[*yaml.TypeError](err); ok {
		text = typeErr.Errors[0]
	}
	return errors.New(printable.Short(quotedValue.ReplaceAllString(text, "$1")) + advice(text, data))
}

// advice says what to do about one of the library's syntax errors, which name only a symptom.
func advice(text string, data []byte) string {
	has := func(symptoms ...string) bool {
		return slices.ContainsFunc(symptoms, func(symptom string) bool { return strings.Contains(text, symptom) })
	}
	misplaced := has("did not find expected", "could not find expected", "not allowed in this context")
	switch {
	case has("cannot start any token") && codeFence.Match(data):
		return " (remove the Markdown fence of backquotes around it)"
	case misplaced && noBreakSpace.Match(data):
		return " (replace its no-break spaces, U+00A0, with plain ones)"
	case misplaced && slashComment.Match(data):
		return " (remove the comments that start with //)"
	case has("UTF-8", "control characters"):
		return " (save it as UTF-8 text)"
	case has("tab character"), has("cannot start any token") && tabIndent.Match(data):
		return " (indent with spaces, not tabs)"
	case has("unknown anchor", "alphabetic or numeric character"):
		return " (put quotes around a value that starts with *, such as a wildcard)"
	case has("end of stream", "document indicator", "escape character"):
		return " (a quote is not closed, or has a backslash that is no escape)"
	case has("expected ',' or"):
		return " (a bracket is not closed, or a comma is missing)"
	case has("cannot start any token"):
		return " (put quotes around a value that starts with @, % or a backquote)"
	case misplaced:
		return " (check the indentation and the colons near that line, put quotes around an IPv6 address, and fill in any template)"
	}
	return ""
}
