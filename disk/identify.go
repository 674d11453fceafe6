package disk

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/printable"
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

// mayBeCutHeader reports whether a file may be a tar that was cut short within its first header. A header starts with
// the entry's name, and pads it with zeros.
func mayBeCutHeader(start []byte) bool {
	isLikePath := bytes.ContainsRune(start, '/') && !bytes.ContainsAny(start, " \n")
	isLikeHeader := isLikePath || bytes.Contains(start, []byte{0, 0})
	return len(start) == 0 || len(start) < blockSize && isLikeHeader && errors.Is(checkIsTar(start), errNotTar)
}

// firstPiece matches the names that split(1) gives the first piece of a file.
var firstPiece = regexp.MustCompile(`(^x|[._-]|part)(aa+|0+1?)$`)

// checkIsReadable refuses a tar whose content could pass for a damaged or an empty one of the formats.
func checkIsReadable(t *tarFile, top []entry) error {
	name := filepath.Base(t.name)
	_, hasMetadata := t.find("publish/.metadata.json")
	inner := slices.IndexFunc(t.entries, func(e tarEntry) bool { return numberedTar.MatchString(e.name) })
	switch {
	case hasMetadata, strings.HasPrefix(name, "mirror_seq") && !hasDirectory(top, "docker"):
		return errVersion1
	case inner >= 0 && !hasDirectory(top, "docker"):
		return fmt.Errorf("it holds another tar, %s, which cannot be read in place: unpack the outer one", printable.Short(t.entries[inner].name))
	case t.damage != "" && firstPiece.MatchString(name):
		return errors.New("it is the first piece of a tar that was split: join the pieces with cat")
	}
	return nil
}

// checkIsKnown refuses a directory whose files are named by digests, and that is in none of the formats. Each
// layer in it would otherwise be taken for a tar.
func checkIsKnown(f folder, entries []entry) error {
	isBlob := func(e entry) bool { return e.kind.IsRegular() && digest.SHA256.Validate(e.name) == nil }
	if _, isDirectory := f.tree.(directory); !isDirectory || !slices.ContainsFunc(entries, isBlob) {
		return nil
	}
	if hasEntry(entries, "manifest.json") {
		return describeOther(entries)
	}
	return errors.New("it has an image's blobs, but in no format that is read: want " + wanted)
}

// describeOther says what a tar or a directory is, given its top entries, when no images were found in it.
func describeOther(top []entry) error {
	switch {
	case hasEntry(top, "manifest.json") && hasEntry(top, "version"):
		return errors.New("it is in skopeo's dir: format, which is unsupported: copy it to oci: with --preserve-digests")
	case hasEntry(top, "manifest.json") && (hasEntry(top, "repositories") || slices.ContainsFunc(top, func(e entry) bool { return strings.HasSuffix(e.name, ".tar") })):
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
