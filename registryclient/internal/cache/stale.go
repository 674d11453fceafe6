package cache

import (
	"context"
	"errors"
	"time"

	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failover"
)

// stale returns a target under a grant that is not too old for an outage, or nil.
func (v *view) stale(target failover.Target, parent *document) *document {
	last, content, _ := v.recall(target)
	if v.fresh || content == nil || time.Since(last.asked) >= v.cache.StaleFor {
		return nil
	}
	return &document{view: *v, parent: parent, content: content, grant: last, stale: true}
}

// serveStale follows a search that has failed, or that ctxErr has cut short.
// It returns the stale answer if the place that gave it is down.
func (v *view) serveStale(ctx context.Context, search *failover.Search, ctxErr error, target failover.Target, parent *document) *document {
	stale := v.stale(target, parent)
	if stale == nil || errors.Is(ctxErr, context.Canceled) {
		return nil
	}
	cause := search.FailureOf(stale.candidate())
	if cause == nil || !metadata.Retryable(cause) {
		return nil
	}
	v.cache.grants.Update(v.grantKey(target), func(g *grant) { g.inOutage = true })
	search.Log(ctx, "serving a stale answer", stale.candidate(), cause)
	return stale
}
