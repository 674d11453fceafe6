package payload

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
)

// The warnings in this file are worded as oc words them: they are values in its JSON, which
// scripts compare.

var (
	versionName = regexp.MustCompile(`^[a-z0-9][a-z0-9-]*[a-z0-9]$`)
	displayName = regexp.MustCompile(`^[A-Za-z0-9\s:.()-]+$`)
)

// maxVersionListsSize bounds the annotations that list versions. Each is one JSON value, however
// many map entries it parses to.
const maxVersionListsSize = 256 << 10

func (r *References) versionListsSize() (size int) {
	for i := range r.Spec.Tags {
		annotations := r.Spec.Tags[i].Annotations
		size += len(annotations[VersionsAnnotation]) + len(annotations[DisplayNamesAnnotation])
	}
	return size
}

// Version is the version of something that a release ships, such as "kubernetes".
type Version struct {
	Version, DisplayName string
}

// Versions returns what the tag declares. One bad pair voids them all.
func (t *Tag) Versions() (map[string]Version, error) {
	versions := map[string]Version{}
	if strings.TrimSpace(t.Annotations[VersionsAnnotation]) == "" {
		return versions, nil
	}
	err := eachPair(t.Annotations[VersionsAnnotation], "version", "VERSION", func(pair, name, value string) error {
		parsed, err := semver.Parse(value)
		if err != nil {
			return fmt.Errorf("the version pair %q must have a valid semantic version: %w", pair, err)
		}
		parsed.Build = nil
		versions[name] = Version{Version: parsed.String()}
		return nil
	})
	if err != nil {
		return nil, err
	}
	err = eachPair(t.Annotations[DisplayNamesAnnotation], "display name", "DISPLAYNAME", func(_, name, value string) error {
		if !displayName.MatchString(value) {
			return fmt.Errorf("the display name %q must only be alphanumerics, spaces, and symbols in [():-]", value)
		}
		if declared, ok := versions[name]; ok {
			versions[name] = Version{declared.Version, value}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return versions, nil
}

func eachPair(list, noun, placeholder string, visit func(pair, name, value string) error) error {
	if strings.TrimSpace(list) == "" {
		return nil
	}
	for pair := range strings.SplitSeq(list, ",") {
		pair = strings.TrimSpace(pair)
		name, value, ok := strings.Cut(pair, "=")
		switch {
		case !ok:
			return fmt.Errorf("the %s pair %q must be NAME=%s", noun, pair, placeholder)
		case len(name) < 2:
			return fmt.Errorf("the version name %q must be at least 2 characters", name)
		case !versionName.MatchString(name):
			return fmt.Errorf("the version name %q must only be ASCII alphanumerics and internal hyphens", name)
		}
		if err := visit(pair, name, value); err != nil {
			return err
		}
	}
	return nil
}

// Versions combines all the tags' versions, and returns sorted warnings. Where tags disagree, the
// first version in byte order wins, and so, on its own, does the first display name.
func (r *References) Versions() (versions map[string]Version, warnings []string) {
	conflicts := map[string]bool{}
	for i := range r.Spec.Tags {
		tag := &r.Spec.Tags[i]
		declared, err := tag.Versions()
		if err != nil {
			warnings = append(warnings, fmt.Sprintf("the referenced image %s had an invalid version annotation: %v", tag.Name, err))
		}
		for name, v := range declared {
			if name == "kubectl" && tag.Name != "cli" && tag.Name != "cli-artifacts" {
				continue // Other images bundle whichever kubectl they like.
			}
			if known, ok := versions[name]; ok && known != v {
				v = Version{min(known.Version, v.Version), min(known.DisplayName, v.DisplayName)}
				conflicts[name] = true
			}
			if versions == nil {
				versions = map[string]Version{}
			}
			versions[name] = v
		}
	}
	delete(conflicts, "machine-os") // A release may ship two major versions of it.
	if len(conflicts) > 0 {
		names := strings.Join(slices.Sorted(maps.Keys(conflicts)), ",  ")
		warnings = append(warnings, "multiple versions or display names reported for the following component(s): "+names)
	}
	slices.Sort(warnings)
	return versions, warnings
}
