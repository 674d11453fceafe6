// Package mirror answers "where would a node look for this image?". It reads mirror rules in the
// formats that sites keep them in, and merges and matches them as an OpenShift node does. It
// never uses the network.
//
// [Load], [Parse], [FromObjects] and the functions for HyperShift's settings return rules. [New]
// merges any number of them into a [Set], which a client follows. A [Reader] also warns of what it
// leaves out.
package mirror

import (
	"errors"
	"fmt"
	"strings"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/printable"
)

// ErrInvalidRules is wrapped by every error about the content of rules or their files.
var ErrInvalidRules = errclass.New("InvalidRules", "invalid mirror rules")

// Mode says which references a mirror serves.
type Mode int

const (
	// TagsAndDigests mirrors serve every reference.
	TagsAndDigests Mode = iota
	// DigestsOnly mirrors, such as an ImageDigestMirrorSet's, serve references with a digest.
	DigestsOnly
	// TagsOnly mirrors, such as an ImageTagMirrorSet's, serve references without a digest.
	TagsOnly
)

// Mirror is a place that holds copies of a source's images.
type Mirror struct {
	// Location is host[:port][/path]. It takes the place of the rule's Source in a name.
	Location string
	// Mode says which references the mirror serves.
	Mode Mode
	// Insecure allows unverified TLS, and then plain HTTP.
	Insecure bool
}

// Rule says where to look for the images under one source.
type Rule struct {
	// Source is host[:port][/path], or *.domain for every host under a domain.
	Source string
	// Mirrors are tried in order, before the source.
	Mirrors []Mirror
	// NeverContactSource blocks every name for which this rule is the best match. That holds for tags and digests
	// alike, and even when another rule lists the name as a mirror.
	NeverContactSource bool

	// Location, if set, is asked last in place of Source, as in registries.conf.
	Location string
	// Insecure is [Mirror.Insecure] for that last place. Mirrors do not inherit it.
	Insecure bool
	// Forced makes Location the only place to look, as HyperShift's --registry-overrides does.
	// A forced rule has no mirrors, and outranks every other kind of rule, however narrow, unless
	// the set is made [Set.WithMirrorsFirst].
	Forced bool

	mergeMode mergeMode
	// afterMirrors makes a forced rule replace only the source, so that other rules' mirrors are asked first. See
	// [Set.WithMirrorsFirst].
	afterMirrors bool
	// invalidLocation says that a registries.conf entry replaces Source with a location that is not a valid name.
	// This rule then leads to neither, though another rule may still lead to Source.
	invalidLocation bool
}

// mergeMode is how a rule combines with others.
type mergeMode int

const (
	// mustAgree rules are ordinary ones: those for one source must agree on its policy and its location.
	mustAgree mergeMode = iota
	// additive rules add their mirrors, and any ban, to the others for their source, and conflict with none.
	additive
	// recursive rules are additive rules whose blocked and insecure flags also apply to every name under their
	// source.
	recursive
	// allowed rules lead nowhere. They only record the cluster's allowedRegistries.
	allowed
)

func (r *Rule) check() error {
	if err := checkSource(r.Source); err != nil {
		return err
	}
	for _, m := range r.Mirrors {
		if err := checkLocation("mirror", m.Location); err != nil {
			return err
		}
		if m.Mode < TagsAndDigests || m.Mode > TagsOnly {
			return fmt.Errorf("mirror %q: %d is not a mode", m.Location, m.Mode)
		}
	}
	if r.Forced && (len(r.Mirrors) > 0 || r.NeverContactSource) {
		return fmt.Errorf("source %q: a forced rule cannot have mirrors or a policy", r.Source)
	}
	if r.Location != "" || r.Forced {
		return checkLocation("location", r.Location)
	}
	return nil
}

func checkSource(source string) error {
	domain, isWildcard := strings.CutPrefix(source, "*.")
	if !isWildcard {
		return checkLocation("source", source)
	}
	if strings.ContainsAny(domain, "/:@") {
		return badValue("source", source, errors.New("nothing may follow a wildcard's domain"))
	}
	return badValue("source", source, address.CheckHost(domain))
}

func checkLocation(field, location string) error {
	return badValue(field, location, address.CheckPrefix(location))
}

// badValue returns nil if cause is nil.
func badValue(field, value string, cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("%s %s: %w", field, printable.Quote(address.Redact(value)), cause)
}

// invalid wraps an error in [ErrInvalidRules]. Call it once, where the error leaves the package.
func invalid(err error) error { return fmt.Errorf("%w: %w", ErrInvalidRules, err) }

// hasTagOrDigest reports whether a name would be a valid source but for a tag or a digest.
func hasTagOrDigest(name string) bool {
	if checkSource(name) == nil {
		return false // Any colon is in its host.
	}
	lastElement := strings.LastIndexByte(name, '/') + 1
	end := strings.IndexAny(name[lastElement:], ":@")
	return end >= 0 && checkSource(name[:lastElement+end]) == nil
}

func samePrefix(a, b string) bool { return address.CanonicalPrefix(a) == address.CanonicalPrefix(b) }
