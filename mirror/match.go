package mirror

import (
	"cmp"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/metadata"
)

// match is a table's entry whose key matches a name. rest is the part of the name after the key.
type match[V any] struct {
	value V
	key   string
	rest  string
}

// matches returns the values whose keys match ref, the best first. It looks up each prefix of the
// name, so its time does not depend on the size of the table.
func matches[V any](table map[string]V, ref metadata.Reference) []match[V] {
	if len(table) == 0 {
		return nil
	}
	var found []match[V]
	host := address.CanonicalHost(ref.Registry)
	name := host + "/" + ref.Repository
	// No wildcard has a port, so none matches a host with one.
	for _, domain, ok := strings.Cut(host, "."); ok; _, domain, ok = strings.Cut(domain, ".") {
		if value, ok := table["*."+domain]; ok {
			found = append(found, match[V]{value, "*." + domain, name[len(host):]})
		}
	}
	for end := len(name); end > 0; end = strings.LastIndexByte(name[:end], '/') {
		if value, ok := table[name[:end]]; ok {
			found = append(found, match[V]{value, name[:end], name[end:]})
		}
	}
	// A node counts a wildcard's "*." in its length, and lets it win a tie.
	slices.SortStableFunc(found, func(a, b match[V]) int { return cmp.Compare(len(b.key), len(a.key)) })
	return found
}

// moved returns ref with the matched part of its name replaced by l. It is false if the result is
// not a full name, which a runtime would refuse or take for a Docker Hub one.
func moved(ref metadata.Reference, m match[*entry], l location) (metadata.Reference, bool) {
	if l.key == m.key {
		return ref, true
	}
	// Parsing the new name would be slow. Both of its parts are valid, so only these checks can fail.
	const maxRepositoryLength = 255
	ref.Registry, ref.Repository, _ = strings.Cut(l.prefix+m.rest, "/")
	readsAsHost := strings.ContainsAny(ref.Registry, ".:") || ref.Registry == "localhost" || ref.Registry != strings.ToLower(ref.Registry)
	readsAsOther := ref.Registry == "index.docker.io" || ref.Registry == address.DockerHub && !strings.Contains(ref.Repository, "/")
	return ref, readsAsHost && !readsAsOther && ref.Repository != "" && len(ref.Repository) <= maxRepositoryLength
}
