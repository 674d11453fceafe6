package async

import "sync"

// Gauge counts the work that is under way for each key. It forgets a key that has none. The zero value is ready.
type Gauge[K comparable] struct {
	mu     sync.Mutex
	counts map[K]int
}

// Track counts one more for key, until done is called.
func (g *Gauge[K]) Track(key K) (done func()) {
	g.change(key, 1)
	return func() { g.change(key, -1) }
}

// Count returns how many are under way for key.
func (g *Gauge[K]) Count(key K) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.counts[key]
}

func (g *Gauge[K]) change(key K, by int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.counts == nil {
		g.counts = map[K]int{}
	}
	g.counts[key] += by
	if g.counts[key] == 0 {
		delete(g.counts, key)
	}
}
