// Package kubeobject reads Kubernetes objects of any kind out of YAML and JSON, so that a caller
// can pick the kind that it wants and decode it into its own type.
package kubeobject

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/safeyaml"
	"github.com/releasemeta/releasemeta/internal/userfile"
)

const (
	// MaxFileSize is four times what a ConfigMap can hold.
	MaxFileSize = 4 << 20
	maxNesting  = 4
)

// ErrTooLarge is the error for more than [MaxFileSize].
var ErrTooLarge = fmt.Errorf("it is over the limit of %d MiB", MaxFileSize>>20)

// Object is one object. Kind and APIVersion are empty if it came from a typed client.
type Object struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name        string            `json:"name"`
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`

	raw json.RawMessage
}

// MayBeConfigMap reports whether the kind is ConfigMap or is absent, as in objects from a typed client.
func (o Object) MayBeConfigMap() bool { return o.Kind == "ConfigMap" || o.Kind == "" }

// InConfigMap adds the object's name to an error about its data.
func (o Object) InConfigMap(err error) error {
	return fmt.Errorf("ConfigMap %s: %w", printable.Quote(o.Metadata.Name), err)
}

// Decode returns the object as a T.
func Decode[T any](o Object) (T, error) {
	var typed T
	err := json.Unmarshal(o.raw, &typed)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("%s has a value of the wrong type", printable.Short(mismatch.Field))
	}
	return typed, err
}

// Parse returns the objects in a file of YAML or JSON documents, with lists replaced by their items.
func Parse(file []byte) ([]Object, error) {
	if len(file) > MaxFileSize {
		return nil, ErrTooLarge
	}
	text := userfile.Text(file)
	if err := oci.CheckValueCount("file", text); err != nil {
		return nil, err
	}
	documents, isJSON := userfile.JSONValues[json.RawMessage](text)
	if !isJSON {
		var err error
		if documents, err = safeyaml.ToJSON(text, MaxFileSize); err != nil {
			return nil, fmt.Errorf("not YAML or JSON: %w", err)
		}
	}
	return flatten(documents, 0)
}

// From returns the objects that values marshal to, with lists replaced by their items.
func From[T any](values []T) ([]Object, error) {
	// Marshalling the slice makes its elements addressable, which Unstructured's method needs.
	data, err := json.Marshal(values)
	if err != nil {
		return nil, err
	}
	return flatten([]json.RawMessage{data}, 0)
}

func flatten(documents []json.RawMessage, depth int) (objects []Object, err error) {
	if depth > maxNesting {
		return nil, fmt.Errorf("its lists are nested more than %d deep", maxNesting)
	}
	for _, raw := range documents {
		var document struct {
			Object
			Items []json.RawMessage `json:"items"`
			// Wrapped is the content of an Unstructured that was passed by value.
			Wrapped json.RawMessage `json:"Object"`
		}
		// The JSON is valid, so an error means that an unrelated object has a field of another type.
		switch raw[0] {
		case '[':
			_ = json.Unmarshal(raw, &document.Items)
		case '{':
			_ = json.Unmarshal(raw, &document)
		default:
			continue
		}
		if document.Kind == "" && document.Wrapped != nil {
			document.Items = append(document.Items, document.Wrapped)
		}
		if document.Items == nil {
			document.raw = raw
			objects = append(objects, document.Object)
			continue
		}
		items, err := flatten(document.Items, depth+1)
		if err != nil {
			return nil, err
		}
		objects = append(objects, items...)
	}
	return objects, nil
}
