package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/sitefile"
)

// maxObjects is far more than a cluster has of the kinds that are kept.
const maxObjects = 50_000

var (
	errNoObject       = errors.New("it holds no Kubernetes object: want what oc get -o yaml prints, or an install-config.yaml")
	errTooManyObjects = fmt.Errorf("there are more than the limit of %d objects of the kinds that are read", maxObjects)
)

type objectKey struct {
	kind            *kind
	namespace, name string
}

// object is never changed once it has been added, since clusters share it.
type object struct {
	objectKey
	sitefile.Value
}

// String is safe to print.
func (o object) String() string {
	return strings.TrimSpace(o.kind.name + " " + printable.Short(strings.TrimPrefix(o.namespace+"/"+o.name, "/")))
}

// objects are those that matter, out of all that were given.
type objects struct {
	byKey    map[objectKey]object
	warnings []string
	// unnamed counts the objects that have no name, which replace no other.
	unnamed int
}

// add keeps an object if it matters.
func (all *objects) add(value sitefile.Value) {
	k := kindOf(value)
	if k == nil {
		all.warnOfRulesIn(value)
		return
	}
	o := object{objectKey{k, "", value.Name()}, value}
	if k.isNamespaced {
		o.namespace = value.Field("metadata", "namespace").Text()
	}
	if o.namespace == "" && (k == secretKind || k == configMapKind) {
		o.namespace = configNamespace // As "oc create --dry-run" prints it.
	}
	switch k {
	case secretKind:
		if o.namespace != configNamespace || o.name != pullSecretName {
			return
		}
	case configMapKind:
		if o.namespace != configNamespace && !value.Field("binaryData").IsSet() {
			return
		}
	case csvKind:
		if isCopy(o) {
			return
		}
	case installConfigKind:
		o.name = ""
	}
	value.Field("metadata").Take("managedFields")
	all.put(o)
}

// warnOfRulesIn finds a mirror set whose kind or apiVersion is mistyped, and a HostedCluster, whose rules are its own.
func (all *objects) warnOfRulesIn(skipped sitefile.Value) {
	if slices.ContainsFunc([]string{"imageDigestMirrors", "imageTagMirrors", "repositoryDigestMirrors", "imageContentSources"}, skipped.Field("spec").Has) {
		about := printable.Short(fmt.Sprintf("%s %s (%s)", skipped.Kind(), skipped.Name(), skipped.Field("apiVersion").Text()))
		all.warnings = append(all.warnings, about+": it has mirror rules, but this cluster's nodes take none from that kind and apiVersion")
	}
}

func (all *objects) put(o object) {
	if all.byKey == nil {
		all.byKey = map[objectKey]object{}
	}
	key := o.objectKey
	if o.name == "" && o.kind != installConfigKind {
		all.unnamed++
		key.name = fmt.Sprint("#", all.unnamed)
	}
	// Applying a manifest leaves the status, which is all that says what is installed.
	if old := all.byKey[key].Field("status"); (o.kind == subscriptionKind || o.kind == versionKind) && len(o.Field("status").Keys()) == 0 {
		o.Value = o.With("status", old)
	}
	all.byKey[key] = o
}

func (all *objects) merge(more objects) {
	for _, k := range kinds {
		for _, o := range more.of(k) {
			all.put(o)
		}
	}
	all.warnings = append(all.warnings, more.warnings...)
}

// of returns a kind's objects, sorted by namespace and name.
func (all objects) of(k *kind) (found []object) {
	keys := slices.DeleteFunc(slices.Collect(maps.Keys(all.byKey)), func(key objectKey) bool { return key.kind != k })
	slices.SortFunc(keys, func(a, b objectKey) int {
		return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.name, b.name))
	})
	for _, key := range keys {
		found = append(found, all.byKey[key])
	}
	return found
}

// only returns the one object of a kind that a cluster heeds, or one that is not set.
func (all objects) only(k *kind) object {
	for _, o := range all.of(k) {
		if o.name == "cluster" || o.name == "" {
			return o
		}
	}
	return object{objectKey: objectKey{kind: k}}
}

func (all *objects) addStream(stream io.Reader) error {
	hasObject := false
	isList, err := sitefile.StreamObjects(stream, func(value sitefile.Value) {
		hasObject = hasObject || value.Kind() != "" || kindOf(value) != nil
		if len(all.byKey) <= maxObjects {
			all.add(value)
		}
	})
	switch {
	case err != nil:
		return err
	case len(all.byKey) > maxObjects:
		return errTooManyObjects
	case !hasObject && !isList:
		return errNoObject
	}
	return nil
}
