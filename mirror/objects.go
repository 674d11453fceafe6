package mirror

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

// addObject reads an object, or a list of them, and warns of any rules in it that it does not read.
func (p position) addObject(object value) error {
	kind := object.field("kind").text()
	if items, isList := listItems(object, kind); isList {
		if len(items) == 0 {
			p.recognized++ // What kubectl prints for a cluster without rules.
		}
		for _, item := range items {
			if err := p.addObject(item); err != nil {
				return err
			}
		}
		if object.fields() != nil {
			object.take("items")
			p.warnOfUnread(object)
		}
		return nil
	}
	if content := object.field("Object"); kind == "" && content.isSet() {
		return p.addObject(content) // An Unstructured that was passed by value.
	}
	kind, read := readerFor(object, kind)
	p = p.inObject(kind, object)
	if read != nil {
		if err := read(p, object); err != nil {
			return err
		}
	}
	p.warnOfUnread(object)
	return nil
}

// readerFor returns an object's kind and the function that reads it, or nil. Typed clients leave out the kind, so
// an object without one is recognized by its fields. A reader removes the fields that it has read, so that
// warnOfUnread sees only the rest.
func readerFor(object value, kind string) (string, func(position, value) error) {
	spec := object.field("spec")
	is := func(name string, sign value) bool { return kind == name || kind == "" && sign.isSet() }
	for _, list := range specLists {
		if is(list.kind, spec.field(list.field)) {
			return list.kind, list.readSpec
		}
	}
	switch {
	case is("ConfigMap", object.field("data")):
		return "ConfigMap", position.readConfigMap
	case is("MachineConfig", spec.field("config").field("storage")):
		return "MachineConfig", position.readMachineConfig
	// OpenShift has another kind of this name, for images in its own registry.
	case is("Image", spec.field("registrySources")) && !strings.HasPrefix(object.field("apiVersion").text(), "image.openshift.io/"):
		return "Image", position.readImage
	case kind == "" && isInstallConfig(object):
		return "install-config", position.readInstallConfig
	}
	return cmp.Or(kind, "a document without a kind"), nil
}

func listItems(object value, kind string) (items []value, isList bool) {
	if items, ok := object.list(); ok && object.isSet() {
		return items, true
	}
	_, hasItems := object.fields()["items"]
	items, ok := object.field("items").list()
	return items, ok && hasItems && (kind == "" || strings.HasSuffix(kind, "List"))
}

func (l ruleList) readSpec(p position, object value) error {
	p.recognized++
	object.take("status")
	spec := object.field("spec")
	if spec.isSet() && spec.fields() == nil {
		object.take("spec")
		return p.refuse(errors.New("spec is not an object"))
	}
	if object.take(l.field).isSet() || object.field("metadata").take("spec").isSet() {
		p.lose(fmt.Errorf("it is indented wrongly: want spec, and %s under that", l.field))
	}
	for _, policyKey := range []string{"mirrorSourcePolicy", "sourcePolicy"} {
		if spec.take(policyKey).isSet() || object.take(policyKey).isSet() {
			p.warnf("%s is beside %s, where it has no effect: it belongs in an entry of a mirror set", policyKey, l.field)
		}
	}
	entries := spec.take(l.field)
	// A mirror set's spec holds only the list, so any other key there is a mistake.
	if l.kind != "HostedCluster" {
		for _, stray := range spec.keysBut() {
			if !entries.isSet() {
				p.lose(fmt.Errorf("spec has %s, and no %s", stray, l.field))
			} else {
				p.warnf("spec has the unknown key %s", stray)
			}
		}
		object.take("spec")
	}
	return l.read(p, entries)
}

func isInstallConfig(object value) bool {
	return object.field("baseDomain").isSet() || object.field(installConfigLists[0].field).isSet() || object.field(installConfigLists[1].field).isSet()
}

func (p position) readInstallConfig(object value) error {
	p.recognized++
	filled := 0
	for _, list := range installConfigLists {
		entries := object.take(list.field)
		if elements, _ := entries.list(); len(elements) > 0 {
			filled++
		}
		if err := list.read(p, entries); err != nil {
			return err
		}
	}
	for _, policyKey := range []string{"sourcePolicy", "mirrorSourcePolicy"} {
		if object.take(policyKey).isSet() {
			p.warnf("%s is beside the list, where it has no effect: want sourcePolicy in an entry of imageDigestSources", policyKey)
		}
	}
	if filled > 1 && p.depth == 0 {
		return p.refuse(errors.New("it has both imageDigestSources and imageContentSources"))
	}
	return nil
}

// readImage reads the cluster's image.config.openshift.io object.
func (p position) readImage(object value) error {
	sources := object.field("spec").take("registrySources")
	if sources.isSet() || strings.HasPrefix(object.field("apiVersion").text(), "config.openshift.io/") {
		p.recognized++
	}
	p = p.in("registrySources")
	if sources.isSet() && sources.fields() == nil {
		p.warnf("it is not an object, so it has no effect")
	}
	for _, list := range []struct {
		key  string
		rule Rule
	}{{"blockedRegistries", Rule{NeverContactSource: true, standing: spreading}}, {"insecureRegistries", Rule{Insecure: true, standing: spreading}}} {
		scopes, isList := sources.take(list.key).list()
		if !isList {
			p.warnf("%s is not a list, so it has no effect", list.key)
		}
		for i, scope := range scopes {
			list.rule.Source = strings.TrimRight(scope.text(), "/")
			if err := checkSource(list.rule.Source); err != nil {
				p.in("%s[%d]", list.key, i).warnf("%v, so it is left out", err)
				continue
			}
			p.add(list.rule)
		}
	}
	if allowed, _ := sources.take("allowedRegistries").list(); len(allowed) > 0 {
		p.warnf("allowedRegistries is not applied, so a node may refuse an image that is found here")
	}
	if search, _ := sources.take("containerRuntimeSearchRegistries").list(); len(search) > 0 {
		p.warnOfShortNames("containerRuntimeSearchRegistries")
	}
	for _, stray := range sources.keysBut() {
		p.warnf("the key %s is unknown", stray)
	}
	return nil
}

func (p position) warnOfShortNames(key string) {
	p.addWarning(Warning{Text: p.path + key + " is not applied: a name without a host is looked for at docker.io", ShortNames: true})
}
