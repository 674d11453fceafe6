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

// version2Keys are the top-level keys of containers-registries.conf(5).
var version2Keys = []string{
	"registry", "unqualified-search-registries", "credential-helpers", "short-name-mode", "aliases",
	"additional-layer-store-auth-helper",
}

// conf is a registries.conf.
type conf struct {
	Registries []confRegistry `toml:"registry"`
	// These two are not applied, so their types are not checked.
	Search  any `toml:"unqualified-search-registries"`
	Aliases any `toml:"aliases"`

	Version1 toml.Primitive `toml:"registries"`
}

type confVersion1 struct {
	Search, Insecure, Block struct{ Registries []string }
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

// confFile is what a file's name or path says about it.
type confFile struct {
	// certain says that it is a registries.conf, even if it has no key of one.
	certain, isDropIn bool
}

// addRegistriesConf reads a file, whose entries replace those of earlier files.
func (p position) addRegistriesConf(data []byte) error {
	rules, err := p.parseRegistriesConf(data, confFile{p.file.isRegistriesConf(), p.file.isDropIn()})
	if p.registries == nil {
		p.registries = map[string]Rule{}
	}
	replaceEntries(p.registries, rules)
	return err
}

// replaceEntries puts a later file's entries in place of those with the same canonical prefix.
func replaceEntries(byPrefix, later map[string]Rule) {
	for prefix, rule := range later {
		byPrefix[prefix] = withBanOf(rule, byPrefix[prefix])
	}
}

// withBanOf carries NeverContactSource over from a replaced entry whose prefix is spelt differently. A node treats
// the two spellings as different hosts, so it would still block the replaced one.
func withBanOf(kept, dropped Rule) Rule {
	if dropped.NeverContactSource && dropped.Source != kept.Source {
		kept.NeverContactSource, kept.mergeMode = true, additive
	}
	return kept
}

// addConfigMapsConf reads a registries.conf from a ConfigMap. Objects have no order, so its entries are merged with
// the others and do not replace them.
func (p position) addConfigMapsConf(data []byte) error {
	rules, err := p.parseRegistriesConf(data, confFile{certain: true})
	for _, rule := range sortedRules(rules) {
		p.add(rule)
	}
	if _, unreadable := errors.AsType[unreadableError](err); unreadable && !mentionsRules.Match(data) && !isTOML(data) {
		p.warnf("its registries.conf is not read, since it seems to be another program's: %v", err)
		return nil
	} else if unreadable {
		return p.refuse(err)
	}
	return err
}

// parseRegistriesConf returns a file's rules by canonical prefix.
func (p position) parseRegistriesConf(data []byte, about confFile) (map[string]Rule, error) {
	var c conf
	keys, err := decodeTOML(data, &c)
	if err != nil {
		return nil, unreadableError{err}
	}
	hasVersion1Key := keys.IsDefined("registries")
	var v1 confVersion1
	v1Err := keys.PrimitiveDecode(c.Version1, &v1)
	if v1Err != nil && hasVersion1Key {
		return nil, unreadableError{notRegistriesConf(v1Err)}
	}
	isVersion2 := slices.ContainsFunc(version2Keys, func(key string) bool { return keys.IsDefined(key) })
	if !isVersion2 && !about.certain && !hasVersion1Key && len(c.Registries) == 0 {
		return nil, nil // It is some other program's file.
	}
	p.recognized++
	p.warnOfUnknownKeys(keys)
	if search, _ := c.Search.([]any); len(search)+len(v1.Search.Registries) > 0 {
		p.warnOfShortNames("the list of search registries")
	}
	if aliases, _ := c.Aliases.(map[string]any); len(aliases) > 0 {
		p.warnOfShortNames("[aliases]")
	}

	if v1Err != nil {
		p.warnf("a node refuses the whole file: %v", notRegistriesConf(v1Err))
	}
	isVersion1 := v1.Search.Registries != nil || v1.Insecure.Registries != nil || v1.Block.Registries != nil
	if isVersion1 && !hasVersion1Key {
		// The key is not in lower case. For compatibility such a file must load, so its faults are warnings, as
		// they are inside a MachineConfig.
		p.depth++
	}
	if isVersion1 && (isVersion2 || about.isDropIn) {
		fault := errors.New("[registries.*] tables are version 1, which cannot be in a drop-in or beside version 2: rewrite them as [[registry]] entries")
		if p.depth == 0 {
			return nil, p.refuse(fault)
		}
		p.warnf("%v", fault)
	}
	return p.rulesByPrefix(append(c.Registries, fromVersion1(v1.Block.Registries, v1.Insecure.Registries)...))
}

func (p position) warnOfUnknownKeys(keys toml.MetaData) {
	warned := map[string]bool{}
	for _, key := range keys.Undecoded() {
		name := key.String()
		isUnused := key[0] != "registry" && slices.Contains(version2Keys, key[0])
		if !isUnused && !warned[name] && !warned[key[:len(key)-1].String()] {
			p.warnf("the key %s is unknown, and has no effect", printable.Quote(name))
		}
		warned[name] = true
	}
}

func fromVersion1(blocked, insecure []string) []confRegistry {
	byLocation := map[string]confRegistry{}
	for i, name := range slices.Concat(blocked, insecure) {
		r := byLocation[strings.TrimRight(name, "/")]
		r.Location, r.Blocked, r.Insecure = strings.TrimRight(name, "/"), r.Blocked || i < len(blocked), r.Insecure || i >= len(blocked)
		byLocation[r.Location] = r
	}
	return slices.SortedFunc(maps.Values(byLocation), func(a, b confRegistry) int { return cmp.Compare(a.Location, b.Location) })
}

func (p position) rulesByPrefix(registries []confRegistry) (map[string]Rule, error) {
	byPrefix, byLocation := map[string]Rule{}, map[string]confRegistry{}
	for i, r := range registries {
		at := p.in("[[registry]] number %d", i+1)
		r.Location = strings.TrimRight(r.Location, "/")
		r.Prefix = strings.TrimRight(cmp.Or(r.Prefix, r.Location), "/")
		location := cmp.Or(r.Location, r.Prefix)
		if other, ok := byLocation[location]; ok && (other.Insecure != r.Insecure || other.Blocked != r.Blocked) {
			fault := fmt.Errorf("location %s is listed twice, with different insecure or blocked settings", printable.Quote(address.Redact(location)))
			if p.depth == 0 {
				return nil, p.refuse(fault)
			}
			at.warnf("%v", fault)
		}
		byLocation[location] = r

		rule, err := r.rule(at)
		prefix := address.CanonicalPrefix(rule.Source)
		switch _, isRepeat := byPrefix[prefix]; {
		case err != nil:
			return nil, err
		case rule.Source == "":
		case isRepeat:
			at.warnf("an earlier entry has the prefix %q, so this one is left out", rule.Source)
			byPrefix[prefix] = withBanOf(byPrefix[prefix], rule)
		default:
			byPrefix[prefix] = rule
		}
	}
	return byPrefix, nil
}
