package registryclient

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"weak"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/hostpolicy"
	"github.com/releasemeta/releasemeta/internal/wire"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
)

// route is a reference, parsed and put through the rules. It is immutable.
type route struct {
	imageRef string
	ref      metadata.Reference
	host     string
	// rule and digestOnlyRule are the explanation's.
	rule, digestOnlyRule string

	// places are where to look, and registries their hosts as the rules spell them.
	places     []hostpolicy.Place
	registries []string
	// placesKey is equal for equal places, whichever set of rules they came from. Answers are kept
	// under it, so they survive a change of rules exactly when it does not concern them.
	placesKey string
}

type routeKey struct {
	rules    weak.Pointer[mirror.Set]
	imageRef string
	direct   bool
}

func (s *shared) route(ctx context.Context, rules *rules, imageRef string, direct bool) (*route, error) {
	key := routeKey{rules.id, imageRef, direct}
	if r, ok := s.cache.routes.Get(key); ok {
		return r, nil
	}
	key.imageRef = strings.Clone(imageRef) // It may be part of something large.
	ref, err := metadata.ParseReference(key.imageRef)
	if err != nil {
		return nil, err
	}
	explanation := mirror.Explanation{Candidates: []mirror.Candidate{rules.set.Direct(ref)}}
	if !direct {
		explanation = rules.set.Explain(ref)
	}
	s.logExplanation(ctx, ref, explanation)
	r := newRoute(key.imageRef, ref, explanation)

	const routeBytes, placeBytes = 256, 96
	s.cache.routes.Put(key, r, routeBytes+2*len(imageRef)+len(r.places)*(placeBytes+len(imageRef))+len(r.placesKey))
	return r, nil
}

func newRoute(imageRef string, ref metadata.Reference, x mirror.Explanation) *route {
	r := &route{imageRef: imageRef, ref: ref, host: address.CanonicalHost(ref.Registry), rule: x.Source, digestOnlyRule: x.DigestOnlyRule}
	var key []string
	for _, c := range x.Candidates {
		endpoint := wire.Endpoint{Host: address.CanonicalHost(c.Ref.Registry), Insecure: c.Insecure}
		r.places = append(r.places, hostpolicy.Place{Place: wire.Place{Endpoint: endpoint, Repository: c.Ref.Repository}, Mirror: c.Mirror})
		r.registries = append(r.registries, c.Ref.Registry)
		key = append(key, endpoint.Host+"/"+c.Ref.Repository)
		if c.Insecure {
			key = append(key, "(insecure)")
		}
		if !c.Mirror {
			key = append(key, "(source)")
		}
	}
	r.placesKey = strings.Join(key, " ")
	return r
}

func (s *shared) logExplanation(ctx context.Context, ref metadata.Reference, x mirror.Explanation) {
	if !s.logger.Enabled(ctx, slog.LevelDebug) {
		return
	}
	candidates := make([]string, len(x.Candidates))
	for i, c := range x.Candidates {
		candidates[i] = c.String()
	}
	s.logger.DebugContext(ctx, "candidates", "image", ref.String(), "rule", x.Source, "candidates", candidates)
	for _, o := range x.Omitted {
		s.logger.DebugContext(ctx, "left out", "image", ref.String(), "rule", o.Source, "location", o.Location, "reason", string(o.Reason))
	}
}

// at returns a target's name at one of the places.
func (r *route) at(place int, tag string, d digest.Digest) metadata.Reference {
	return metadata.Reference{Registry: r.registries[place], Repository: r.places[place].Repository, Tag: tag, Digest: d}
}

// pinned returns the name that was asked for, with a digest in place of its tag.
func (r *route) pinned(d digest.Digest) metadata.Reference {
	return metadata.Reference{Registry: r.ref.Registry, Repository: r.ref.Repository, Digest: d}
}

// provenAt returns the route for the rest of an image, part of which a place has supplied.
func (r *route) provenAt(place int) *route {
	if r.places[place].Mirror {
		return r // A mirror's failures always count.
	}
	proven := *r
	proven.places = slices.Clone(r.places)
	proven.places[place].Proven = true
	return &proven
}

// staysPut reports whether the only place to look is the one that was named.
func (r *route) staysPut() bool {
	return len(r.places) == 1 && r.places[0].Host == r.host && r.places[0].Repository == r.ref.Repository
}

// order returns the positions of all places, with the preferred ones first. -1 is no preference.
func (r *route) order(preferred ...int) []int {
	order := make([]int, 0, len(r.places))
	for _, place := range preferred {
		if place >= 0 && !slices.Contains(order, place) {
			order = append(order, place)
		}
	}
	for place := range r.places {
		if !slices.Contains(preferred, place) {
			order = append(order, place)
		}
	}
	return order
}
