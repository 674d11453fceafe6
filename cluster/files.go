package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/sitefile"
)

const (
	clusterScopedDir = "cluster-scoped-resources"
	namespacesDir    = "namespaces"
)

func (all *objects) addPath(path string) error {
	if info, err := os.Stat(path); err != nil {
		return err
	} else if !info.IsDir() {
		return all.addFile(path)
	}
	tops := mustGathersIn(path)
	for _, top := range tops {
		all.addMustGather(top)
	}
	entries, err := os.ReadDir(path)
	hasObjects := len(tops) > 0
	for _, e := range entries {
		if below := filepath.Join(path, e.Name()); len(tops) == 0 && slices.ContainsFunc(namesIn(below), sitefile.IsYAMLOrJSON) && e.Name()[0] != '.' {
			all.warnings = append(all.warnings, printable.Short(below)+" is a subdirectory, and is not read: name it too")
		}
		if e.IsDir() || strings.HasPrefix(e.Name(), ".") || !sitefile.IsYAMLOrJSON(e.Name()) {
			continue
		}
		err := all.addFile(filepath.Join(path, e.Name()))
		if err != nil && !errors.Is(err, errNoObject) {
			return err
		}
		hasObjects = hasObjects || err == nil
	}
	if err == nil && !hasObjects {
		err = fmt.Errorf("%s is no must-gather, and has no *.yaml or *.json with a Kubernetes object", printable.Short(path))
	}
	return err
}

func (all *objects) addFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := all.addStream(file); err != nil {
		return fmt.Errorf("%s: %w", printable.Short(path), err)
	}
	return nil
}

// namesIn returns nothing for a directory that is not there, as most of a must-gather's are not.
func namesIn(dir string) (names []string) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names
}

// mustGathersIn returns a directory, or else those in it, that are laid out as "oc adm inspect" does it. A must-gather
// has one for each of its images.
func mustGathersIn(dir string) (tops []string) {
	isTop := func(dir string) bool { return slices.Contains(namesIn(dir), clusterScopedDir) }
	if isTop(dir) {
		return []string{dir}
	}
	for _, name := range namesIn(dir) {
		if top := filepath.Join(dir, name); isTop(top) {
			tops = append(tops, top)
		}
	}
	return tops
}

// addMustGather opens only the files of the kinds that are read. Its Secrets are blanked, so it opens none.
func (all *objects) addMustGather(top string) {
	namespaces := filepath.Join(top, namespacesDir)
	for _, k := range kinds {
		if k.plural != "" && !k.isNamespaced {
			all.addGathered(gatheredFiles(filepath.Join(top, clusterScopedDir), k))
		}
	}
	for _, namespace := range []string{configNamespace, managedNamespace} {
		all.addGathered(gatheredFiles(filepath.Join(namespaces, namespace), configMapKind))
	}
	var unsubscribed []string
	for _, namespace := range namesIn(namespaces) {
		dir := filepath.Join(namespaces, namespace)
		subscriptions, csvs := gatheredFiles(dir, subscriptionKind), gatheredFiles(dir, csvKind)
		all.addGathered(slices.Concat(subscriptions, gatheredFiles(dir, catalogSourceKind), gatheredFiles(dir, updateServiceKind)))
		if len(subscriptions) > 0 {
			all.addGathered(csvs)
		} else {
			unsubscribed = append(unsubscribed, csvs...)
		}
	}
	// OLM copies a CSV into every namespace, and the copies can be gigabytes.
	originals := map[string]bool{}
	for _, o := range all.of(csvKind) {
		originals[o.name+".yaml"] = true
	}
	all.addGathered(slices.DeleteFunc(unsubscribed, func(path string) bool { return originals[filepath.Base(path)] }))
}

// gatheredFiles returns a kind's list, and the file of each of its objects, as far as they are there.
func gatheredFiles(dir string, k *kind) (paths []string) {
	base := filepath.Join(dir, cmp.Or(k.group, "core"), k.plural)
	if _, err := os.Stat(base + ".yaml"); !errors.Is(err, fs.ErrNotExist) {
		paths = append(paths, base+".yaml")
	}
	for _, name := range namesIn(base) {
		if sitefile.IsYAMLOrJSON(name) && !strings.HasPrefix(name, ".") {
			paths = append(paths, filepath.Join(base, name))
		}
	}
	return paths
}

// addGathered only warns of a bad file, since nobody can be asked to mend it.
func (all *objects) addGathered(paths []string) {
	for _, path := range paths {
		if err := all.addFile(path); err != nil {
			all.warnings = append(all.warnings, printable.Text(err.Error()))
		}
	}
}
