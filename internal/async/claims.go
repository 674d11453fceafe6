package async

import (
	"sync"
	"time"
)

// Claims lets the first caller for a key do a piece of work itself, while others wait for it. Unlike a [Group], it
// runs nothing, and keeps each result until it is told to forget it. The zero value is ready.
type Claims[K comparable] struct {
	mu    sync.Mutex
	byKey map[K]*Claim
}

// Claim is one piece of work. A sync.Once would not do, since its waiters stop the clock in a testing/synctest bubble.
type Claim struct {
	Started time.Time
	// Done is closed by the first caller, after it has set Err.
	Done chan struct{}
	Err  error
}

// Claim returns the one claim for a key. The caller that is first must close its Done.
func (c *Claims[K]) Claim(key K) (claim *Claim, isFirst bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if claim, ok := c.byKey[key]; ok {
		return claim, false
	}
	if c.byKey == nil {
		c.byKey = map[K]*Claim{}
	}
	c.byKey[key] = &Claim{Started: time.Now(), Done: make(chan struct{})}
	return c.byKey[key], true
}

// Has reports whether a key has been claimed.
func (c *Claims[K]) Has(key K) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byKey[key] != nil
}

// Forget lets the next caller for a key be the first again.
func (c *Claims[K]) Forget(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.byKey, key)
}

// Memo keeps the result of the first call for each key. The zero value is ready.
type Memo[K comparable, V any] struct {
	claims Claims[K]
	values sync.Map
}

// Do returns what work has returned for a key, and runs it if it is the first to ask.
func (m *Memo[K, V]) Do(key K, work func() (V, error)) (V, error) {
	claim, isFirst := m.claims.Claim(key)
	if isFirst {
		defer close(claim.Done)
		value, err := work()
		m.values.Store(key, value)
		claim.Err = err
		return value, err
	}
	<-claim.Done
	stored, _ := m.values.Load(key)
	value, _ := stored.(V)
	return value, claim.Err
}
