package mirror

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/printable"
)

// registriesConfKeys are the top-level keys of containers-registries.conf(5).
var registriesConfKeys = []string{
	"registry", "unqualified-search-registries", "credential-helpers", "short-name-mode", "aliases",
	"additional-layer-store-auth-helper",
}

type confRegistry struct {
	Prefix             string       `toml:"prefix"`
	Location           string       `toml:"location"`
	Blocked            bool         `toml:"blocked"`
	Insecure           bool         `toml:"insecure"`
	MirrorByDigestOnly bool         `toml:"mirror-by-digest-only"`
	PullFromMirror     string       `toml:"pull-from-mirror"`
	Mirrors            []confMirror `toml:"mirror"`
}

type confMirror struct {
	Location       string `toml:"location"`
	Insecure       bool   `toml:"insecure"`
	PullFromMirror string `toml:"pull-from-mirror"`
}

// addRegistriesConf reads a file, whose entries replace those of earlier files.
func (c *collector) addRegistriesConf(data []byte) error {
	rules, err := c.parseRegistriesConf(data)
	if c.registries == nil {
		c.registries = map[string]Rule{}
	}
	maps.Copy(c.registries, rules)
	return err
}

// addConfigMap reads a ConfigMap's file. Objects have no order, so its entries replace none.
func (c *collector) addConfigMap(data []byte) error {
	rules, err := c.parseRegistriesConf(data)
	c.cluster = append(c.cluster, sortedRules(rules)...)
	return err
}

func (c *collector) parseRegistriesConf(data []byte) (map[string]Rule, error) {
	var conf struct {
		Registries []confRegistry `toml:"registry"`
	}
	if err := checkTOMLDepth(data); err != nil {
		return nil, unreadableError{err}
	}
	keys, err := toml.Decode(string(data), &conf)
	if err != nil {
		return nil, unreadableError{fmt.Errorf("not a registries.conf: %s", printable.Short(err.Error()))}
	}
	if keys.IsDefined("registries") {
		return nil, errors.New("[registries.*] tables are registries.conf version 1: rewrite them as [[registry]] entries")
	}
	if slices.ContainsFunc(registriesConfKeys, func(key string) bool { return keys.IsDefined(key) }) {
		c.recognized++
	}
	return rulesByPrefix(conf.Registries)
}

func rulesByPrefix(registries []confRegistry) (map[string]Rule, error) {
	byPrefix, byLocation := map[string]Rule{}, map[string]Rule{}
	for i, registry := range registries {
		rule, err := registry.rule()
		if err != nil {
			return nil, fmt.Errorf("[[registry]] number %d: %w", i+1, err)
		}
		location := address.CanonicalPrefix(cmp.Or(rule.Location, rule.Source))
		if other, ok := byLocation[location]; ok && (other.Insecure != rule.Insecure || other.NeverContactSource != rule.NeverContactSource) {
			return nil, fmt.Errorf("location %q is listed twice, with different insecure or blocked settings", location)
		}
		byLocation[location] = rule
		// Within one file, the first entry for a prefix wins.
		if prefix := address.CanonicalPrefix(rule.Source); byPrefix[prefix].Source == "" {
			byPrefix[prefix] = rule
		}
	}
	// A prefix with a tag or a digest is legal, but a pull looks up the bare name and never finds it.
	maps.DeleteFunc(byPrefix, func(prefix string, _ Rule) bool { return withoutTagOrDigest(prefix) != prefix })
	return byPrefix, nil
}

func (r confRegistry) rule() (Rule, error) {
	location := strings.TrimRight(r.Location, "/")
	rule := Rule{Source: cmp.Or(strings.TrimRight(r.Prefix, "/"), location), NeverContactSource: r.Blocked, Insecure: r.Insecure}
	switch {
	case location == "" && !strings.HasPrefix(rule.Source, "*."):
		return Rule{}, badValue("prefix", r.Prefix, errors.New("it needs a location, unless it is *.domain"))
	case r.PullFromMirror != "":
		return Rule{}, errors.New("pull-from-mirror belongs in a [[registry.mirror]]")
	case location != rule.Source:
		rule.Location = location
	}
	for _, m := range r.Mirrors {
		mode, err := m.mode(r.MirrorByDigestOnly)
		if err != nil {
			return Rule{}, err
		}
		// A node does not object to a blocked prefix among its own mirrors; it never gets to ask it.
		if location := strings.TrimRight(m.Location, "/"); !r.Blocked || !samePrefix(location, rule.Source) {
			rule.Mirrors = append(rule.Mirrors, Mirror{Location: location, Mode: mode, Insecure: m.Insecure})
		}
	}
	if bare := withoutTagOrDigest(rule.Source); bare != rule.Source {
		return rule, checkSource(bare)
	}
	return rule, rule.check()
}

func (m confMirror) mode(digestOnly bool) (Mode, error) {
	switch {
	case digestOnly && m.PullFromMirror != "":
		return 0, badValue("pull-from-mirror", m.PullFromMirror, errors.New("it cannot be combined with mirror-by-digest-only"))
	case digestOnly, m.PullFromMirror == "digest-only":
		return DigestsOnly, nil
	case m.PullFromMirror == "tag-only":
		return TagsOnly, nil
	case m.PullFromMirror == "", m.PullFromMirror == "all":
		return TagsAndDigests, nil
	}
	return 0, badValue("pull-from-mirror", m.PullFromMirror, errors.New("want all, digest-only or tag-only"))
}

func withoutTagOrDigest(prefix string) string {
	host, path, _ := strings.Cut(prefix, "/")
	if end := strings.IndexAny(path, ":@"); end >= 0 && !strings.Contains(prefix, "://") {
		return host + "/" + path[:end]
	}
	return prefix
}
