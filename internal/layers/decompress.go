package layers

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"io"
	"regexp"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// maxZstdWindow is the largest window that the zstd command accepts by default.
const maxZstdWindow = 128 << 20

// bzip2Magic includes the start of the first block, since a plain tar may begin with a file named BZh.
var bzip2Magic = regexp.MustCompile(`^BZh[1-9]1AY&SY`)

// Decompress detects the compression from the first bytes, since a layer's media type is often wrong.
func Decompress(blob io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(blob, 64<<10)
	magic, _ := buffered.Peek(10) // Reading will meet the error again.
	isSkippableFrame := len(magic) >= 4 && magic[0]&0xf0 == 0x50 && bytes.HasPrefix(magic[1:], []byte{0x2a, 0x4d, 0x18})
	switch {
	case bytes.HasPrefix(magic, []byte{0x1f, 0x8b}):
		return gzip.NewReader(buffered)
	case bytes.HasPrefix(magic, []byte{0x28, 0xb5, 0x2f, 0xfd}), isSkippableFrame:
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	case bzip2Magic.Match(magic):
		return io.NopCloser(bzip2.NewReader(buffered)), nil
	case bytes.HasPrefix(magic, []byte("\xfd7zXZ\x00")):
		return nil, errors.New("xz compression is unsupported")
	}
	return io.NopCloser(buffered), nil
}
