package mirror

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/releasemeta/releasemeta/internal/safeyaml"
)

// addDocuments reads a stream of YAML or JSON documents.
func (c *collector) addDocuments(data []byte) error {
	documents, isJSON := decodeJSON(data)
	if !isJSON {
		var err error
		if documents, err = safeyaml.Decode[any](data, maxFileSize); err != nil {
			return unreadableError{fmt.Errorf("not YAML or JSON: %w", err)}
		}
	}
	for _, document := range documents {
		if err := c.addObject(value{document}); err != nil {
			return err
		}
	}
	return nil
}

// decodeJSON reads what YAML does not: values one after another, as jq prints them.
func decodeJSON(data []byte) (documents []any, ok bool) {
	for decoder := json.NewDecoder(bytes.NewReader(data)); ; {
		var document any
		if err := decoder.Decode(&document); err != nil {
			return documents, errors.Is(err, io.EOF)
		}
		documents = append(documents, document)
	}
}

// value is part of a document of unknown shape: rules lie among objects of every other kind,
// whose fields of the same names have other types.
type value struct{ decoded any }

func (v value) isSet() bool { return v.decoded != nil }

// field returns an unset value unless v is an object with that field.
func (v value) field(name string) value {
	switch object := v.decoded.(type) {
	case map[string]any:
		return value{object[name]}
	case map[any]any: // YAML, when some key is not a string.
		return value{object[name]}
	}
	return value{}
}

// fields returns an object's fields, or nil.
func (v value) fields() map[string]any {
	object, _ := v.decoded.(map[string]any)
	return object
}

// text returns a scalar as it would be written, and "" for an unset value.
func (v value) text() string {
	switch v.decoded.(type) {
	case nil:
		return ""
	case []any:
		return "[…]"
	case map[string]any, map[any]any:
		return "{…}"
	}
	return fmt.Sprint(v.decoded)
}

// list returns a list's elements. It is false if v is set to anything else.
func (v value) list() ([]value, bool) {
	elements, ok := v.decoded.([]any)
	values := make([]value, len(elements))
	for i, element := range elements {
		values[i] = value{element}
	}
	return values, ok || !v.isSet()
}
