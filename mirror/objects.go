package mirror

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/releasemeta/releasemeta/internal/sitefile"
)

// addDocuments reads a stream of YAML or JSON documents, whose aliases may add maxAliased bytes.
func (p position) addDocuments(data []byte, maxAliased int) error {
	stream, err := sitefile.Parse(data, maxAliased, mentionsRules)
	if err != nil {
		return unreadableError{err}
	}
	documents, _ := stream.List()
	for _, document := range documents {
		if err := p.addObjects(document); err != nil {
			return err
		}
	}
	return nil
}

// addObjects reads the objects in a document, and warns of any rules in it that it does not read.
func (p position) addObjects(document sitefile.Value) error {
	for object := range document.Walk() {
		if items, isList := object.Items(); isList {
			if len(items) == 0 {
				p.recognized++ // What kubectl prints for a cluster without rules.
			}
			if object.IsObject() {
				object.Take("items")
				p.warnOfUnread(object)
			}
			continue
		}
		kind, read := readerFor(object)
		inside := p.inObject(kind, object)
		if read != nil {
			if err := read(inside, object); err != nil {
				return err
			}
		}
		inside.warnOfUnread(object)
	}
	return nil
}

// readerFor returns an object's kind and the function that reads it, or nil. Typed clients leave out the kind, so
// an object without one is recognized by its fields. A reader removes the fields that it has read, so that
// warnOfUnread sees only the rest.
func readerFor(object sitefile.Value) (string, func(position, sitefile.Value) error) {
	kind, spec := object.Kind(), object.Field("spec")
	is := func(name string, sign sitefile.Value) bool { return kind == name || kind == "" && sign.IsSet() }
	for _, list := range specLists {
		if is(list.kind, spec.Field(list.field)) {
			return list.kind, list.readSpec
		}
	}
	switch {
	case is("ConfigMap", object.Field("data")):
		return "ConfigMap", position.readConfigMap
	case is("MachineConfig", spec.Field("config", "storage")):
		return "MachineConfig", position.readMachineConfig
	// OpenShift has another kind of this name, for images in its own registry.
	case is("Image", spec.Field("registrySources")) && !strings.HasPrefix(object.Field("apiVersion").Text(), "image.openshift.io/"):
		return "Image", position.readImage
	case kind == "" && isInstallConfig(object):
		return "install-config", position.readInstallConfig
	}
	return cmp.Or(kind, "a document without a kind"), nil
}

func (l ruleList) readSpec(p position, object sitefile.Value) error {
	p.recognized++
	object.Take("status")
	spec := object.Field("spec")
	if spec.IsSet() && !spec.IsObject() {
		object.Take("spec")
		return p.refuse(errors.New("spec is not an object"))
	}
	if object.Take(l.field).IsSet() || object.Field("metadata").Take("spec").IsSet() {
		p.lose(fmt.Errorf("it is indented wrongly: want spec, and %s under that", l.field))
	}
	for _, policyKey := range []string{"mirrorSourcePolicy", "sourcePolicy"} {
		if spec.Take(policyKey).IsSet() || object.Take(policyKey).IsSet() {
			p.warnf("%s is beside %s, where it has no effect: it belongs in an entry of a mirror set", policyKey, l.field)
		}
	}
	entries := spec.Take(l.field)
	// A mirror set's spec holds only the list, so any other key there is a mistake.
	if l.kind != "HostedCluster" {
		for _, stray := range keysBut(spec) {
			if !entries.IsSet() {
				p.lose(fmt.Errorf("spec has %s, and no %s", stray, l.field))
			} else {
				p.warnf("spec has the unknown key %s", stray)
			}
		}
		object.Take("spec")
	}
	return l.read(p, entries)
}

func isInstallConfig(object sitefile.Value) bool {
	return object.Field("baseDomain").IsSet() || object.Field(installConfigLists[0].field).IsSet() || object.Field(installConfigLists[1].field).IsSet()
}

func (p position) readInstallConfig(object sitefile.Value) error {
	p.recognized++
	filled := 0
	for _, list := range installConfigLists {
		entries := object.Take(list.field)
		if elements, _ := entries.List(); len(elements) > 0 {
			filled++
		}
		if err := list.read(p, entries); err != nil {
			return err
		}
	}
	for _, policyKey := range []string{"sourcePolicy", "mirrorSourcePolicy"} {
		if object.Take(policyKey).IsSet() {
			p.warnf("%s is beside the list, where it has no effect: want sourcePolicy in an entry of imageDigestSources", policyKey)
		}
	}
	if filled > 1 && p.depth == 0 {
		return p.refuse(errors.New("it has both imageDigestSources and imageContentSources"))
	}
	return nil
}

// readImage reads the cluster's image.config.openshift.io object.
func (p position) readImage(object sitefile.Value) error {
	sources := object.Field("spec").Take("registrySources")
	if sources.IsSet() || strings.HasPrefix(object.Field("apiVersion").Text(), "config.openshift.io/") {
		p.recognized++
	}
	p = p.in("registrySources")
	if sources.IsSet() && !sources.IsObject() {
		p.warnf("it is not an object, so it has no effect")
	}
	isFilled := func(key string) bool {
		scopes, _ := sources.Field(key).List()
		return len(scopes) > 0
	}
	if isFilled("allowedRegistries") && isFilled("blockedRegistries") {
		p.warnf("it has both allowedRegistries and blockedRegistries, which a cluster refuses to apply")
	}
	for _, list := range []struct {
		key  string
		rule Rule
	}{
		{"blockedRegistries", Rule{NeverContactSource: true, mergeMode: recursive}},
		{"insecureRegistries", Rule{Insecure: true, mergeMode: recursive}},
		{"allowedRegistries", Rule{mergeMode: allowed}},
	} {
		scopes, isList := sources.Take(list.key).List()
		if !isList {
			p.warnf("%s is not a list, so it has no effect", list.key)
		}
		for i, scope := range scopes {
			list.rule.Source = strings.TrimRight(scope.Text(), "/")
			if err := checkSource(list.rule.Source); err != nil {
				p.in("%s[%d]", list.key, i).warnf("%v, so it is left out", err)
				continue
			}
			p.add(list.rule)
		}
	}
	if search, _ := sources.Take("containerRuntimeSearchRegistries").List(); len(search) > 0 {
		p.warnOfShortNames("containerRuntimeSearchRegistries")
	}
	for _, stray := range keysBut(sources) {
		p.warnf("the key %s is unknown", stray)
	}
	return nil
}

func (p position) warnOfShortNames(key string) {
	p.addWarning(Warning{Text: p.path + key + " is not applied: a name without a host is looked for at docker.io", ShortNames: true})
}
