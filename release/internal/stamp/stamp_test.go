package stamp_test

import (
	"bytes"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/release/internal/stamp"
)

// chunked gives its bytes in reads of random lengths.
type chunked struct {
	io.Reader
	random *rand.Rand
}

func (c chunked) Read(p []byte) (int, error) {
	return c.Reader.Read(p[:min(len(p), c.random.IntN(500))])
}

func TestTheFirstWholeMarkerIsStampedWhereverReadsEnd(t *testing.T) {
	g := NewWithT(t)
	stamps := []stamp.Stamp{{stamp.Image, strings.Repeat("i", 326)}, {stamp.Version, "4.18.3"}, {stamp.Architecture, "multi (linux/amd64)"}}
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		var program []byte
		for range random.IntN(12) {
			marker := stamps[random.IntN(3)].Bytes()
			decoys := [][]byte{marker, marker[:random.IntN(len(marker)-1)], slices.Concat([]byte("!"), marker[1:])}
			program = slices.Concat(program, decoys[random.IntN(3)], bytes.Repeat([]byte("-"), 1+random.IntN(400)))
		}
		want, wantNotFound := slices.Clone(program), []stamp.Stamp{}
		for _, s := range stamps {
			if at := bytes.Index(program, s.Bytes()); at >= 0 {
				copy(want[at:], s.Value+"\x00")
			} else {
				wantNotFound = append(wantNotFound, s)
			}
		}
		var got bytes.Buffer
		g.Expect(stamp.Copy(&got, chunked{bytes.NewReader(program), random}, stamps)).To(Equal(wantNotFound), "seed %d", seed)
		g.Expect(got.String()).To(Equal(string(want)), "seed %d", seed)
	}
}

func TestAValueMayBeOneByteShorterThanItsMarker(t *testing.T) {
	g := NewWithT(t)
	for marker, size := range map[stamp.Marker]int{stamp.Image: 327, stamp.Version: 93, stamp.Architecture: 98} {
		g.Expect(stamp.Stamp{Marker: marker, Value: strings.Repeat("v", size-1)}.Check()).To(Succeed())
		g.Expect(stamp.Stamp{Marker: marker, Value: strings.Repeat("v", size)}.Check()).NotTo(Succeed())
	}
}
