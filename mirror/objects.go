package mirror

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/internal/printable"
)

// ruleList describes a list of {source, mirrors} entries in an object.
type ruleList struct {
	kind   string
	field  string
	mode   Mode
	policy string // The entries' field for it, if they have one.
}

var (
	// specLists are under an object's spec.
	specLists = []ruleList{
		{"ImageDigestMirrorSet", "imageDigestMirrors", DigestsOnly, "mirrorSourcePolicy"},
		{"ImageTagMirrorSet", "imageTagMirrors", TagsOnly, "mirrorSourcePolicy"},
		{"ImageContentSourcePolicy", "repositoryDigestMirrors", DigestsOnly, ""},
		{"HostedCluster", "imageContentSources", DigestsOnly, ""},
	}
	// installConfigLists are at the top of an install-config.yaml, which has no kind.
	installConfigLists = []ruleList{
		{"install-config", "imageDigestSources", DigestsOnly, "sourcePolicy"},
		{"install-config", "imageContentSources", DigestsOnly, ""},
	}
)

// addObject reads an object, or a list of them. Typed clients leave out the kind, so an object
// without one is known by its fields.
func (c *collector) addObject(object value) error {
	kind := object.field("kind").text()
	if items, isList := listItems(object, kind); isList {
		if len(items) == 0 {
			c.recognized++ // What kubectl prints for a cluster without rules.
		}
		for _, item := range items {
			if err := c.addObject(item); err != nil {
				return err
			}
		}
		return nil
	}
	if content := object.field("Object"); kind == "" && content.isSet() {
		return c.addObject(content) // An Unstructured that was passed by value.
	}
	if conf := object.field("data").field("registries.conf"); conf.isSet() && (kind == "" || kind == "ConfigMap") {
		return inObject("ConfigMap", object, c.addConfigMap([]byte(conf.text())))
	}
	for _, list := range specLists {
		if spec := object.field("spec"); kind == list.kind || kind == "" && spec.field(list.field).isSet() {
			return inObject(list.kind, object, c.addSpec(object, list))
		}
	}
	if kind == "" {
		return inObject("install-config", object, c.addInstallConfig(object))
	}
	return nil
}

func listItems(object value, kind string) (items []value, isList bool) {
	if items, ok := object.list(); ok && object.isSet() {
		return items, true
	}
	_, hasItems := object.fields()["items"]
	items, ok := object.field("items").list()
	return items, ok && hasItems && (kind == "" || strings.HasSuffix(kind, "List"))
}

func inObject(kind string, object value, err error) error {
	if err == nil {
		return nil
	}
	if name := object.field("metadata").field("name").text(); name != "" {
		kind += " " + printable.Quote(name)
	}
	return fmt.Errorf("%s: %w", kind, err)
}

func (c *collector) addSpec(object value, list ruleList) error {
	spec, meta := object.field("spec"), object.field("metadata")
	if object.field(list.field).isSet() || meta.field("spec").isSet() || spec.field(list.policy).isSet() {
		return fmt.Errorf("it is indented wrongly: want spec, %s under that, and each policy in its entry", list.field)
	}
	if spec.isSet() && spec.fields() == nil {
		return errors.New("spec is not an object")
	}
	// The list is all that a mirror set's spec holds, so anything in its place is a slip.
	if list.kind != "HostedCluster" && !spec.field(list.field).isSet() {
		if stray, ok := strayField(spec, list.field); ok {
			return fmt.Errorf("spec has %s, and no %s", stray, list.field)
		}
	}
	return c.addEntries(spec.field(list.field), list)
}

func (c *collector) addInstallConfig(object value) error {
	if object.field("baseDomain").isSet() {
		c.recognized++
	}
	filled := 0
	for _, list := range installConfigLists {
		entries := object.field(list.field)
		if !entries.isSet() {
			continue
		}
		if elements, _ := entries.list(); len(elements) > 0 {
			filled++
		}
		if err := c.addEntries(entries, list); err != nil {
			return err
		}
	}
	if filled > 1 {
		return errors.New("it has both imageDigestSources and imageContentSources")
	}
	return nil
}

func (c *collector) addEntries(field value, list ruleList) error {
	c.recognized++
	entries, ok := field.list()
	if !ok {
		return fmt.Errorf("%s is not a list", list.field)
	}
	for i, entry := range entries {
		rule, err := ruleFromEntry(entry, list)
		if err != nil {
			return fmt.Errorf("%s[%d]: %w", list.field, i, err)
		}
		// A cluster drops an entry that leads nowhere else, and its policy with it.
		if slices.ContainsFunc(rule.Mirrors, func(m Mirror) bool { return !samePrefix(m.Location, rule.Source) }) {
			c.cluster = append(c.cluster, rule)
		}
	}
	return nil
}

func ruleFromEntry(entry value, list ruleList) (Rule, error) {
	mirrors, ok := entry.field("mirrors").list()
	if !ok {
		return Rule{}, badValue("mirrors", entry.field("mirrors").text(), errors.New("it is not a list"))
	}
	if len(mirrors) == 0 {
		if stray, ok := strayField(entry, "source", "mirrors", list.policy); ok {
			return Rule{}, fmt.Errorf("it has %s, and no mirrors", stray)
		}
	}
	rule := Rule{Source: entry.field("source").text()}
	for _, location := range mirrors {
		rule.Mirrors = append(rule.Mirrors, Mirror{Location: location.text(), Mode: list.mode})
	}
	switch policy := cmp.Or(entry.field(list.policy).text(), "AllowContactingSource"); policy {
	case "AllowContactingSource":
	case "NeverContactSource":
		rule.NeverContactSource = true
	default:
		return Rule{}, badValue(list.policy, policy, errors.New("want AllowContactingSource or NeverContactSource"))
	}
	return rule, rule.check()
}

// strayField returns the first of an object's fields that is not a known one, quoted.
func strayField(object value, known ...string) (string, bool) {
	for _, name := range slices.Sorted(maps.Keys(object.fields())) {
		if !slices.Contains(known, name) {
			return printable.Quote(name), true
		}
	}
	return "", false
}
