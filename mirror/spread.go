package mirror

import (
	"fmt"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/internal/address"
)

// maxInherited bounds the mirrors that blocked and insecure registries inherit. Each copies those of an enclosing
// source, so the total can grow with the square of the input.
const maxInherited = 20_000

// spread returns the rules, and what the machine-config-operator makes of the cluster's blocked and
// insecure registries among them:
//
//   - each flag holds for every source within its scope, and insecure for every mirror there too
//   - a scope without mirrors of its own takes those of the broadest source around it
func spread(rules []Rule) ([]Rule, error) {
	scopes, withMirrors := map[string]Rule{}, map[string][]Rule{}
	for _, rule := range rules {
		key := address.CanonicalPrefix(rule.Source)
		if rule.mergeMode == recursive {
			scopes[key] = Rule{NeverContactSource: scopes[key].NeverContactSource || rule.NeverContactSource, Insecure: scopes[key].Insecure || rule.Insecure}
		}
		if len(rule.Mirrors) > 0 {
			withMirrors[key] = append(withMirrors[key], rule)
		}
	}
	if len(scopes) == 0 {
		return rules, nil
	}
	flagsAt := func(name string) (flags Rule) {
		for _, scope := range enclosing(name) {
			flags.NeverContactSource, flags.Insecure = flags.NeverContactSource || scopes[scope].NeverContactSource, flags.Insecure || scopes[scope].Insecure
		}
		return flags
	}

	var added []Rule
	inheritedMirrors := 0
	for _, rule := range rules {
		if flags := flagsAt(rule.Source); !rule.Forced && (flags.NeverContactSource || flags.Insecure) {
			flags.Source, flags.mergeMode = rule.Source, additive
			added = append(added, flags)
		}
		if rule.mergeMode != recursive {
			continue
		}
		for _, copied := range inherited(rule.Source, withMirrors) {
			added, inheritedMirrors = append(added, copied), inheritedMirrors+max(len(copied.Mirrors), 1)
		}
		if inheritedMirrors > maxInherited {
			return nil, fmt.Errorf("blocked and insecure registries inherit more than the limit of %d mirrors", maxInherited)
		}
	}
	rules = append(rules, added...)
	for i := range rules {
		rule := &rules[i]
		rule.Insecure = rule.Insecure || rule.Location != "" && flagsAt(rule.Location).Insecure
		for j, m := range rule.Mirrors {
			rule.Mirrors[j].Insecure = m.Insecure || flagsAt(m.Location).Insecure
		}
	}
	return rules, nil
}

// inherited returns the mirrors that a scope takes from the broadest source around it, with the rest
// of the scope's path added to each.
func inherited(scope string, withMirrors map[string][]Rule) (rules []Rule) {
	around := enclosing(scope)
	broadest := slices.IndexFunc(around, func(source string) bool { return withMirrors[source] != nil })
	if broadest < 0 || withMirrors[address.CanonicalPrefix(scope)] != nil {
		return nil
	}
	host, _, _ := strings.Cut(scope, "/")
	rest := scope[len(host):]
	if _, path, hasPath := strings.Cut(around[broadest], "/"); hasPath {
		rest = rest[len("/"+path):]
	}
	for _, source := range withMirrors[around[broadest]] {
		rule := Rule{Source: scope, mergeMode: additive}
		for _, m := range source.Mirrors {
			// If the source lists itself as a mirror, adding the path turns that mirror into the scope.
			m.Location += rest
			if checkLocation("mirror", m.Location) == nil {
				rule.Mirrors = append(rule.Mirrors, m)
			}
		}
		rules = append(rules, rule)
	}
	return rules
}

// enclosing returns every source, in canonical form, that covers a source or a mirror, the broadest
// first. The last is the name itself.
func enclosing(name string) (sources []string) {
	name = address.CanonicalPrefix(name)
	host, _, _ := strings.Cut(name, "/")
	withoutPort, _ := address.SplitHost(host) // Unlike a pull, the machine-config-operator lets a wildcard cover any port.
	for _, domain, ok := strings.Cut(withoutPort, "."); ok; _, domain, ok = strings.Cut(domain, ".") {
		sources = append(sources, "*."+domain)
	}
	slices.Reverse(sources)
	for end := len(host); end <= len(name); end++ {
		if end == len(name) || name[end] == '/' {
			sources = append(sources, name[:end])
		}
	}
	return sources
}
