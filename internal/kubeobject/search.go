package kubeobject

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
)

// HasExtension reports whether a file is named as YAML or JSON.
func HasExtension(name string) bool {
	extension := strings.ToLower(path.Ext(name))
	return extension == ".yaml" || extension == ".yml" || extension == ".json"
}

// Search returns the objects in those of a payload's manifests that contain word, in name order.
// The other files, of which there are hundreds, are not parsed.
func Search(manifests fs.FS, word string) ([]Object, error) {
	entries, err := fs.ReadDir(manifests, ".")
	if err != nil {
		return nil, err
	}
	var objects []Object
	var content bytes.Buffer
	parsedSize := 0
	for _, entry := range entries {
		if entry.IsDir() || !HasExtension(entry.Name()) {
			continue
		}
		if err := readInto(&content, manifests, entry.Name()); err != nil {
			return nil, err
		}
		if !bytes.Contains(content.Bytes(), []byte(word)) {
			continue
		}
		parsedSize += content.Len()
		if parsedSize > MaxFileSize {
			return nil, fmt.Errorf("%w: the manifests that mention %s are over the limit of %d MiB", metadata.ErrInvalidContent, word, MaxFileSize>>20)
		}
		more, err := Parse(content.Bytes())
		if err != nil {
			return nil, fmt.Errorf("%w: %s: %w", metadata.ErrInvalidContent, printable.Short(entry.Name()), err)
		}
		objects = append(objects, more...)
	}
	return objects, nil
}

func readInto(content *bytes.Buffer, manifests fs.FS, name string) error {
	file, err := manifests.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	content.Reset()
	_, err = content.ReadFrom(io.LimitReader(file, MaxFileSize+1))
	return err
}
