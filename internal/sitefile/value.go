package sitefile

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/releasemeta/releasemeta/internal/printable"
)

// Value is part of a document of unknown shape: the object that a caller wants lies among objects of every other
// kind, whose fields of the same names have other types. The zero value is unset.
type Value struct{ decoded any }

// IsSet reports whether the value is there, and not null.
func (v Value) IsSet() bool { return v.decoded != nil }

// IsObject reports whether the value has fields.
func (v Value) IsObject() bool { return v.fields() != nil }

func (v Value) fields() map[string]any {
	object, _ := v.decoded.(map[string]any)
	return object
}

// Field follows a path of names. It returns an unset value if one is not there.
func (v Value) Field(path ...string) Value {
	for _, name := range path {
		v = Value{v.fields()[name]}
	}
	return v
}

// Has reports whether an object has a field, even a null one.
func (v Value) Has(name string) bool {
	_, ok := v.fields()[name]
	return ok
}

// Take returns a field, and removes it.
func (v Value) Take(name string) Value {
	taken := v.Field(name)
	delete(v.fields(), name)
	return taken
}

// Keys returns the names of an object's fields, sorted.
func (v Value) Keys() []string { return slices.Sorted(maps.Keys(v.fields())) }

// AsString returns the value if it is a string, and otherwise "".
func (v Value) AsString() string {
	text, _ := v.decoded.(string)
	return text
}

// Text returns a scalar as it would be written, and "" for an unset value.
func (v Value) Text() string {
	switch v.decoded.(type) {
	case nil:
		return ""
	case []any:
		return "[…]"
	case map[string]any:
		return "{…}"
	}
	return fmt.Sprint(v.decoded)
}

// List returns a list's elements. It is false if v is set to anything else.
func (v Value) List() ([]Value, bool) {
	elements, ok := v.decoded.([]any)
	values := make([]Value, len(elements))
	for i, element := range elements {
		values[i] = Value{element}
	}
	return values, ok || !v.IsSet()
}

// MarshalJSON implements [json.Marshaler].
func (v Value) MarshalJSON() ([]byte, error) { return json.Marshal(v.decoded) }

// With returns a copy of an object in which a field has another value.
func (v Value) With(name string, value Value) Value {
	fields := maps.Clone(v.fields())
	fields[name] = value.decoded
	return Value{fields}
}

// Decode returns a value as a T, by the rules of encoding/json.
func Decode[T any](v Value) (typed T, err error) {
	raw, err := json.Marshal(v.decoded)
	if err != nil {
		return typed, errors.New("it has a number that JSON cannot hold")
	}
	err = json.Unmarshal(raw, &typed)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("%s has a value of the wrong type", printable.Short(mismatch.Field))
	}
	return typed, err
}
