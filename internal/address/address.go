// Package address parses and compares registry hosts, and the host[:port][/path] prefixes that
// mirror rules and pull secrets are keyed by. The reference grammar cannot do it: to that,
// "registry.example:5000" is a Docker Hub repository and a tag.
package address

import (
	"errors"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"github.com/distribution/reference"
)

const (
	// DockerHub is Docker Hub's name in references.
	DockerHub = "docker.io"
	// DockerHubAPI is the host that answers for DockerHub.
	DockerHubAPI = "registry-1.docker.io"

	maxHostLength = 253 + len(":65535")
)

var (
	hostPattern = regexp.MustCompile(`^` + reference.DomainRegexp.String() + `$`)
	// loginPattern finds "user:password@" or "token@" by what follows it: a host, where a digest would be.
	loginPattern = regexp.MustCompile(`(?s)^(\w+://)?(?:.*:.*|[^/]+)@((?:[^@]*[./][^@]*|[^@]+:\d{1,5})(?:@.*)?)$`)
	// shortDigest would pass for a host and a port.
	shortDigest = regexp.MustCompile(`@sha\d+:\d*$`)
)

// SplitHost splits host[:port]. An IPv6 literal keeps its brackets.
func SplitHost(host string) (name, port string) {
	colon := strings.LastIndexByte(host, ':')
	if colon <= strings.LastIndexByte(host, ']') {
		return host, ""
	}
	return host[:colon], host[colon+1:]
}

// Literal returns the address of a host that is an IP literal.
func Literal(host string) (netip.Addr, bool) {
	name, _ := SplitHost(host)
	addr, err := netip.ParseAddr(strings.Trim(name, "[]"))
	return addr, err == nil
}

// CanonicalHost spells host[:port] so that equal hosts are equal strings.
func CanonicalHost(host string) string {
	if !strings.HasPrefix(host, "[") {
		return strings.ToLower(host)
	}
	addr, ok := Literal(host)
	if !ok {
		return strings.ToLower(host)
	}
	return "[" + addr.String() + host[strings.IndexByte(host+"]", ']'):]
}

// APIHost returns the host that answers for a registry, which is its own but for Docker Hub.
func APIHost(registry string) string {
	if registry == DockerHub {
		return DockerHubAPI
	}
	return registry
}

// CheckHost says what is wrong with a host[:port], if anything.
func CheckHost(host string) error {
	name, port := SplitHost(host)
	bracketed := strings.HasPrefix(name, "[")
	if strings.Contains(host, "/") {
		return errors.New("want only host[:port], with no scheme or path")
	}
	if !bracketed && strings.Contains(name, ":") {
		return errors.New("an IPv6 address needs brackets, as in [2001:db8::5]:5000")
	}
	if len(host) > maxHostLength || !hostPattern.MatchString(host) {
		return errors.New("the host is not a name or an address, with an optional port")
	}
	if addr, ok := Literal(host); bracketed && (!ok || !addr.Is6()) {
		return errors.New("the brackets do not hold an IPv6 address")
	}
	if number, err := strconv.ParseUint(port, 10, 16); port != "" && (err != nil || number == 0) {
		return errors.New("the port is not between 1 and 65535")
	}
	return nil
}

// CheckPrefix says what is wrong with a host[:port][/path], if anything.
func CheckPrefix(prefix string) error {
	host, path, hasPath := strings.Cut(prefix, "/")
	switch {
	case prefix == "":
		return errors.New("it is empty")
	case strings.Contains(prefix, "://"):
		return errors.New("it must not have a scheme")
	case strings.HasSuffix(prefix, "/"):
		return errors.New("it must not end in a slash")
	case strings.Contains(prefix, "@") || strings.Contains(path, ":"):
		return errors.New("it must not have a login, a tag or a digest")
	}
	if err := CheckHost(host); err != nil || !hasPath {
		return err
	}
	if _, err := reference.WithName("host.example/" + path); err != nil {
		return errors.New("the path is not a repository name (lower-case letters and digits, joined by . _ - or /)")
	}
	return nil
}

// CanonicalPrefix is CanonicalHost for host[:port][/path].
func CanonicalPrefix(prefix string) string {
	host, _, _ := strings.Cut(prefix, "/")
	return CanonicalHost(host) + prefix[len(host):]
}

// Redact hides the login in a name that was written like a URL, so that an error can show the name.
func Redact(name string) string {
	const longerThanAnyErrorShows = 4096
	if len(name) > longerThanAnyErrorShows {
		return "(" + strconv.Itoa(len(name)) + " bytes)"
	}
	suffix := shortDigest.FindString(name)
	return loginPattern.ReplaceAllString(strings.TrimSuffix(name, suffix), "${1}***@${2}") + suffix
}
