package mirror

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/internal/address"
)

// Set is merged rules. It is immutable, and nil means no rules.
type Set struct {
	// rules and forced are keyed by canonical source, and locations by canonical location.
	rules, forced map[string]*entry
	locations     map[string]location
	withTags      bool
	// given are the rules that it was made from.
	given []Rule
}

// entry is all the rules for one source, as a node's registries.conf would have them.
type entry struct {
	source                                 string
	blocked, invalidLocation, afterMirrors bool
	// Each list is in the order to try, and includes the source's own location.
	digests, tags []location
}

type location struct {
	prefix   string // As written.
	key      string // Canonical.
	isMirror bool
	insecure bool
}

// New merges rules. Their order plays no part: the mirror lists for one source are merged so that
// each list's order holds where it can, as the machine-config-operator merges them. It is an error
// for one source to have two policies or two locations, or to be forbidden and its own mirror. A rule
// that was read from an Image or a MachineConfig conflicts with none: its ban on a source holds.
func New(given ...Rule) (*Set, error) {
	for _, rule := range given {
		if err := rule.check(); err != nil {
			return nil, invalid(err)
		}
	}
	rules, err := spread(slices.DeleteFunc(cloneRules(given), func(r Rule) bool { return r.mergeMode == allowed }))
	if err != nil {
		return nil, invalid(err)
	}
	plain, forced := map[string][]Rule{}, map[string][]Rule{}
	for _, rule := range rules {
		group, key := plain, address.CanonicalPrefix(rule.Source)
		if rule.Forced {
			group = forced
		}
		group[key] = append(group[key], rule)
	}

	set := &Set{
		given:     cloneRules(given),
		rules:     make(map[string]*entry, len(plain)),
		forced:    make(map[string]*entry, len(forced)),
		locations: make(map[string]location, len(rules)),
	}
	// Ranging over the slice, and not the maps, reports the same conflict on every run.
	for _, rule := range rules {
		groups, entries, key := plain, set.rules, address.CanonicalPrefix(rule.Source)
		if rule.Forced {
			groups, entries = forced, set.forced
		}
		if entries[key] != nil {
			continue
		}
		merged, err := mergeRules(groups[key])
		if err != nil {
			return nil, invalid(fmt.Errorf("source %q %w", rule.Source, err))
		}
		entries[key] = merged
		set.noteLocations(key, merged)
	}
	return set, nil
}

func (s *Set) noteLocations(source string, e *entry) {
	for _, l := range slices.Concat(e.digests, e.tags) {
		known := s.locations[l.key]
		known.isMirror = known.isMirror || l.key != source
		known.insecure = known.insecure || l.insecure
		s.locations[l.key] = known
	}
}

// WithTags returns the same rules with digest-only mirrors serving tags too, after the tag
// mirrors. Mirroring tools copy release tags, but a node would never ask for them there.
func (s *Set) WithTags() *Set {
	if s == nil {
		return nil
	}
	widened := *s
	widened.withTags = true
	return &widened
}

// Rules returns rules from which [New] makes a set that behaves as s does. Append a tenant's own to
// them to get a set for that tenant. They are the caller's to change.
func (s *Set) Rules() []Rule {
	switch {
	case s == nil:
		return nil
	case !s.withTags:
		return cloneRules(s.given)
	}
	// No flag in a rule can say "after the tag mirrors", so each source's order for tags is written out.
	rules, _ := spread(cloneRules(s.given)) // It did not fail in New.
	for i := range rules {
		rules[i].Mirrors = slices.DeleteFunc(rules[i].Mirrors, func(m Mirror) bool { return m.Mode == TagsOnly })
		for j := range rules[i].Mirrors {
			rules[i].Mirrors[j].Mode = DigestsOnly
		}
	}
	for _, key := range slices.Sorted(maps.Keys(s.rules)) {
		forTags := Rule{Source: s.rules[key].source, mergeMode: additive}
		for _, l := range s.tagLocations(s.rules[key]) {
			if l.key != key || !strings.HasPrefix(key, "*.") { // A wildcard cannot be a mirror, and comes last anyway.
				forTags.Mirrors = append(forTags.Mirrors, Mirror{Location: l.prefix, Mode: TagsOnly, Insecure: l.insecure})
			}
		}
		rules = append(rules, forTags)
	}
	return rules
}

func cloneRules(rules []Rule) []Rule {
	rules = slices.Clone(rules)
	for i := range rules {
		rules[i].Mirrors = slices.Clone(rules[i].Mirrors)
	}
	return rules
}

// RegistrySources returns the allowed and the blocked registries of the cluster's Image object. Nodes refuse an image
// by its name with those, wherever it comes from. The checks in package release do too, and look-ups do not.
func (s *Set) RegistrySources() (allowedRegistries, blockedRegistries []string) {
	if s == nil {
		return nil, nil
	}
	for _, rule := range s.given {
		if rule.mergeMode == allowed {
			allowedRegistries = append(allowedRegistries, rule.Source)
		} else if rule.mergeMode == recursive && rule.NeverContactSource {
			blockedRegistries = append(blockedRegistries, rule.Source)
		}
	}
	return allowedRegistries, blockedRegistries
}

// Empty reports whether the set has no rules.
func (s *Set) Empty() bool { return s == nil || len(s.locations) == 0 }

// tagLocations returns where a tag is looked for.
func (s *Set) tagLocations(e *entry) []location {
	if !s.withTags {
		return e.tags
	}
	last := e.tags[len(e.tags)-1]
	if last.isMirror {
		return slices.Concat(e.tags, without(e.digests, e.tags))
	}
	// The source gives up its place at the end, but stays insecure for tags if it was.
	first := e.tags[:len(e.tags)-1]
	rest := without(e.digests, first)
	source := slices.IndexFunc(rest, func(l location) bool { return l.key == last.key })
	rest[source].insecure = rest[source].insecure || last.insecure
	return slices.Concat(first, rest)
}

// without returns the locations in list that are not among excluded.
func without(list, excluded []location) (rest []location) {
	isExcluded := map[string]bool{}
	for _, l := range excluded {
		isExcluded[l.key] = true
	}
	for _, l := range list {
		if !isExcluded[l.key] {
			rest = append(rest, l)
		}
	}
	return rest
}

// firstSpelling picks one of two spellings of a name, so that the result does not depend on the rules' order.
func firstSpelling(known, other string) string { return min(cmp.Or(known, other), other) }
