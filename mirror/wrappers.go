package mirror

import (
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/sitefile"
)

const (
	// maxWrapperDepth is enough for a MachineConfig in a NodePool's ConfigMap, in another ConfigMap.
	maxWrapperDepth = 3
	// nodesConf is where a node has its registries.conf.
	nodesConf = "/etc/containers/registries.conf"
)

// unwrap returns the position inside a ConfigMap or MachineConfig, for an embedded file of size bytes. The size
// limit is on all embedded files together, since YAML aliases and compression let a small file hold many large
// ones.
func (p position) unwrap(size int) (inside position, ok bool) {
	p.depth++
	p.file.unwrapped += size
	switch {
	case p.depth > maxWrapperDepth:
		p.warnf("it is wrapped more than %d deep, and is not read", maxWrapperDepth)
	case p.file.unwrapped > maxFileSize:
		p.warnf("the files in this one come to more than the limit of %d MiB, so it is not read", maxFileSize>>20)
	default:
		return p, true
	}
	return p, false
}

// readConfigMap reads each value that is a file of rules, such as a NodePool's "config".
func (p position) readConfigMap(object sitefile.Value) error {
	data := object.Field("data")
	for _, key := range data.Keys() {
		text := data.Field(key).AsString()
		var err error
		switch {
		case key == "registries.conf" && data.Field(key).IsSet():
			// The installers and HyperShift read this key, and refuse a fault in it.
			err = p.addConfigMapsConf([]byte(data.Take(key).Text()))
		case mentionsRules.MatchString(text) || strings.Contains(text, "/registries.conf"):
			p.in("%s", printable.Quote(key)).readWrappedFile(sitefile.Text([]byte(data.Take(key).Text())))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p position) readWrappedFile(data []byte) {
	const maxAliasGrowth = 4
	p, ok := p.unwrap(len(data))
	if !ok {
		return
	}
	warnings, recognized := p.file.warnings, p.recognized
	var err error
	if isTOML(data) {
		err = p.addConfigMapsConf(data)
	} else {
		err = p.addDocuments(data, maxAliasGrowth*len(data))
	}
	switch {
	case !mentionsRules.Match(data):
	case err != nil:
		p.warnf("it seems to hold rules, but is %v", err)
	case p.recognized == recognized && p.file.warnings == warnings:
		p.warnf(notReadHere)
	}
}

// readMachineConfig reads the registries.conf, and the drop-ins, that a MachineConfig writes.
func (p position) readMachineConfig(object sitefile.Value) error {
	files, _ := object.Field("spec", "config", "storage", "files").List()
	byPath := map[string]sitefile.Value{}
	for _, f := range files {
		name := path.Clean(f.Field("path").Text())
		if name == nodesConf || path.Dir(name) == nodesConf+".d" && path.Ext(name) == ".conf" {
			byPath[name] = f.Take("contents")
		}
	}
	byPrefix := map[string]Rule{}
	// In this order the main file comes first, and each later file's entries replace earlier ones.
	for _, name := range slices.Sorted(maps.Keys(byPath)) {
		p.recognized++
		replaceEntries(byPrefix, p.in("%s", printable.Quote(name)).readIgnitionFile(byPath[name], path.Base(path.Dir(name)) == dropInDirectory))
	}
	for _, rule := range sortedRules(byPrefix) {
		rule.mergeMode = additive
		p.add(rule)
	}
	return nil
}

func (p position) readIgnitionFile(contents sitefile.Value, isDropIn bool) map[string]Rule {
	data, err := ignitionContents(contents, maxFileSize-p.file.unwrapped)
	p, ok := p.unwrap(len(data))
	if !ok {
		return nil
	}
	var rules map[string]Rule
	if err == nil {
		rules, err = p.parseRegistriesConf(sitefile.Text(data), confFile{certain: true, isDropIn: isDropIn})
	}
	if err != nil {
		p.warnf("it is not read: %v", err)
	}
	return rules
}

// ignitionContents returns up to limit+1 bytes of a file in an Ignition config, or in Butane's form of one.
func ignitionContents(contents sitefile.Value, limit int) ([]byte, error) {
	if contents.Field("local").IsSet() {
		return nil, errors.New("its content is in another file: name that one")
	}
	if !contents.Field("source").IsSet() {
		return []byte(contents.Field("inline").Text()), nil
	}
	data, err := decodeDataURL(contents.Field("source").Text())
	if err != nil || contents.Field("compression").Text() != "gzip" {
		return data, err
	}
	return gunzip(data, limit)
}
