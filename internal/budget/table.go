package budget

import (
	"crypto/sha256"
	"reflect"
)

// Owner is who brought an entry in: the hash of a pull secret. The zero value is nobody.
type Owner [sha256.Size]byte

// Table is one cache within a Budget.
type Table[K comparable, V any] struct {
	budget *Budget
	tier   *group
	// overhead is the size of an entry, without what its key and value point to.
	overhead int64
	entries  map[K]*entry[K, V]
	accounts map[Owner]*account
}

// account is one owner's entries in a table.
type account struct {
	group
	owner Owner
}

type entry[K comparable, V any] struct {
	table   *Table[K, V]
	key     K
	value   V
	size    int64
	lastUse uint64
	inTier  membership
	// account is nil if the entry has no owner.
	account   *account
	inAccount membership
}

// NewTable adds a table to b.
func NewTable[K comparable, V any](b *Budget) *Table[K, V] { return newTable[K, V](b, &b.costly) }

// NewCheapTable adds a table of what is cheap to get again, and so is evicted first.
func NewCheapTable[K comparable, V any](b *Budget) *Table[K, V] { return newTable[K, V](b, &b.cheap) }

func newTable[K comparable, V any](b *Budget, tier *group) *Table[K, V] {
	// The map holds the key again, and may be half empty. The links are two list elements, and a
	// part of an account.
	const keyCopies, linkBytes = 2, 160
	overhead := reflect.TypeFor[entry[K, V]]().Size() + keyCopies*reflect.TypeFor[K]().Size() + linkBytes
	return &Table[K, V]{
		budget: b, tier: tier, overhead: int64(overhead), //nolint:gosec // A type's size fits.
		entries: map[K]*entry[K, V]{}, accounts: map[Owner]*account{},
	}
}

// Get returns the value for key. It does not keep key.
func (t *Table[K, V]) Get(key K) (value V, ok bool) {
	t.budget.mu.Lock()
	defer t.budget.mu.Unlock()
	e, ok := t.entries[key]
	if !ok {
		return value, false
	}
	e.touch()
	return e.value, true
}

// Put stores a value that has no owner. heapBytes is what key and value point to.
func (t *Table[K, V]) Put(key K, value V, heapBytes int) {
	t.PutUnless(Owner{}, key, value, heapBytes, func(V) bool { return false })
}

// GetOrPut returns the value for key, and first stores value for owner if there is none.
func (t *Table[K, V]) GetOrPut(owner Owner, key K, value V, heapBytes int) V {
	return t.PutUnless(owner, key, value, heapBytes, func(V) bool { return true })
}

// PutUnless stores a value for an owner, unless there is one for key already that keep prefers. It
// returns whichever stands. A value that is larger than the whole budget is returned, but not stored.
func (t *Table[K, V]) PutUnless(owner Owner, key K, value V, heapBytes int, keep func(present V) bool) V {
	b := t.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if present, ok := t.entries[key]; ok {
		if keep(present.value) {
			present.touch()
			return present.value
		}
		present.evict()
	}
	e := &entry[K, V]{table: t, key: key, value: value, size: t.overhead + int64(heapBytes)}
	if e.size > b.limit {
		return value
	}
	t.entries[key], e.inTier = e, b.join(t.tier, e, e.size)
	if owner != (Owner{}) {
		if t.accounts[owner] == nil {
			t.accounts[owner] = &account{owner: owner}
		}
		e.account = t.accounts[owner]
		e.inAccount = b.join(&e.account.group, e, e.size)
	}
	e.touch()
	b.shrinkToFit()
	return value
}

// Share records that user depends on key's entry. If it is another owner's, it is nobody's from now
// on, so that what that owner brings in later does not evict it.
func (t *Table[K, V]) Share(key K, user Owner) {
	t.budget.mu.Lock()
	defer t.budget.mu.Unlock()
	if e, ok := t.entries[key]; ok && e.account != nil && e.account.owner != user {
		e.disown()
	}
}

// Update changes the value for key, if there is one, in a way that does not change its size.
func (t *Table[K, V]) Update(key K, change func(*V)) {
	t.budget.mu.Lock()
	defer t.budget.mu.Unlock()
	if e, ok := t.entries[key]; ok {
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
	e, ok := t.entries[key]
	if ok = ok && condition(e.value); ok {
		e.evict()
	}
	return ok
}

func (e *entry[K, V]) touch() {
	e.table.budget.clock++
	e.lastUse = e.table.budget.clock
	e.inTier.touch()
	e.inAccount.touch()
}

func (e *entry[K, V]) lastUsed() uint64 { return e.lastUse }

func (e *entry[K, V]) evict() {
	if e.account != nil {
		e.disown()
	}
	e.table.budget.leave(e.inTier, e.size)
	delete(e.table.entries, e.key)
}

func (e *entry[K, V]) disown() {
	e.table.budget.leave(e.inAccount, e.size)
	if e.account.size == 0 {
		delete(e.table.accounts, e.account.owner)
	}
	e.account, e.inAccount = nil, membership{}
}
