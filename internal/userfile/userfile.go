// Package userfile reads the files that administrators save: bounded in size, and perhaps with a
// byte-order mark.
package userfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns up to limit+1 bytes of a file, so that its parser can refuse one that is too large
// without all of it having been read.
func Read(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit+1))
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

// JSONValues decodes JSON values that follow one another, as jq prints them and a YAML parser does not read them.
func JSONValues[T any](text []byte) (values []T, isJSON bool) {
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		var value T
		if err := decoder.Decode(&value); err != nil {
			return values, errors.Is(err, io.EOF)
		}
		values = append(values, value)
	}
}
