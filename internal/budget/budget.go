// Package budget holds several typed caches within one number of bytes. When it is exceeded, the
// entry used least recently goes, whichever table it is in.
package budget

import (
	"math"
	"reflect"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// Budget is the bytes that its tables share. It and its tables are safe for concurrent use.
type Budget struct {
	mu     sync.Mutex
	free   int64
	limit  int64
	clock  uint64
	tables []evicter
}

type evicter interface {
	oldestUse() uint64
	evictOldest()
}

// New returns a budget of limit bytes.
func New(limit int64) *Budget { return &Budget{free: limit, limit: limit} }

// Table is one cache within a Budget.
type Table[K comparable, V any] struct {
	budget   *Budget
	entries  *simplelru.LRU[K, *entry[V]]
	overhead int64
}

type entry[V any] struct {
	value   V
	size    int64
	lastUse uint64
}

// NewTable adds a table to b.
func NewTable[K comparable, V any](b *Budget) *Table[K, V] {
	// A key is held by the LRU's list, and by its map, which may be less than half full.
	const keyCopies, linkBytes = 3, 128
	t := &Table[K, V]{
		budget:   b,
		overhead: int64(keyCopies*reflect.TypeFor[K]().Size() + reflect.TypeFor[V]().Size() + linkBytes), //nolint:gosec // A type's size fits.
	}
	// NewLRU fails only for a size below 1.
	t.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ K, e *entry[V]) { b.free += e.size })
	b.mu.Lock()
	defer b.mu.Unlock()
	b.tables = append(b.tables, t)
	return t
}

// Get returns the value for key. It does not keep key.
func (t *Table[K, V]) Get(key K) (value V, ok bool) {
	t.budget.mu.Lock()
	defer t.budget.mu.Unlock()
	return t.get(key)
}

// Put stores a value, unless it is larger than the whole budget. heapBytes is what key and value
// point to; the table adds their own size.
func (t *Table[K, V]) Put(key K, value V, heapBytes int) {
	t.budget.mu.Lock()
	defer t.budget.mu.Unlock()
	t.put(key, value, heapBytes)
}

// GetOrPut returns the value for key, after a Put if there is none.
func (t *Table[K, V]) GetOrPut(key K, value V, heapBytes int) V {
	t.budget.mu.Lock()
	defer t.budget.mu.Unlock()
	if present, ok := t.get(key); ok {
		return present
	}
	t.put(key, value, heapBytes)
	return value
}

// Update changes the value for key, if there is one, in a way that does not change its size.
func (t *Table[K, V]) Update(key K, change func(*V)) {
	t.budget.mu.Lock()
	defer t.budget.mu.Unlock()
	if e, ok := t.entries.Peek(key); ok {
		change(&e.value)
	}
}

// Remove forgets key.
func (t *Table[K, V]) Remove(key K) {
	t.RemoveIf(key, func(V) bool { return true })
}

// RemoveIf forgets key if its value meets a condition, and reports whether it did.
func (t *Table[K, V]) RemoveIf(key K, condition func(V) bool) bool {
	t.budget.mu.Lock()
	defer t.budget.mu.Unlock()
	e, ok := t.entries.Peek(key)
	return ok && condition(e.value) && t.entries.Remove(key)
}

func (t *Table[K, V]) get(key K) (value V, ok bool) {
	e, ok := t.entries.Get(key)
	if !ok {
		return value, false
	}
	t.budget.clock++
	e.lastUse = t.budget.clock
	return e.value, true
}

func (t *Table[K, V]) put(key K, value V, heapBytes int) {
	b, size := t.budget, t.overhead+int64(heapBytes)
	t.entries.Remove(key)
	if size > b.limit {
		return
	}
	for b.free < size {
		b.evictOldest()
	}
	b.free -= size
	b.clock++
	t.entries.Add(key, &entry[V]{value: value, size: size, lastUse: b.clock})
}

func (t *Table[K, V]) oldestUse() uint64 {
	if _, e, ok := t.entries.GetOldest(); ok {
		return e.lastUse
	}
	return math.MaxUint64
}

func (t *Table[K, V]) evictOldest() { t.entries.RemoveOldest() }

func (b *Budget) evictOldest() {
	oldest := b.tables[0]
	for _, t := range b.tables[1:] {
		if t.oldestUse() < oldest.oldestUse() {
			oldest = t
		}
	}
	oldest.evictOldest()
}
