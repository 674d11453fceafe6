// Package budget limits memory. A [Budget] holds several typed caches within one number of bytes, and decides
// what goes when they are full. The least recently used entry goes, from the first of these that there is:
//
//  1. the cheap tables, while together they hold over an eighth of the budget
//  2. the owners that each hold over an eighth of the budget in one table
//  3. all the tables that are not cheap
package budget

import (
	"container/list"
	"sync"
)

// fairShares divides the budget. An owner, or the cheap tables, with over one share is evicted first.
const fairShares = 8

// Budget is the bytes that its tables share. It and its tables are safe for concurrent use.
type Budget struct {
	mu    sync.Mutex
	limit int64
	// clock counts uses, to compare entries that are in different groups.
	clock uint64
	// Every entry is in one of these two groups, and perhaps in its owner's as well.
	cheap, costly group
	// overShare has the owners' groups that are over their share. There are fewer than fairShares.
	overShare map[*group]bool
}

// New returns a budget of limit bytes.
func New(limit int64) *Budget { return &Budget{limit: limit, overShare: map[*group]bool{}} }

// evictable is an entry of any table.
type evictable interface {
	lastUsed() uint64
	evict()
}

// group is a set of entries, with the most recently used at the front.
type group struct {
	entries list.List
	size    int64
}

func (g *group) oldest() evictable { return g.entries.Back().Value.(evictable) }

// membership is an entry's place in a group. The zero value is in none.
type membership struct {
	group   *group
	element *list.Element
}

func (b *Budget) join(g *group, e evictable, size int64) membership {
	b.resize(g, size)
	return membership{g, g.entries.PushFront(e)}
}

func (b *Budget) leave(m membership, size int64) {
	m.group.entries.Remove(m.element)
	b.resize(m.group, -size)
}

func (m membership) touch() {
	if m.group != nil {
		m.group.entries.MoveToFront(m.element)
	}
}

func (b *Budget) resize(g *group, change int64) {
	g.size += change
	if isOwners := g != &b.cheap && g != &b.costly; isOwners && b.isOverShare(g) {
		b.overShare[g] = true
	} else {
		delete(b.overShare, g)
	}
}

func (b *Budget) isOverShare(g *group) bool { return g.size > b.limit/fairShares }

func (b *Budget) shrinkToFit() {
	for b.cheap.size+b.costly.size > b.limit {
		b.nextToGo().evict()
	}
}

func (b *Budget) nextToGo() evictable {
	if b.isOverShare(&b.cheap) {
		return b.cheap.oldest()
	}
	var oldest evictable
	for g := range b.overShare {
		if oldest == nil || g.oldest().lastUsed() < oldest.lastUsed() {
			oldest = g.oldest()
		}
	}
	if oldest != nil {
		return oldest
	}
	return b.costly.oldest()
}
