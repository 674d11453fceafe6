package payload

import (
	"encoding/json"
	"errors"

	"github.com/releasemeta/releasemeta/internal/budget"
	"github.com/releasemeta/releasemeta/internal/sitefile"
)

// decodeJSON is json.Unmarshal within a limit, since tenants choose the images.
func decodeJSON[T any](data []byte, into *T) error {
	if err := budget.CheckValues("file", data); err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// maxYAMLSize is Kubernetes' own limit on an object.
const maxYAMLSize = 1 << 20

// decodeYAML returns a file's first document.
func decodeYAML[T any](data []byte) (document T, err error) {
	if len(data) > maxYAMLSize {
		return document, errors.New("it is YAML of more than the limit of 1 MiB")
	}
	documents, err := sitefile.DecodeYAML[T](data, maxYAMLSize)
	if len(documents) > 0 {
		document = documents[0]
	}
	return document, err
}

func toJSON(data []byte) ([]byte, error) {
	data = sitefile.TrimBOM(data)
	if json.Valid(data) {
		return data, nil
	}
	document, err := decodeYAML[any](data)
	if err != nil {
		return nil, err
	}
	return json.Marshal(document)
}
