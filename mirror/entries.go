package mirror

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/internal/sitefile"
)

// ruleList describes a list of {source, mirrors} entries in an object.
type ruleList struct {
	kind  string
	field string
	mode  Mode
	// policy is the key that holds an entry's source policy, or empty if this kind has none.
	policy string
	// hasSchema says that the API server validates each source and mirror. In the other kinds, real sites' names
	// may have a trailing slash or a tag.
	hasSchema bool
}

var (
	// specLists are under an object's spec.
	specLists = []ruleList{
		{"ImageDigestMirrorSet", "imageDigestMirrors", DigestsOnly, "mirrorSourcePolicy", true},
		{"ImageTagMirrorSet", "imageTagMirrors", TagsOnly, "mirrorSourcePolicy", true},
		{"ImageContentSourcePolicy", "repositoryDigestMirrors", DigestsOnly, "", false},
		{"HostedCluster", "imageContentSources", DigestsOnly, "", false},
	}
	// installConfigLists are at the top of an install-config.yaml, which has no kind.
	installConfigLists = []ruleList{
		{"install-config", "imageDigestSources", DigestsOnly, "sourcePolicy", false},
		{"install-config", "imageContentSources", DigestsOnly, "", false},
	}
)

func (l ruleList) read(p position, field sitefile.Value) error {
	entries, ok := field.List()
	if !ok {
		return p.refuse(fmt.Errorf("%s is not a list", l.field))
	}
	for i, entry := range entries {
		if err := l.readEntry(p.in("%s[%d]", l.field, i), entry); err != nil {
			return err
		}
	}
	return nil
}

func (l ruleList) readEntry(p position, entry sitefile.Value) error {
	strays := keysBut(entry, "source", "mirrors", l.policy)
	mirrors, isList := entry.Field("mirrors").List()
	if len(strays) > 0 && isList && len(mirrors) == 0 {
		p.lose(fmt.Errorf("it has %s, and no mirrors", strings.Join(strays, ", ")))
		return nil
	}
	for _, stray := range strays {
		p.warnf("the key %s is unknown here, and has no effect", stray)
	}

	rule := Rule{Source: l.tidy(entry.Field("source").Text())}
	if err := checkSource(rule.Source); err != nil {
		return l.leaveOut(p, rule.Source, err)
	}
	var err error
	if rule.NeverContactSource, err = l.readPolicy(p, entry); err != nil {
		return err
	}
	skipped := !isList
	if !isList {
		if err := p.refuse(badValue("mirrors", entry.Field("mirrors").Text(), errors.New("it is not a list"))); err != nil {
			return err
		}
	}
	for _, m := range mirrors {
		location := l.tidy(m.Text())
		if fault := checkLocation("mirror", location); fault == nil {
			rule.Mirrors = append(rule.Mirrors, Mirror{Location: location, Mode: l.mode})
		} else if err := l.leaveOut(p, location, fault); err != nil {
			return err
		} else {
			skipped = true
		}
	}

	leadsElsewhere := slices.ContainsFunc(rule.Mirrors, func(m Mirror) bool { return !samePrefix(m.Location, rule.Source) })
	switch {
	// A ban on the source must not be lost with a mirror that was left out.
	case leadsElsewhere, skipped && rule.NeverContactSource:
		p.add(rule)
	case !skipped:
		p.warnf("it has no mirror but its source, so a cluster drops it, and its policy with it")
	}
	return nil
}

func (l ruleList) readPolicy(p position, entry sitefile.Value) (neverContact bool, err error) {
	if l.policy == "" {
		return false, nil
	}
	policy := cmp.Or(entry.Field(l.policy).Text(), "AllowContactingSource")
	if policy == "AllowContactingSource" || policy == "NeverContactSource" {
		return policy == "NeverContactSource", nil
	}
	fault := badValue(l.policy, policy, errors.New("want AllowContactingSource or NeverContactSource"))
	if p.depth > 0 && strings.HasPrefix(strings.ToLower(policy), "never") {
		p.warnf("%v; it is taken for the second", fault)
		return true, nil
	}
	return false, p.refuse(fault)
}

func (l ruleList) tidy(name string) string {
	if l.hasSchema {
		return name
	}
	return strings.TrimRight(name, "/")
}

// leaveOut reports an invalid source or mirror. A name whose only fault is a tag or a digest is harmless on a
// cluster.
func (l ruleList) leaveOut(p position, name string, fault error) error {
	if !l.hasSchema && hasTagOrDigest(name) {
		p.warnf("%v, so it is left out", fault)
		return nil
	}
	return p.refuse(fault)
}
