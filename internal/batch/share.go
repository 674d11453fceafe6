package batch

import (
	"context"
	"sync"
)

type shareKey struct{}

type share struct {
	once  sync.Once
	value any
}

// Share returns a context whose checks are parts of a larger one, and so share their limits and their answers. They
// must have the same provider, pull secret and depth.
func Share(ctx context.Context) context.Context {
	if ctx.Value(shareKey{}) != nil {
		return ctx
	}
	return context.WithValue(ctx, shareKey{}, &share{})
}

// Shared returns what create made for the first check under a [Share], or outside one what it makes now.
func Shared[T any](ctx context.Context, create func() T) T {
	s, isShared := ctx.Value(shareKey{}).(*share)
	if !isShared {
		return create()
	}
	s.once.Do(func() { s.value = create() })
	shared, _ := s.value.(T)
	return shared
}
