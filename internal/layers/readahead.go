package layers

import (
	"io"

	"github.com/releasemeta/releasemeta/internal/async"
)

const (
	chunkSize = 256 << 10
	// chunksAhead lets the source keep working while the reader waits for a processor, or for the disk.
	chunksAhead = 8
)

// readAhead reads a source on a goroutine of its own, some chunks ahead, so that the work of producing
// bytes overlaps with that of using them.
type readAhead struct {
	// filled carries chunks to Read, and is closed when the goroutine ends. spare brings their memory back.
	filled, spare chan []byte
	stopped       chan struct{}
	// err and panicked say why the goroutine ended.
	err      error
	panicked *async.Panic
	// unread is the end of chunk that Read has not yet returned.
	chunk, unread []byte
}

func newReadAhead(source io.Reader) *readAhead {
	r := &readAhead{
		filled: make(chan []byte, chunksAhead), spare: make(chan []byte, chunksAhead+2), // The goroutine and Read each hold a chunk too.
		stopped: make(chan struct{}), err: io.ErrClosedPipe,
	}
	go func() {
		defer close(r.filled)
		r.panicked = async.Catch(func() { r.err = r.fill(source) })
	}()
	return r
}

func (r *readAhead) fill(source io.Reader) (err error) {
	for err == nil {
		var chunk []byte
		select {
		case <-r.stopped:
			return io.ErrClosedPipe
		case chunk = <-r.spare:
		default:
			chunk = make([]byte, 0, chunkSize)
		}
		// Not io.ReadFull, which reports a short last chunk with the same error as a source that was cut.
		for len(chunk) < chunkSize && err == nil {
			var n int
			n, err = source.Read(chunk[len(chunk):chunkSize])
			chunk = chunk[:len(chunk)+n]
		}
		r.filled <- chunk
	}
	return err
}

func (r *readAhead) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		if r.chunk != nil {
			r.spare <- r.chunk[:0]
		}
		r.chunk = <-r.filled
		if r.chunk == nil {
			return 0, r.err
		}
		r.unread = r.chunk
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// stop waits for the source's last read to end. If the source has panicked, so does stop.
func (r *readAhead) stop() {
	close(r.stopped)
	// Draining lets the goroutine see that it must stop.
	for range r.filled {
	}
	r.panicked.Raise()
}
