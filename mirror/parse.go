package mirror

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/releasemeta/releasemeta/internal/userfile"
)

const maxFileSize = 16 << 20

var errUnknownFormat = errors.New("found no ImageDigestMirrorSet, ImageTagMirrorSet, ImageContentSourcePolicy, " +
	"HostedCluster, install-config or registries.conf")

// unreadableError is for data that does not get as far as showing which format it is.
type unreadableError struct{ error }

// Parse reads rules in any of these formats, which it tells apart by content:
//
//   - ImageDigestMirrorSet, ImageTagMirrorSet, ImageContentSourcePolicy and HostedCluster objects,
//     in YAML or JSON: several documents, in lists, and among unrelated objects
//   - install-config.yaml, whole or the fragment that "oc adm release mirror" prints
//   - registries.conf version 2, alone or as the "registries.conf" key of a ConfigMap
//
// Data in none of them, or over 16 MiB, is an error.
func Parse(data []byte) ([]Rule, error) {
	var c collector
	if err := c.addFile(data); err != nil {
		return nil, invalid(err)
	}
	return c.rules(), nil
}

// FromObjects returns the rules in the Kubernetes objects that an operator has listed: typed or
// unstructured, single objects or lists, with or without their kind. It takes whatever marshals
// to the JSON that [Parse] reads, and skips objects that hold no rules.
func FromObjects[T any](objects ...T) ([]Rule, error) {
	// Marshalling the slice makes its elements addressable, which Unstructured's method needs.
	data, err := json.Marshal(objects)
	if err != nil {
		return nil, invalid(err)
	}
	var c collector
	if err := c.addDocuments(data); err != nil {
		return nil, invalid(err)
	}
	return c.rules(), nil
}

// collector gathers the rules of several files.
type collector struct {
	cluster []Rule
	// registries is by canonical prefix, because a later registries.conf replaces an earlier one's entry.
	registries map[string]Rule
	// recognized counts what was in a known format, whether or not it held rules.
	recognized int
}

func (c *collector) addFile(data []byte) error {
	if len(data) > maxFileSize {
		return unreadableError{fmt.Errorf("larger than the limit of %d MiB", maxFileSize>>20)}
	}
	data = userfile.TrimBOM(data)
	add, before := c.addDocuments, c.recognized
	if isTOML(data) {
		add = c.addRegistriesConf
	}
	if err := add(data); err != nil {
		return err
	}
	if c.recognized == before {
		return errUnknownFormat
	}
	return nil
}

func (c *collector) rules() []Rule { return append(c.cluster, sortedRules(c.registries)...) }

func sortedRules(byPrefix map[string]Rule) []Rule {
	var rules []Rule
	for _, prefix := range slices.Sorted(maps.Keys(byPrefix)) {
		rules = append(rules, byPrefix[prefix])
	}
	return rules
}
