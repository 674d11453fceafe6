package cache

import (
	"context"

	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/registryclient/internal/failover"
)

// order returns the candidates in the order to ask them for a target. A tag follows the rules' order,
// or a mirror that lags would serve an old digest for ever. A digest starts at the mirror that last
// served it, if one did.
func (v *view) order(target failover.Target, parent *document) []failover.Candidate {
	var preferred []failover.Candidate
	if sticky, ok := v.sticky(target, parent); ok && target.Digest != "" {
		preferred = append(preferred, sticky)
	}
	// The rest of an image is looked for beside its parent. If that is at the source the mirrors come
	// first again, unless the parent was fetched in this call, which shows that they have just failed.
	if parent != nil && (parent.candidate().Mirror || parent.Origin().Fetched) {
		preferred = append(preferred, parent.candidate())
	}
	return v.route.startingWith(preferred...)
}

// sticky returns the mirror that served a target last time, unless it has failed in this call.
// Operators write the location into pod specs, so each move to another mirror restarts pods.
func (v *view) sticky(target failover.Target, parent *document) (failover.Candidate, bool) {
	last, _, ok := v.recall(target)
	c := v.route.candidates[last.rank]
	return c, ok && c.Mirror && !parent.inChain(func(d *document) bool { return d.movedFrom != nil && *d.movedFrom == c })
}

// confirmAt reports whether a mirror says, within the hedge delay, that the tag has not moved.
func (f *fetch) confirmAt(ctx context.Context, mirror failover.Candidate) (answer, bool) {
	client := f.cache.Failover
	// There is an answer already, and it must not come late.
	ctx, cancel := context.WithTimeout(ctx, min(client.Health.HedgeDelay, async.TimeLeft(ctx)/2))
	defer cancel()
	plan := failover.Plan{Credential: f.credential, Target: f.target, Candidates: []failover.Candidate{mirror}, NoRetry: true}
	got, _, ok := f.runSearch(ctx, client.NewSearch(plan))
	return got, ok && got.content.Digest == f.lastDigest
}
