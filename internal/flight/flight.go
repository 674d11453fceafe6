// Package flight runs one piece of work for all who want it at the same time. Unlike
// x/sync/singleflight, each caller keeps its own context: one that gives up fails nobody else,
// and the work is cancelled when the last one does.
package flight

import (
	"context"
	"sync"
	"time"
)

// Group merges work by key. The zero value is ready.
type Group[K comparable, V any] struct {
	mu      sync.Mutex
	flights map[K]*flight[V]
}

type flight[V any] struct {
	done    chan struct{}
	cancel  context.CancelFunc
	waiters int
	value   V
}

// Work is what a Group runs.
type Work[V any] struct {
	// Run does the work. Its context has the first caller's values. What it passes to publish
	// goes to callers who give up before it returns.
	Run func(ctx context.Context, publish func(V)) V
	// Cached, if set, is asked just before Run would start. It catches the result of work that
	// ended since the caller last looked, provided that Run stores it before returning.
	Cached func() (V, bool)
}

// Do returns the result of the work for key, and starts the work unless it is under way.
// The error is that of ctx.
func (g *Group[K, V]) Do(ctx context.Context, key K, work Work[V]) (value V, err error) {
	if err := ctx.Err(); err != nil {
		return value, err
	}
	g.mu.Lock()
	f := g.flights[key]
	if f == nil && work.Cached != nil {
		if cached, ok := work.Cached(); ok {
			g.mu.Unlock()
			return cached, nil
		}
	}
	if f == nil {
		f = g.start(ctx, key, work)
	}
	f.waiters++
	g.mu.Unlock()

	select {
	case <-f.done:
		return f.value, nil
	case <-ctx.Done():
		return g.leave(key, f), ctx.Err()
	}
}

// Outwait waits up to limit for the work that is under way for key, and then leaves it to those who
// have joined it. A Do after that shares only work that began after Outwait was called.
func (g *Group[K, V]) Outwait(ctx context.Context, key K, limit time.Duration) {
	g.mu.Lock()
	f := g.flights[key]
	g.mu.Unlock()
	if f == nil {
		return
	}
	select {
	case <-f.done:
	case <-ctx.Done():
	case <-time.After(limit):
		g.mu.Lock()
		defer g.mu.Unlock()
		g.forget(key, f)
	}
}

func (g *Group[K, V]) start(ctx context.Context, key K, work Work[V]) *flight[V] {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx)) //nolint:gosec // end calls cancel.
	f := &flight[V]{done: make(chan struct{}), cancel: cancel}
	if g.flights == nil {
		g.flights = map[K]*flight[V]{}
	}
	g.flights[key] = f
	go func() {
		defer close(f.done)
		value := work.Run(ctx, func(interim V) {
			g.mu.Lock()
			defer g.mu.Unlock()
			f.value = interim
		})
		g.mu.Lock()
		defer g.mu.Unlock()
		f.value = value
		g.end(key, f)
	}()
	return f
}

func (g *Group[K, V]) leave(key K, f *flight[V]) V {
	g.mu.Lock()
	defer g.mu.Unlock()
	if f.waiters--; f.waiters == 0 {
		g.end(key, f)
	}
	return f.value
}

func (g *Group[K, V]) end(key K, f *flight[V]) {
	f.cancel()
	g.forget(key, f)
}

func (g *Group[K, V]) forget(key K, f *flight[V]) {
	if g.flights[key] == f {
		delete(g.flights, key)
	}
}
