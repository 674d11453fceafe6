package catalog_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/catalog"
)

// drawnEntry is a bundle, whose version is N.0.0 and whose name is vN.0.0. Its range is from and below, if below is not 0.
type drawnEntry struct {
	n, replaces int
	skips       []int
	from, below int
}

func nameOf(n int) string { return fmt.Sprint("v", n, ".0.0") }

// drawChannel returns entries in the order of their chain from the head, which is not that of their versions, and then
// those that are only skipped.
func drawChannel(random *rand.Rand, versions int) (entries []drawnEntry) {
	order := random.Perm(versions)
	inChain := 1 + random.IntN(versions-2)
	for i, n := range order[:inChain] {
		e := drawnEntry{n: n, replaces: order[i+1]}
		if random.IntN(3) == 0 {
			e.from = random.IntN(versions)
			e.below = e.from + 1 + random.IntN(4)
		}
		for _, lower := range order[i+1:] {
			if random.IntN(8) == 0 {
				e.skips = append(e.skips, lower)
			}
		}
		entries = append(entries, e)
	}
	if extra := order[versions-1]; random.IntN(2) == 0 {
		entries[0].skips = append(entries[0].skips, extra)
		entries = append(entries, drawnEntry{n: extra, replaces: -1, from: 0, below: versions})
	}
	return entries
}

// naiveWayUp takes, again and again, the first entry that no entry skips and that names the installed one.
func naiveWayUp(channels [][]drawnEntry, barred, installed int) (way []string) {
	start := installed
again:
	for _, entries := range channels {
		for _, e := range entries {
			isSkipped := slices.ContainsFunc(entries, func(other drawnEntry) bool { return slices.Contains(other.skips, e.n) })
			qualifies := e.replaces == installed || slices.Contains(e.skips, installed) || e.from <= installed && installed < e.below
			if qualifies && !isSkipped && e.n != barred && e.n != start && !slices.Contains(way, nameOf(e.n)) {
				way, installed = append(way, nameOf(e.n)), e.n
				goto again
			}
		}
	}
	return way
}

func TestTheWayUpIsThatOfANaiveReading(t *testing.T) {
	const versions = 9
	g, lengths := NewWithT(t), map[int]int{}
	for seed := range uint64(150) {
		random, text := rand.New(rand.NewPCG(seed, 0)), packageDoc
		channels, barred := map[string][]drawnEntry{"alpha": drawChannel(random, versions), "stable": drawChannel(random, versions)}, random.IntN(2*versions)
		for name, entries := range channels {
			var texts []string
			for _, e := range entries {
				entry := catalog.Entry{Name: nameOf(e.n), Replaces: nameOf(e.replaces)}
				for _, n := range e.skips {
					entry.Skips = append(entry.Skips, nameOf(n))
				}
				if e.below > 0 {
					entry.SkipRange = fmt.Sprintf(">=%d.0.0 <%d.0.0", e.from, e.below)
				}
				texts = append(texts, string(must(json.Marshal(entry))))
			}
			random.Shuffle(len(texts), reflect.Swapper(texts))
			text += channelDoc(name, strings.Join(texts, ","))
		}
		for n := range versions {
			text += bundleDoc(fmt.Sprint(n, ".0.0"), map[bool]string{true: `{"type":"olm.deprecated","value":{}}`, false: `{"type":"other"}`}[n == barred])
		}
		p := read(text).Packages[0]
		for installed := range versions + 1 {
			for channel, drawn := range map[string][][]drawnEntry{"alpha": {channels["alpha"]}, "": {channels["stable"], channels["alpha"]}} {
				var way []string
				for _, b := range must(p.WayUp(channel, nameOf(installed), fmt.Sprint(installed, ".0.0"))) {
					way = append(way, b.Name)
				}
				g.Expect(way).To(Equal(naiveWayUp(drawn, barred, installed)), "seed %d, from %d in %q", seed, installed, channel)
				lengths[len(way)]++
			}
		}
	}
	g.Expect(lengths).To(And(HaveKey(0), HaveKey(1), HaveKey(4)))
	g.Expect(errorOf(read(sound).Packages[0].WayUp("fast", "v1", "1.0.0"))).To(MatchError(catalog.ErrNoPackage))
}
