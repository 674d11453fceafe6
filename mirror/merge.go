package mirror

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/internal/address"
)

// agreement holds the policy and the location that one source's rules have stated so far.
type agreement struct {
	hasPolicy, blocked bool
	location           string
}

// add returns an error if a rule contradicts itself or the earlier ones. The error's text is worded to follow the
// source's name.
func (a *agreement) add(rule Rule) error {
	switch {
	case rule.mergeMode != mustAgree:
		return nil
	case a.hasPolicy && rule.NeverContactSource != a.blocked:
		return errors.New("has two policies: NeverContactSource and AllowContactingSource")
	case rule.NeverContactSource && slices.ContainsFunc(rule.Mirrors, func(m Mirror) bool { return samePrefix(m.Location, rule.Source) }):
		return errors.New("is NeverContactSource, and one of its own mirrors")
	case a.location != "" && rule.Location != "" && !samePrefix(a.location, rule.Location):
		return fmt.Errorf("has two locations: %q and %q", a.location, rule.Location)
	}
	a.hasPolicy, a.blocked = true, rule.NeverContactSource
	if rule.Location != "" {
		a.location = firstSpelling(a.location, rule.Location)
	}
	return nil
}

// mergeRules merges the rules for one source. An error's text is worded to follow the source's name.
func mergeRules(rules []Rule) (*entry, error) {
	var agreed agreement
	merged, last := &entry{}, location{isMirror: rules[0].Forced}
	for _, rule := range rules {
		if err := agreed.add(rule); err != nil {
			return nil, err
		}
		if rule.Location != "" {
			last.prefix = firstSpelling(last.prefix, rule.Location)
		}
		merged.source, merged.blocked = firstSpelling(merged.source, rule.Source), merged.blocked || rule.NeverContactSource
		merged.invalidLocation = merged.invalidLocation || rule.invalidLocation
		merged.afterMirrors = merged.afterMirrors || rule.afterMirrors
		last.insecure = last.insecure || rule.Insecure
	}
	last.prefix = cmp.Or(agreed.location, last.prefix, merged.source)
	last.key = address.CanonicalPrefix(last.prefix)
	merged.digests = mergeLists(rules, last, TagsOnly)
	merged.tags = mergeLists(rules, last, DigestsOnly)
	return merged, nil
}

// mergeLists orders the mirrors that are not of the excluded mode, and the source among them.
func mergeLists(rules []Rule, source location, excluded Mode) []location {
	locations := map[string]location{source.key: source}
	order := graph{source.key: nil}
	for _, rule := range rules {
		var chain []string
		for _, m := range rule.Mirrors {
			if m.Mode == excluded {
				continue
			}
			key := address.CanonicalPrefix(m.Location)
			l := locations[key]
			l.key, l.prefix, l.isMirror = key, firstSpelling(l.prefix, m.Location), key != source.key
			l.insecure = l.insecure || m.Insecure
			locations[key] = l
			chain = append(chain, key)
		}
		order.addChain(append(chain, source.key))
	}
	list := make([]location, 0, len(locations))
	keys := order.sorted()
	if strings.HasPrefix(source.key, "*.") { // A wildcard cannot be a mirror, so it stays last even if there is a cycle.
		keys = append(slices.DeleteFunc(keys, func(key string) bool { return key == source.key }), source.key)
	}
	for _, key := range keys {
		list = append(list, locations[key])
	}
	return list
}
