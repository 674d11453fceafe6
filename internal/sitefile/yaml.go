package sitefile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/releasemeta/releasemeta/internal/printable"
)

const maxKeys = 2048

// DecodeYAML returns every document in data. Its aliases may add at most maxAliased bytes.
//
// The library alone takes time and memory that grow with the square of a mapping's keys, lets aliases multiply a
// long string, and quotes values, which may be secrets, in its errors.
func DecodeYAML[T any](data []byte, maxAliased int) ([]T, error) {
	return decodeYAML[T](data, maxAliased, nil)
}

// decodeYAML lets the last of a repeated key win, as it does for kubectl, in a document that is of no interest: one
// whose text does not match ofInterest. With nil, all are of interest.
func decodeYAML[T any](data []byte, maxAliased int, ofInterest *regexp.Regexp) (documents []T, err error) {
	err = eachYAML(bytes.NewReader(data), maxAliased, ofInterest, func(document T, _ int) error {
		documents = append(documents, document)
		return nil
	})
	if err != nil {
		return nil, describeYAMLError(err, data)
	}
	return documents, nil
}

// StreamYAML is [DecodeYAML] for a stream that is too large to hold. It gives visit each document, with the
// number of its first line.
func StreamYAML(stream io.Reader, maxAliased int, ofInterest *regexp.Regexp, visit func(document Value, line int) error) error {
	var visitErr error
	err := eachYAML(stream, maxAliased, ofInterest, func(document any, line int) error {
		visitErr = visit(Value{document}, line)
		return visitErr
	})
	if err == nil || visitErr != nil {
		return visitErr
	}
	return describeYAMLError(err, nil)
}

func eachYAML[T any](stream io.Reader, maxAliased int, ofInterest *regexp.Regexp, visit func(document T, line int) error) error {
	aliases := aliasCounter{limit: maxAliased, sizes: map[*yaml.Node]int{}}
	for decoder := yaml.NewDecoder(stream); ; {
		var node yaml.Node
		var document T
		err := decoder.Decode(&node)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			_, err = aliases.measure(&node)
		}
		if err == nil {
			err = settleKeys(&node, sync.OnceValue(func() bool { return ofInterest == nil || matches(&node, ofInterest) }))
		}
		if err == nil {
			err = node.Decode(&document)
		}
		if err == nil {
			err = visit(document, node.Content[0].Line)
		}
		if err != nil {
			return err
		}
	}
}

func matches(document *yaml.Node, pattern *regexp.Regexp) bool {
	text, err := yaml.Marshal(document)
	return err != nil || pattern.Match(text)
}

// settleKeys makes every key a string, as Kubernetes does, and keeps only the last of a repeated one. Published
// manifests repeat a key with the same plain value. Any other repetition loses a value, and is an error if that matters.
func settleKeys(node *yaml.Node, lossMatters func() bool) error {
	for _, child := range node.Content {
		if err := settleKeys(child, lossMatters); err != nil {
			return err
		}
	}
	if node.Kind != yaml.MappingNode {
		return nil
	}
	return settleMapping(node, lossMatters)
}

func settleMapping(mapping *yaml.Node, lossMatters func() bool) error {
	if len(mapping.Content) > 2*maxKeys {
		return fmt.Errorf("line %d: a mapping has more than the limit of %d keys", mapping.Line, maxKeys)
	}
	var kept []*yaml.Node
	var firstRepeated *yaml.Node
	valueAt := make(map[string]int, len(mapping.Content)/2)
	for entry := range slices.Chunk(mapping.Content, 2) {
		key, value := entry[0], entry[1]
		if key.Kind == yaml.AliasNode && key.Alias.Kind == yaml.ScalarNode {
			key = new(*key.Alias)
		}
		if key.Kind == yaml.ScalarNode && key.Tag != "!!merge" {
			key.Tag = "!!str"
		}
		i, isRepeated := valueAt[key.Value]
		if !isRepeated {
			kept = append(kept, key, value)
			valueAt[key.Value] = len(kept) - 1
			continue
		}
		firstRepeated = cmp.Or(firstRepeated, key)
		isSame := value.Kind == yaml.ScalarNode && kept[i].Kind == yaml.ScalarNode && value.Value == kept[i].Value
		if !isSame && lossMatters() {
			return fmt.Errorf("line %d: the key %s is repeated (is a --- missing?)", firstRepeated.Line, printable.Quote(firstRepeated.Value))
		}
		kept[i] = value
	}
	mapping.Content = kept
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
			return 0, fmt.Errorf("line %d: its aliases expand to more than the limit of %s", node.Line, printable.Limit(int64(c.limit)))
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
