package fake

import (
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/metadata"
)

// name is a reference with a canonical host, and no default tag.
type name struct {
	host, path, tag string
	digest          digest.Digest
}

func (n name) repository() string { return n.host + "/" + n.path }

func parseName(ref string) name {
	parsed := must(metadata.ParseReference(ref))
	if !strings.Contains(ref[strings.LastIndexByte(ref, '/')+1:], ":") {
		parsed.Tag = ""
	}
	return name{canonicalHost(parsed.Registry), parsed.Repository, parsed.Tag, parsed.Digest}
}

func parseHost(hostName string) string {
	if err := address.CheckHost(hostName); err != nil {
		panic(fmt.Sprintf("fake: %q: %v", hostName, err))
	}
	return canonicalHost(hostName)
}

// parseScope parses host[:port][/path].
func parseScope(scope string) (hostName, canonical string) {
	if err := address.CheckPrefix(scope); err != nil {
		panic(fmt.Sprintf("fake: %q: %v", scope, err))
	}
	given, _, _ := strings.Cut(scope, "/")
	hostName = canonicalHost(given)
	return hostName, hostName + scope[len(given):]
}

func within(scope, repository string) bool {
	return strings.HasPrefix(repository+"/", scope+"/")
}

func canonicalHost(hostName string) string {
	hostName = address.CanonicalHost(hostName)
	if hostName == address.DockerHubAPI {
		return address.DockerHub
	}
	return hostName
}

func must[T any](value T, err error) T {
	if err != nil {
		panic("fake: " + err.Error())
	}
	return value
}
