package safeyaml

import (
	"encoding/json"
	"errors"

	"go.yaml.in/yaml/v3"
)

// ToJSON converts every document in data to JSON, as Kubernetes does before it reads an object.
// Unlike [Decode], it lets a key be repeated with the same plain value, which published manifests do.
func ToJSON(data []byte, maxAliased int) ([]json.RawMessage, error) {
	documents, err := decode[any](data, maxAliased, normalizeKeys)
	if err != nil {
		return nil, err
	}
	converted := make([]json.RawMessage, len(documents))
	for i, document := range documents {
		if converted[i], err = json.Marshal(document); err != nil {
			return nil, errors.New("it has a key or a number that JSON cannot hold")
		}
	}
	return converted, nil
}

// normalizeKeys makes keys strings, and drops an entry that only repeats an earlier one.
func normalizeKeys(node *yaml.Node) {
	if node.Kind == yaml.MappingNode {
		seen, kept := map[[2]string]bool{}, node.Content[:0]
		for i := 0; i < len(node.Content); i += 2 {
			key, value := node.Content[i], node.Content[i+1]
			if key.Kind == yaml.ScalarNode && key.Tag != "!!merge" {
				key.Tag = "!!str"
			}
			if entry := [2]string{key.Value, value.Value}; value.Kind != yaml.ScalarNode || !seen[entry] {
				seen[entry], kept = true, append(kept, key, value)
			}
		}
		node.Content = kept
	}
	for _, child := range node.Content {
		normalizeKeys(child)
	}
}
