package async

import "io"

// minProgress is how many bytes must arrive to count as progress, so that a trickle is a stall.
const minProgress = 1 << 10

// OnRead returns a body that reports the bytes of each Read.
func OnRead(body io.ReadCloser, report func(n int)) io.ReadCloser { return &watchedBody{body, report} }

// OnProgress returns a body that reports each time that another KiB has arrived.
func OnProgress(body io.ReadCloser, report func()) io.ReadCloser {
	unreported := 0
	return OnRead(body, func(n int) {
		unreported += n
		if unreported >= minProgress {
			unreported = 0
			report()
		}
	})
}

type watchedBody struct {
	io.ReadCloser
	report func(n int)
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.report(n)
	return n, err
}
