// Package userfile reads the files that administrators save: bounded in size, and perhaps with a
// byte-order mark.
package userfile

import (
	"bytes"
	"io"
	"os"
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

// TrimBOM removes a UTF-8 byte-order mark.
func TrimBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\ufeff")) }
