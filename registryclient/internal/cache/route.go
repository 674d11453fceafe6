package cache

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"weak"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient/internal/failover"
)

// route is a reference, parsed and put through the mirror rules. It is immutable.
type route struct {
	imageRef string
	ref      metadata.Reference
	// rule and digestOnlyRule are those of [mirror.Explanation].
	rule, digestOnlyRule string
	// candidates are in the rules' order.
	candidates []failover.Candidate
	// key is equal for equal candidates, whichever set of rules they came from. Grants are kept under
	// it, so they survive a change of rules exactly when the change does not concern them.
	key candidatesID
}

// candidatesID is the hash of a list of candidates.
type candidatesID [sha256.Size]byte

type routeKey struct {
	// rules is weak so that a set that has been replaced can be freed.
	rules    weak.Pointer[mirror.Set]
	imageRef string
	// direct and insecure are the call's options.
	direct, insecure bool
}

func (s *Store) route(ctx context.Context, imageRef string, options metadata.Options) (*route, *metadata.Error) {
	key := routeKey{s.rulesKey, imageRef, options.Direct, options.Insecure}
	if r, ok := s.cache.routes.Get(key); ok {
		return r, nil
	}
	key.imageRef = strings.Clone(imageRef) // It may be part of something large.
	ref, err := metadata.ParseReference(key.imageRef)
	if err != nil {
		invalid, _ := errors.AsType[*metadata.Error](err) // ParseReference returns no other kind.
		return nil, invalid
	}
	direct := s.rules.Direct(ref)
	direct.Insecure = direct.Insecure || options.Insecure
	explanation := mirror.Explanation{Candidates: []mirror.Candidate{direct}}
	if !options.Direct {
		explanation = s.rules.Explain(ref)
	}
	logExplanation(ctx, s.cache.Failover.Logger, ref, explanation)
	r := newRoute(key.imageRef, ref, explanation)

	const routeBytes, candidateBytes = 320, 96
	s.cache.routes.Put(key, r, routeBytes+2*len(imageRef)+len(r.candidates)*(candidateBytes+len(imageRef)))
	return r, nil
}

func newRoute(imageRef string, ref metadata.Reference, x mirror.Explanation) *route {
	r := &route{imageRef: imageRef, ref: ref, rule: x.Source, digestOnlyRule: x.DigestOnlyRule}
	var key []byte
	for rank, c := range x.Candidates {
		place := address.Place{Endpoint: address.Endpoint{Host: address.CanonicalHost(c.Ref.Registry), Insecure: c.Insecure}, Repository: c.Ref.Repository}
		r.candidates = append(r.candidates, failover.Candidate{Place: place, Registry: c.Ref.Registry, Mirror: c.Mirror, Rank: rank})
		key = fmt.Appendln(key, place.Host, place.Repository, c.Insecure, c.Mirror)
	}
	r.key = sha256.Sum256(key)
	return r
}

func logExplanation(ctx context.Context, logger *slog.Logger, ref metadata.Reference, x mirror.Explanation) {
	if !logger.Enabled(ctx, slog.LevelDebug) {
		return
	}
	candidates := make([]string, len(x.Candidates))
	for i, c := range x.Candidates {
		candidates[i] = c.String()
	}
	logger.DebugContext(ctx, "candidates", "image", ref.String(), "rule", x.Source, "candidates", candidates)
	for _, o := range x.Omitted {
		logger.DebugContext(ctx, "left out", "image", ref.String(), "rule", o.Source, "location", o.Location, "reason", string(o.Reason))
	}
}

// isUnmoved reports whether the only candidate is the place that the reference names.
func (r *route) isUnmoved() bool {
	return len(r.candidates) == 1 && r.candidates[0].Host == address.CanonicalHost(r.ref.Registry) && r.candidates[0].Repository == r.ref.Repository
}

// startingWith returns all the candidates: the preferred ones, and then the rest in the rules' order.
func (r *route) startingWith(preferred ...failover.Candidate) []failover.Candidate {
	rest := slices.DeleteFunc(slices.Clone(r.candidates), func(c failover.Candidate) bool { return slices.Contains(preferred, c) })
	return append(slices.Compact(slices.Clone(preferred)), rest...)
}
