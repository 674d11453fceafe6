package sitefile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strings"

	"github.com/releasemeta/releasemeta/internal/budget"
	"github.com/releasemeta/releasemeta/internal/printable"
)

// MaxFileSize is the limit of [ParseObjects]: four times what a ConfigMap can hold.
const MaxFileSize = 4 << 20

// ErrTooLarge is the error for more than [MaxFileSize].
var ErrTooLarge = fmt.Errorf("it is over the limit of %d MiB", MaxFileSize>>20)

// Parse returns the YAML or JSON documents in text, as a list. Its aliases may add maxAliased bytes. A key that is
// repeated with another value is an error in a YAML document that matches ofInterest, or in any if that is nil.
func Parse(text []byte, maxAliased int, ofInterest *regexp.Regexp) (Value, error) {
	if documents, isJSON := jsonValues(text); isJSON {
		return Value{documents}, nil
	}
	documents, err := decodeYAML[any](text, maxAliased, ofInterest)
	if err != nil {
		return Value{}, fmt.Errorf("not YAML or JSON: %w", err)
	}
	return Value{documents}, nil
}

// jsonValues decodes JSON values that follow one another, as jq prints them and a YAML parser does not read them.
func jsonValues(text []byte) (values []any, isJSON bool) {
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		var value any
		if err := decoder.Decode(&value); err != nil {
			return values, errors.Is(err, io.EOF)
		}
		values = append(values, value)
	}
}

// ParseObjects returns the objects in a file of YAML or JSON documents, which a tenant may have written.
func ParseObjects(file []byte) ([]Value, error) {
	if len(file) > MaxFileSize {
		return nil, ErrTooLarge
	}
	text := Text(file)
	if err := budget.CheckValues("file", text); err != nil {
		return nil, err
	}
	documents, err := Parse(text, MaxFileSize, nil)
	return documents.Objects(), err
}

// FromGo returns what Go values marshal to, as a list.
func FromGo[T any](values []T) (v Value, err error) {
	// Marshalling the slice makes its elements addressable, which Unstructured's method needs.
	data, err := json.Marshal(values)
	if err != nil {
		return v, err
	}
	err = json.Unmarshal(data, &v.decoded)
	return v, err
}

// Walk yields all that v holds, however its lists are nested. A list follows its items.
func (v Value) Walk() iter.Seq[Value] { return func(yield func(Value) bool) { v.walk(yield) } }

func (v Value) walk(yield func(Value) bool) bool {
	// Unstructured objects and lists that are passed by value marshal with their Go fields' names.
	if v.Kind() == "" && v.Has("Items") {
		v.fields()["items"] = v.Take("Items").decoded
	} else if content := v.Field("Object"); v.Kind() == "" && content.IsSet() {
		return content.walk(yield)
	}
	items, _ := v.Items()
	for _, item := range items {
		if !item.walk(yield) {
			return false
		}
	}
	return yield(v)
}

// Objects returns the objects that [Value.Walk] finds, without the lists.
func (v Value) Objects() (objects []Value) {
	for found := range v.Walk() {
		if _, isList := found.Items(); found.IsObject() && !isList {
			objects = append(objects, found)
		}
	}
	return objects
}

// Items returns the elements of an array, or the items of a Kubernetes list.
func (v Value) Items() (items []Value, isList bool) {
	if v.Has("items") && (v.Kind() == "" || strings.HasSuffix(v.Kind(), "List")) {
		return v.Field("items").List()
	}
	items, isList = v.List()
	return items, isList && v.IsSet()
}

// Kind returns an object's kind, which is empty if it came from a typed client.
func (v Value) Kind() string { return v.Field("kind").Text() }

// Name returns an object's name.
func (v Value) Name() string { return v.Field("metadata", "name").Text() }

// Annotations returns an object's annotations.
func (v Value) Annotations() Value { return v.Field("metadata", "annotations") }

// MayBeConfigMap reports whether the kind is ConfigMap or is absent, as in objects from a typed client.
func (v Value) MayBeConfigMap() bool { return v.Kind() == "ConfigMap" || v.Kind() == "" }

// InConfigMap adds the object's name to an error about its data.
func (v Value) InConfigMap(err error) error {
	return fmt.Errorf("ConfigMap %s: %w", printable.Quote(v.Name()), err)
}
