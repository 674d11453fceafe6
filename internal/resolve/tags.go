package resolve

import (
	"context"
	"slices"
	"time"

	"github.com/releasemeta/releasemeta/metadata"
)

var _ metadata.TagLister = (*Provider)(nil)

// Tags implements [metadata.TagLister].
func (p *Provider) Tags(ctx context.Context, repository string, pullSecret []byte, opts ...metadata.Option) ([]string, error) {
	started := time.Now()
	list, err := p.listTags(ctx, Query{repository, pullSecret, metadata.NewOptions(opts...)})
	if p.Observe != nil {
		p.Observe(ctx, Lookup{Method: "Tags", ImageRef: repository, Duration: time.Since(started), Origin: list.Origin, Err: err})
	}
	return slices.Clone(list.Tags), err
}

func (p *Provider) listTags(ctx context.Context, query Query) (TagList, error) {
	if _, err := metadata.ParseReference(query.ImageRef); err != nil {
		return TagList{}, err
	}
	// Adding a tag is the test: that is invalid if the name has a tag or a digest already.
	if _, err := metadata.ParseReference(query.ImageRef + ":tag"); err != nil {
		return TagList{}, &metadata.Error{Ref: query.ImageRef, Err: metadata.ErrInvalidReference, Detail: "want a repository, with no tag or digest"}
	}
	list, err := p.Store.Tags(ctx, query)
	if err != nil {
		return TagList{}, err
	}
	return list, nil
}
