package layers

import (
	"bytes"
	"io"
	"math/rand/v2"
	"testing"
	"testing/iotest"
	"testing/synctest"

	. "github.com/onsi/gomega"
)

func TestReadAheadGivesEveryByteAndThenTheSourcesOwnError(t *testing.T) {
	for _, size := range []int{0, 1, chunkSize - 1, chunkSize, 3*chunksAhead*chunkSize + 1} {
		content := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(content)
		for end, want := range map[error]error{io.EOF: nil, io.ErrUnexpectedEOF: io.ErrUnexpectedEOF} {
			r := newReadAhead(io.MultiReader(iotest.HalfReader(bytes.NewReader(content)), iotest.ErrReader(end)))
			got, err := io.ReadAll(r)
			r.stop()
			NewWithT(t).Expect(bytes.Equal(got, content)).To(BeTrue(), "%d bytes", size)
			NewWithT(t).Expect([]error{err}).To(Equal([]error{want}), "%d bytes", size)
		}
	}
}

func TestReadAheadIsBoundedAndStopsAnEndlessSource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const endless = 1 << 60
		source := &io.LimitedReader{R: rand.NewChaCha8([32]byte{}), N: endless}
		r := newReadAhead(source)
		synctest.Wait()
		r.stop()
		NewWithT(t).Expect(endless - source.N).To(BeEquivalentTo((chunksAhead + 1) * chunkSize))
	})
}
