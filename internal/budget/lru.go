package budget

import "github.com/hashicorp/golang-lru/v2/simplelru"

// LRU has a value for each of the keys that were used last. It is not safe for concurrent use.
type LRU[K comparable, V any] struct{ values *simplelru.LRU[K, *V] }

// NewLRU returns an LRU that holds up to size values. The size must be positive.
func NewLRU[K comparable, V any](size int) LRU[K, V] {
	values, _ := simplelru.NewLRU[K, *V](size, nil) // It fails only for a size below 1.
	return LRU[K, V]{values}
}

// GetOrAdd returns the key's value, which is a new zero value if the key had none.
func (l LRU[K, V]) GetOrAdd(key K) *V {
	value, ok := l.values.Get(key)
	if !ok {
		value = new(V)
		l.values.Add(key, value)
	}
	return value
}
