package budget_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/internal/budget"
)

// Each entry takes a little under a hundredth of the budget.
const limit, entrySize = 10_000_000, 99_000

// fill puts n entries for an owner, keyed from first on.
func fill(table *budget.Table[int, bool], owner byte, first, n int) {
	for key := first; key < first+n; key++ {
		table.GetOrPut(budget.Owner{owner}, key, true, entrySize)
	}
}

func kept(table *budget.Table[int, bool], first, n int) (count int) {
	for key := first; key < first+n; key++ {
		if _, ok := table.Get(key); ok {
			count++
		}
	}
	return count
}

func TestEviction(t *testing.T) {
	for name, test := range map[string]func(g *WithT, cheap, costly *budget.Table[int, bool]){
		"the least recently used entry goes": func(g *WithT, _, costly *budget.Table[int, bool]) {
			fill(costly, 0, 0, 100)
			costly.Get(0)
			fill(costly, 0, 100, 10)
			g.Expect([]int{kept(costly, 0, 1), kept(costly, 1, 10), kept(costly, 11, 99)}).To(Equal([]int{1, 0, 99}))
		},
		"cheap entries go first, however new, down to an eighth": func(g *WithT, cheap, costly *budget.Table[int, bool]) {
			fill(costly, 0, 0, 50)
			fill(cheap, 0, 0, 200)
			g.Expect([]int{kept(costly, 0, 50), kept(cheap, 0, 200)}).To(Equal([]int{50, 50}))
			fill(costly, 0, 50, 200)
			g.Expect(kept(cheap, 0, 200)).To(Equal(12))
		},
		"an owner may use free room, and loses it before anyone else loses anything": func(g *WithT, _, costly *budget.Table[int, bool]) {
			fill(costly, 1, 0, 10)
			fill(costly, 2, 1000, 500)
			g.Expect(kept(costly, 1000, 500)).To(Equal(90))
			fill(costly, 0, 10, 70)
			g.Expect([]int{kept(costly, 0, 80), kept(costly, 1000, 500)}).To(Equal([]int{80, 20}))
		},
		"an entry that another owner shares is not evicted as its first owner's": func(g *WithT, _, costly *budget.Table[int, bool]) {
			fill(costly, 1, 0, 2)
			costly.Share(0, budget.Owner{2})
			costly.Share(1, budget.Owner{1})
			fill(costly, 1, 2, 500)
			g.Expect([]int{kept(costly, 0, 1), kept(costly, 1, 1)}).To(Equal([]int{1, 0}))
		},
		"an entry that is larger than the budget evicts nothing": func(g *WithT, _, costly *budget.Table[int, bool]) {
			fill(costly, 0, 0, 10)
			costly.Put(10, true, limit)
			g.Expect(kept(costly, 0, 11)).To(Equal(10))
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := budget.New(limit)
			test(NewWithT(t), budget.NewCheapTable[int, bool](b), budget.NewTable[int, bool](b))
		})
	}
}
