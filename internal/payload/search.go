package payload

import (
	"bytes"
	"fmt"
	"io/fs"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/sitefile"
	"github.com/releasemeta/releasemeta/metadata"
)

// SearchManifests returns the objects in those of a payload's manifests that contain word, in name order.
// The other files, of which there are hundreds, are not parsed.
func SearchManifests(manifests fs.FS, word string) ([]sitefile.Value, error) {
	entries, err := fs.ReadDir(manifests, ".")
	if err != nil {
		return nil, err
	}
	var objects []sitefile.Value
	parsedSize := 0
	for _, entry := range entries {
		if entry.IsDir() || !sitefile.IsYAMLOrJSON(entry.Name()) {
			continue
		}
		content, err := fs.ReadFile(manifests, entry.Name())
		if err != nil {
			return nil, err
		}
		if !bytes.Contains(content, []byte(word)) {
			continue
		}
		parsedSize += len(content)
		if parsedSize > sitefile.MaxFileSize {
			return nil, fmt.Errorf("%w: the manifests that mention %s are over the limit of %d MiB", metadata.ErrInvalidContent, word, sitefile.MaxFileSize>>20)
		}
		more, err := sitefile.ParseObjects(content)
		if err != nil {
			return nil, fmt.Errorf("%w: %s: %w", metadata.ErrInvalidContent, printable.Short(entry.Name()), err)
		}
		objects = append(objects, more...)
	}
	return objects, nil
}
