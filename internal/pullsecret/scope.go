package pullsecret

import (
	"cmp"
	"path"
	"strings"

	"github.com/releasemeta/releasemeta/internal/address"
)

// scope is the repositories that a pull secret's key covers.
type scope struct {
	key        string
	host, path string
	isGlob     bool
}

func parseScope(key string) scope {
	_, rest, hasScheme := strings.Cut(key, "://")
	if !hasScheme {
		rest = key
	}
	host, repository, _ := strings.Cut(rest, "/")
	if hasScheme {
		repository += "/" // Old clients wrote the API's URL, with or without its last slash.
	}
	if strings.HasPrefix(repository, "v1/") || strings.HasPrefix(repository, "v2/") {
		repository = repository[len("v1/"):]
	}
	host = address.CanonicalHost(host)
	_, isLiteral := address.Literal(host)
	return scope{key: key, host: unalias(host), path: strings.Trim(repository, "/"), isGlob: !isLiteral && strings.ContainsAny(host, "*?[")}
}

func unalias(host string) string {
	if host == "index.docker.io" || host == address.DockerHubAPI {
		return address.DockerHub
	}
	return host
}

// compare puts the more specific scope first: a host before a glob, and then the longer path.
func (s scope) compare(other scope) int {
	rank := func(s scope) int {
		if s.isGlob {
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(rank(s), rank(other)), cmp.Compare(len(other.path), len(s.path)), cmp.Compare(s.key, other.key))
}

func (s scope) covers(host, repository string) bool {
	rest, hasPrefix := strings.CutPrefix(repository, s.path)
	if s.path != "" && (!hasPrefix || rest != "" && rest[0] != '/') {
		return false
	}
	if !s.isGlob {
		return s.host == unalias(host)
	}
	// As for kubelet, a glob covers one label, which path.Match sees to once dots are slashes.
	pattern, patternPort := address.SplitHost(s.host)
	name, port := address.SplitHost(host)
	matched, _ := path.Match(strings.ReplaceAll(pattern, ".", "/"), strings.ReplaceAll(name, ".", "/"))
	return matched && port == patternPort
}
