// Package sitefile reads and writes the files that a site's administrators keep. It has the one way into YAML,
// and the one way that Kubernetes objects are found in a file or in memory.
package sitefile

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns up to limit+1 bytes of a file, so that its parser can refuse one that is too large
// without all of it having been read.
func Read(name string, limit int64) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit+1))
}

// Load is [Read], and then parse, whose error gets the file's name.
func Load[T any](name string, limit int64, parse func([]byte) (T, error)) (parsed T, err error) {
	data, err := Read(name, limit)
	if err != nil {
		return parsed, err
	}
	if parsed, err = parse(data); err != nil {
		return parsed, fmt.Errorf("%s: %w", name, err)
	}
	return parsed, nil
}

// Text returns a file as UTF-8, without a byte-order mark. With one it may be UTF-16, as Windows
// PowerShell writes it.
func Text(data []byte) []byte {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return data // Its parser will say what is wrong.
	}
	return text
}

// TrimBOM removes a UTF-8 byte-order mark, from data that programs write.
func TrimBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\ufeff")) }

// IsYAMLOrJSON reports whether a file is named as one.
func IsYAMLOrJSON(name string) bool {
	extension := strings.ToLower(path.Ext(name))
	return extension == ".yaml" || extension == ".yml" || extension == ".json"
}
