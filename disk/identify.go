package disk

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
)

const wanted = "an oc-mirror archive, a registry's storage, what oc's --to-dir writes or an OCI layout"

var (
	errNotTar   = errors.New("it is not a tar or a directory: want " + wanted)
	errEmpty    = errors.New("it is empty")
	errVersion1 = errors.New("it is an archive of oc-mirror version 1, which is unsupported: make it again with oc-mirror --v2")
)

// compressions are recognized by their magic numbers.
var compressions = []struct{ name, magic string }{
	{"gzip", "\x1f\x8b"}, {"zstd", "\x28\xb5\x2f\xfd"}, {"xz", "\xfd7zXZ\x00"}, {"bzip2", "BZh"}, {"lz4", "\x04\x22\x4d\x18"}, {"zip", "PK\x03\x04"},
}

// checkIsTar returns nil if a file's first block is that of an uncompressed tar, and otherwise an error that says
// what the file is.
func checkIsTar(start []byte) error {
	const magicOffset = 257
	if bytes.HasPrefix(start[min(len(start), magicOffset):], []byte("ustar")) {
		return nil
	}
	for _, c := range compressions {
		if bytes.HasPrefix(start, []byte(c.magic)) {
			return fmt.Errorf("it is compressed with %s, and cannot be read in place: decompress it first", c.name)
		}
	}
	if len(start) == 0 {
		return errEmpty
	}
	return errNotTar
}

// mayBeCutHeader reports whether a file may be a tar that was cut short within its first header. A header pads the
// entry's name with zeros.
func mayBeCutHeader(start []byte) bool {
	return len(start) == 0 || len(start) < blockSize && bytes.Contains(start, []byte{0, 0}) && errors.Is(checkIsTar(start), errNotTar)
}

// isVersion1 reports whether a tar is from oc-mirror version 1, whose content could pass for oc's.
func isVersion1(t *tarFile, top []entry) bool {
	_, hasMetadata := t.find("publish/.metadata.json")
	return hasMetadata || strings.HasPrefix(filepath.Base(t.name), "mirror_seq") && !hasDirectory(top, "docker")
}

// describeOther says what a tar or a directory is, given its top entries, when no images were found in it.
func describeOther(top []entry) error {
	switch {
	case hasEntry(top, "manifest.json") && hasEntry(top, "version"):
		return errors.New("it is in skopeo's dir: format, which is unsupported: copy it to oci: with --preserve-digests")
	case hasEntry(top, "manifest.json") && slices.ContainsFunc(top, func(e entry) bool { return e.name == "repositories" || strings.HasSuffix(e.name, ".tar") }):
		return errors.New("it is a docker-archive, which does not keep digests: want " + wanted)
	}
	return errors.New("it holds no images: want " + wanted)
}

func describeMode(mode fs.FileMode) string {
	switch {
	case mode.IsDir():
		return "a directory"
	case mode&fs.ModeNamedPipe != 0:
		return "a pipe"
	case mode&fs.ModeSocket != 0:
		return "a socket"
	}
	return "a device"
}
