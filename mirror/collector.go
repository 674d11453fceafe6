package mirror

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/sitefile"
)

const (
	maxFileSize = 16 << 20
	// maxWarnings is for each file.
	maxWarnings = 100
)

var errUnknownFormat = errors.New("found no ImageDigestMirrorSet, ImageTagMirrorSet, ImageContentSourcePolicy, " +
	"HostedCluster, install-config or registries.conf")

// unreadableError is for data so malformed that its format cannot be identified.
type unreadableError struct{ error }

// collector gathers the rules of one call, which may be from several files.
type collector struct {
	reader *Reader
	// objects are the rules of Kubernetes objects, and wrapped those of files inside ConfigMaps.
	objects []Rule
	wrapped []wrappedRule
	// registries is by canonical prefix, because a later registries.conf replaces an earlier one's entry.
	registries map[string]Rule
	// recognized counts the files and objects that were in a known format, whether or not they held rules.
	recognized int
	// firstLoss is the first mistake that caused a whole list or entry to be dropped.
	firstLoss error
}

type wrappedRule struct {
	Rule
	from position
}

// position is the part of a file that is being read. It decides how a fault there is worded, and whether it is an
// error or a warning.
type position struct {
	*collector
	file *file
	// path names the objects and keys on the way, for messages.
	path string
	// depth counts the ConfigMaps and MachineConfigs around it. A cluster accepts those whatever they
	// hold, so a fault in one is only a warning.
	depth int
}

type file struct {
	path     string
	warnings int
	// unwrapped counts the bytes of the embedded files that were read. searched counts the bytes that were
	// decompressed only to see whether they hold rules.
	unwrapped, searched int
}

func (c *collector) inFile(path string) position {
	return position{collector: c, file: &file{path: path}}
}

func (p position) in(format string, args ...any) position {
	p.path += fmt.Sprintf(format, args...) + ": "
	return p
}

// inObject is [position.in] for a Kubernetes object.
func (p position) inObject(kind string, object sitefile.Value) position {
	if name := object.Name(); name != "" {
		return p.in("%s %s", printable.Short(kind), printable.Quote(name))
	}
	return p.in("%s", printable.Short(kind))
}

func (p position) warnf(format string, args ...any) {
	p.addWarning(Warning{Text: p.path + fmt.Sprintf(format, args...)})
}

func (p position) addWarning(w Warning) {
	w.File = p.file.path
	p.file.warnings++
	if p.file.warnings == maxWarnings+1 {
		w = Warning{File: w.File, Text: fmt.Sprintf("it has more than %d warnings, and the rest are not shown", maxWarnings)}
	}
	if p.file.warnings <= maxWarnings+1 {
		p.reader.Warnings = append(p.reader.Warnings, w)
	}
}

// refuse reports a fault that a cluster would reject. It returns an error, except inside a ConfigMap or
// MachineConfig, where it warns and returns nil.
func (p position) refuse(err error) error {
	if p.depth > 0 {
		p.warnf("%v, so it is left out", err)
		return nil
	}
	return fmt.Errorf("%s%w", p.path, err)
}

// lose reports a mistake that a cluster accepts, but that causes rules to be dropped. It is a warning, unless the
// call ends up with no rules at all.
func (p position) lose(err error) {
	p.warnf("%v, so it has no effect", err)
	if p.depth == 0 {
		p.firstLoss = cmp.Or(p.firstLoss, p.withFile(fmt.Errorf("%s%w", p.path, err)))
	}
}

func (p position) withFile(err error) error {
	if err == nil || p.file.path == "" {
		return err
	}
	return fmt.Errorf("%s: %w", printable.Text(p.file.path), err)
}

func (p position) addFile(data []byte) error {
	if len(data) > maxFileSize {
		return unreadableError{fmt.Errorf("larger than the limit of %d MiB", maxFileSize>>20)}
	}
	data = sitefile.Text(data)
	before := p.recognized
	var err error
	switch {
	case isOnlyComments(data) && (bytes.Contains(data, []byte("#")) || p.file.isDropIn()):
		p.recognized++ // Distributions ship a registries.conf like that, and an empty drop-in masks another.
	case isOnlyComments(data) && p.file.isRegistriesConf():
		p.recognized++
		p.warnf("it is empty")
	case isTOML(data) || p.file.isRegistriesConf() && parsesAsTOML(data):
		err = p.addRegistriesConf(data)
	default:
		err = p.addDocuments(data, maxFileSize)
	}
	if err == nil && p.recognized == before {
		return errUnknownFormat
	}
	return err
}

func (f *file) isDropIn() bool {
	return filepath.Ext(f.path) == ".conf" && filepath.Base(filepath.Dir(f.path)) == dropInDirectory
}

// isRegistriesConf reports whether the file's name says so, whatever it holds.
func (f *file) isRegistriesConf() bool {
	return filepath.Base(f.path) == "registries.conf" || f.isDropIn()
}

func (p position) add(rule Rule) {
	if p.depth > 0 && rule.mergeMode == mustAgree {
		p.wrapped = append(p.wrapped, wrappedRule{rule, p})
	} else {
		p.objects = append(p.objects, rule)
	}
}

// result returns the rules collected during one call, or its error.
func (c *collector) result(err error) ([]Rule, error) {
	if err != nil {
		return nil, invalid(err)
	}
	rules := c.withWrapped(append(c.objects, sortedRules(c.registries)...))
	if len(rules) == 0 && c.firstLoss != nil {
		return nil, invalid(c.firstLoss)
	}
	return rules, nil
}

// withWrapped adds the rules from inside ConfigMaps. Those may be meant for different node pools, so
// one that conflicts with another rule must not make [New] fail.
func (c *collector) withWrapped(rules []Rule) []Rule {
	if len(c.wrapped) == 0 {
		return rules
	}
	bySource := map[string]*agreement{}
	agree := func(rule Rule) error {
		key := address.CanonicalPrefix(rule.Source)
		if bySource[key] == nil {
			bySource[key] = &agreement{}
		}
		return bySource[key].add(rule)
	}
	for _, rule := range rules {
		_ = agree(rule) // New reports a conflict among these.
	}
	for _, w := range c.wrapped {
		if err := agree(w.Rule); err != nil {
			w.from.warnf("source %q %v; both rules' mirrors are used, and a ban on the source holds", w.Source, err)
			w.mergeMode = additive
		}
		rules = append(rules, w.Rule)
	}
	return rules
}

func sortedRules(byPrefix map[string]Rule) []Rule {
	var rules []Rule
	for _, prefix := range slices.Sorted(maps.Keys(byPrefix)) {
		rules = append(rules, byPrefix[prefix])
	}
	return rules
}
