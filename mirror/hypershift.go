package mirror

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
)

// noOverrides is how HyperShift writes an empty set.
const noOverrides = "="

// FromMap returns the rules of HyperShift's overrides map, from each source to its mirrors in
// order. They serve tags and digests. A source without mirrors is dropped, and so are a trailing slash and
// the entry {"": {""}}, which is how HyperShift reads an empty set.
func FromMap(overrides map[string][]string) []Rule {
	var rules []Rule
	for _, source := range slices.Sorted(maps.Keys(overrides)) {
		rule := Rule{Source: strings.TrimRight(source, "/")}
		for _, location := range overrides[source] {
			if source != "" || location != "" {
				rule.Mirrors = append(rule.Mirrors, Mirror{Location: strings.TrimRight(location, "/")})
			}
		}
		if len(rule.Mirrors) > 0 {
			rules = append(rules, rule)
		}
	}
	return rules
}

// FromMap is [FromMap], but leaves out with a warning each source or mirror that [New] would refuse.
func (r *Reader) FromMap(overrides map[string][]string) []Rule {
	p := (&collector{reader: r}).inFile("")
	isBad := func(fault error) bool {
		if fault != nil {
			p.warnf("%v, so it is left out", fault)
		}
		return fault != nil
	}
	var rules []Rule
	for _, rule := range FromMap(overrides) {
		rule.Mirrors = slices.DeleteFunc(rule.Mirrors, func(m Mirror) bool { return isBad(checkLocation("mirror", m.Location)) })
		if !isBad(checkSource(rule.Source)) && len(rule.Mirrors) > 0 {
			rules = append(rules, rule)
		}
	}
	return rules
}

// ParseImageOverrides reads HyperShift's OPENSHIFT_IMG_OVERRIDES: "source=mirror,source=mirror",
// where repeating a source adds a mirror. A pair with an empty side, a tag or a digest is skipped.
func ParseImageOverrides(s string) ([]Rule, error) { return new(Reader).ParseImageOverrides(s) }

// ParseImageOverrides is [ParseImageOverrides] with warnings.
func (r *Reader) ParseImageOverrides(s string) ([]Rule, error) {
	p, overrides := (&collector{reader: r}).inFile(""), map[string][]string{}
	for pair := range strings.SplitSeq(s, ",") {
		switch source, location := splitPair(pair); {
		case source == "" && location == "":
		case source == "" || location == "" || hasTagOrDigest(source) || hasTagOrDigest(location):
			p.warnf("%v, so it is left out", badValue("override", pair, errors.New("want source=mirror, with no tag or digest")))
		default:
			overrides[source] = append(overrides[source], location)
		}
	}
	return checked(FromMap(overrides))
}

// ImageOverrides writes the set as OPENSHIFT_IMG_OVERRIDES, with each source's mirrors in the
// order in which a digest tries them. The format has no room for policies, tag-only mirrors,
// insecure flags or forced rules, so those are left out.
func (s *Set) ImageOverrides() string {
	if s == nil {
		return noOverrides
	}
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(s.rules)) {
		e := s.rules[key]
		for i, l := range e.digests {
			if implied := l.key == key && i == len(e.digests)-1; !implied {
				pairs = append(pairs, e.source+"="+l.prefix)
			}
		}
	}
	return cmp.Or(strings.Join(pairs, ","), noOverrides)
}

// ParseRegistryOverrides reads HyperShift's --registry-overrides, "source=destination,…", as
// forced rules: rewrites with no fallback. [Set.Rewrite] applies them to a name alone. It leaves
// nothing out, so it has no warnings.
func ParseRegistryOverrides(s string) ([]Rule, error) {
	var rules []Rule
	for pair := range strings.SplitSeq(s, ",") {
		switch source, location := splitPair(pair); {
		case source == "" && location == "":
		case source == "" || location == "":
			return nil, invalid(badValue("override", pair, errors.New("want source=destination")))
		default:
			rules = append(rules, Rule{Source: source, Location: location, Forced: true})
		}
	}
	return checked(rules)
}

// WithMirrorsFirst returns the same rules in HyperShift's order: a name's mirrors are asked first, and then
// the place that a forced rule leads to, which stands in for the source. [Set.Rewrite] is unchanged.
func (s *Set) WithMirrorsFirst() *Set {
	if s == nil {
		return nil
	}
	rules := cloneRules(s.given)
	for i := range rules {
		rules[i].afterMirrors = rules[i].Forced
	}
	reordered, _ := New(rules...) // New accepted these rules when it made s.
	reordered.withTags = s.withTags
	return reordered
}

func splitPair(pair string) (source, location string) {
	source, location, _ = strings.Cut(pair, "=")
	return strings.TrimRight(strings.TrimSpace(source), "/"), strings.TrimRight(strings.TrimSpace(location), "/")
}

// checked returns rules, or the error that [New] gives for them.
func checked(rules []Rule) ([]Rule, error) {
	if _, err := New(rules...); err != nil {
		return nil, err
	}
	return rules, nil
}
