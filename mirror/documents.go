package mirror

import (
	"fmt"
	"maps"
	"slices"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/safeyaml"
	"github.com/releasemeta/releasemeta/internal/userfile"
)

// addDocuments reads a stream of YAML or JSON documents, whose aliases may add maxAliased bytes.
func (p position) addDocuments(data []byte, maxAliased int) error {
	documents, isJSON := userfile.JSONValues[any](data)
	if !isJSON {
		var err error
		if documents, err = safeyaml.DecodeLeniently[any](data, maxAliased, mentionsRules); err != nil {
			return unreadableError{fmt.Errorf("not YAML or JSON: %w", err)}
		}
	}
	for _, document := range documents {
		if err := p.addObject(value{document}); err != nil {
			return err
		}
	}
	return nil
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

// take is [value.field], and removes the field.
func (v value) take(name string) value {
	taken := v.field(name)
	switch object := v.decoded.(type) {
	case map[string]any:
		delete(object, name)
	case map[any]any:
		delete(object, name)
	}
	return taken
}

// fields returns an object's fields, or nil.
func (v value) fields() map[string]any {
	mixed, hasOtherKeys := v.decoded.(map[any]any)
	if !hasOtherKeys {
		object, _ := v.decoded.(map[string]any)
		return object
	}
	object := make(map[string]any, len(mixed))
	for key, field := range mixed {
		object[fmt.Sprint(key)] = field
	}
	return object
}

// keysBut returns an object's keys other than the known ones, sorted and quoted.
func (v value) keysBut(known ...string) (quoted []string) {
	for _, name := range slices.Sorted(maps.Keys(v.fields())) {
		if !slices.Contains(known, name) {
			quoted = append(quoted, printable.Quote(name))
		}
	}
	return quoted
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
