package layers

import (
	"bufio"
	"io"

	"github.com/releasemeta/releasemeta/internal/panics"
)

const readAheadSize = 256 << 10

// readAhead reads a source on a goroutine of its own, one buffer ahead, so that the work of producing
// bytes overlaps with that of using them.
type readAhead struct {
	io.Reader
	pipe     *io.PipeReader
	done     chan struct{}
	panicked *panics.Panic
}

func newReadAhead(source io.Reader) *readAhead {
	reader, writer := io.Pipe()
	r := &readAhead{Reader: bufio.NewReaderSize(reader, readAheadSize), pipe: reader, done: make(chan struct{})}
	go func() {
		defer close(r.done)
		err := io.ErrClosedPipe
		r.panicked = panics.Catch(func() {
			// The wrappers hide ReadFrom and WriteTo, with which the pipe would get each small read by itself.
			buffered := bufio.NewWriterSize(writer, readAheadSize)
			_, err = io.Copy(struct{ io.Writer }{buffered}, struct{ io.Reader }{source})
			_ = buffered.Flush() // It fails only if nobody is left to read.
		})
		writer.CloseWithError(err)
	}()
	return r
}

// stop waits for the source's last read to end. If the source has panicked, so does stop.
func (r *readAhead) stop() {
	_ = r.pipe.Close()
	<-r.done
	r.panicked.Raise()
}
