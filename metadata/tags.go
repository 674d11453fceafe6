package metadata

import (
	"context"
	"errors"
)

// TagLister is an [ImageMetadataProvider] that can also list a repository's tags. Call it through [Tags].
type TagLister interface {
	// Tags returns all of a repository's tags, in byte order and each once. repository has no tag or
	// digest. Its places are those where a tag in it would be looked for, and the list is that of the
	// first place that has the repository. Every error is an [*Error].
	Tags(ctx context.Context, repository string, pullSecret []byte, opts ...Option) ([]string, error)
}

// Tags lists a repository's tags. If p does not implement [TagLister], the error is [errors.ErrUnsupported].
func Tags(ctx context.Context, p ImageMetadataProvider, repository string, pullSecret []byte, opts ...Option) ([]string, error) {
	lister, ok := p.(TagLister)
	if !ok {
		return nil, &Error{Ref: repository, Err: errors.ErrUnsupported, Detail: "the provider cannot list tags"}
	}
	return lister.Tags(ctx, repository, pullSecret, opts...)
}
