package mirror

import (
	"fmt"
	"slices"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/resolve"
	"github.com/releasemeta/releasemeta/metadata"
)

// Candidate is one place to look for an image.
type Candidate struct {
	// Ref is the image's name there. It has a tag or a digest, never both.
	Ref metadata.Reference
	// Source is the source of the rule that matched, or empty if none did.
	Source string
	// Mirror is false for the source, and for a [Rule.Location] that replaces it, unless that rule is forced.
	// Insecure allows unverified TLS, and then plain HTTP.
	Mirror, Insecure bool
}

// String returns the candidate's reference.
func (c Candidate) String() string { return c.Ref.String() }

// Explanation says how a [Set] chose the candidates for a reference.
type Explanation struct {
	// Source is the source of the rule that matched, or empty if none did.
	Source string
	// Candidates is what [Set.Candidates] returns.
	Candidates []Candidate
	// Omitted are the places that matching rules name, but that are not asked.
	Omitted []Omission
	// DigestOnlyRule is Source if ref is a tag, and a digest would have reached more mirrors.
	DigestOnlyRule string
}

// Omission is a place that is not asked.
type Omission struct {
	// Source is that of the rule that names the place, and Location is the place as written there.
	Source, Location string
	// Reason says why it is not asked.
	Reason OmissionReason
}

// OmissionReason says why a place is not asked.
type OmissionReason string

// The reasons for an [Omission]. Later releases may add more.
const (
	// OmittedDigestsOnly is a digest-only mirror, for a tag.
	OmittedDigestsOnly OmissionReason = "DigestsOnly"
	// OmittedTagsOnly is a tag-only mirror, for a digest.
	OmittedTagsOnly OmissionReason = "TagsOnly"
	// OmittedForbidden is a place that a NeverContactSource rule covers.
	OmittedForbidden OmissionReason = "Forbidden"
	// OmittedOutranked is a mirror whose rule is overridden by a more specific rule or a forced one.
	OmittedOutranked OmissionReason = "Outranked"
	// OmittedInvalidName is a place where the image would have no valid, full name.
	OmittedInvalidName OmissionReason = "InvalidName"
)

// Candidates returns the places to look for ref, in order. Only the rule with the longest matching
// source counts. The source comes last, or where it is listed among its own mirrors, and never
// under NeverContactSource, so the result may be empty. With no matching rule it is ref alone.
func (s *Set) Candidates(ref metadata.Reference) []Candidate { return s.Explain(ref).Candidates }

// Explain returns ref's candidates, with the rule that matched and what was left out.
func (s *Set) Explain(ref metadata.Reference) Explanation {
	ref = resolve.AsPulled(ref)
	var forced, plain []match[*entry]
	if s != nil {
		forced, plain = matches(s.forced, ref), matches(s.rules, ref)
	}
	switch {
	case len(forced)+len(plain) == 0:
		return Explanation{Candidates: []Candidate{{Ref: ref}}}
	case len(forced) == 0 || len(plain) == 0 || !forced[0].value.afterMirrors:
		return s.explain(ref, append(forced, plain...))
	}
	x, override := s.explain(ref, plain), s.explain(ref, forced)
	mirrors := slices.DeleteFunc(x.Candidates, func(c Candidate) bool { return !c.Mirror })
	x.Candidates, x.Omitted = distinctPlaces(append(mirrors, override.Candidates...)), append(x.Omitted, override.Omitted...)
	return x
}

// explain applies the first of the matching rules, and lists the other rules' mirrors as outranked.
func (s *Set) explain(ref metadata.Reference, found []match[*entry]) Explanation {
	best := found[0]
	x := Explanation{Source: best.value.source}
	serving, others, otherMode := best.value.digests, best.value.tags, OmittedTagsOnly
	if ref.Digest == "" {
		serving, others, otherMode = s.tagLocations(best.value), best.value.digests, OmittedDigestsOnly
	}
	for _, l := range serving {
		s.consider(&x, ref, best, l)
	}
	for _, l := range without(others, serving) {
		x.omit(best.value, l, otherMode)
		if otherMode == OmittedDigestsOnly {
			x.DigestOnlyRule = x.Source
		}
	}
	for _, hidden := range found[1:] {
		for _, l := range slices.Concat(hidden.value.digests, hidden.value.tags) {
			if l.key != hidden.key {
				x.omit(hidden.value, l, OmittedOutranked)
			}
		}
	}
	x.Candidates, x.Omitted = distinctPlaces(x.Candidates), distinct(x.Omitted)
	return x
}

func (s *Set) consider(x *Explanation, ref metadata.Reference, m match[*entry], l location) {
	there, valid := moved(ref, m, l)
	switch {
	case !valid, m.value.invalidLocation && l.key == m.key:
		x.omit(m.value, l, OmittedInvalidName)
	case s.forbids(there):
		x.omit(m.value, l, OmittedForbidden)
	default:
		// HyperShift's overrides have no insecure flag, so a forced location takes it from the other rules.
		insecure := l.insecure || s.forced[m.key] == m.value && s.Direct(there).Insecure
		x.Candidates = append(x.Candidates, Candidate{Ref: there, Source: x.Source, Mirror: l.isMirror, Insecure: insecure})
	}
}

// distinctPlaces lists each place once. Under a wildcard, a mirror may turn out to be the source.
func distinctPlaces(candidates []Candidate) []Candidate {
	type place struct{ host, repository string }
	positions, kept := map[place]int{}, candidates[:0]
	for _, c := range candidates {
		p := place{address.CanonicalHost(c.Ref.Registry), c.Ref.Repository}
		if i, known := positions[p]; known {
			kept[i].Insecure = kept[i].Insecure || c.Insecure
			continue
		}
		positions[p], kept = len(kept), append(kept, c)
	}
	return kept
}

func distinct(omissions []Omission) []Omission {
	seen := map[Omission]bool{}
	return slices.DeleteFunc(omissions, func(o Omission) bool {
		repeated := seen[o]
		seen[o] = true
		return repeated
	})
}

func (s *Set) forbids(ref metadata.Reference) bool {
	found := matches(s.rules, ref)
	return len(found) > 0 && found[0].value.blocked
}

func (x *Explanation) omit(e *entry, l location, reason OmissionReason) {
	x.Omitted = append(x.Omitted, Omission{e.source, l.prefix, reason})
}

// Direct returns ref itself as a candidate, without rewriting it. The rules only set its flags: Mirror says whether
// ref is under one of their mirrors, and Insecure whether that place is declared insecure.
func (s *Set) Direct(ref metadata.Reference) Candidate {
	direct := Candidate{Ref: resolve.AsPulled(ref)}
	if s == nil {
		return direct
	}
	for i, m := range matches(s.locations, ref) {
		direct.Mirror = direct.Mirror || m.value.isMirror
		direct.Insecure = direct.Insecure || i == 0 && m.value.insecure
	}
	return direct
}

// Rewrite applies the forced rules, and no others, to a name: for the pod specs of a cluster whose
// nodes know no mirrors. It returns imageRef as given if none matches.
func (s *Set) Rewrite(imageRef string) (string, error) {
	ref, err := metadata.ParseReference(imageRef)
	if err != nil {
		return "", err
	}
	if s == nil {
		return imageRef, nil
	}
	found := matches(s.forced, ref)
	if len(found) == 0 {
		return imageRef, nil
	}
	destination := found[0].value.digests[0]
	there, valid := moved(ref, found[0], destination)
	if !valid {
		return "", invalid(fmt.Errorf("%s would have no valid, full name under %s", imageRef, destination.prefix))
	}
	return there.String(), nil
}
