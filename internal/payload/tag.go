package payload

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/blang/semver/v4"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/printable"

	"github.com/releasemeta/releasemeta/metadata"
)

var (
	// tagSuffix is what a release's tag has after the version. Go's names are a likely slip.
	tagSuffix = regexp.MustCompile(`(-multi)?(?:-(x86_64|aarch64|ppc64le|s390x|amd64|arm64))?$`)
	// releaseVersion has no pre-release, or one that ends as rc.1 or a nightly's date does. A component's
	// tag is a semantic version too, but ends in its name.
	releaseVersion = regexp.MustCompile(`^[\d.]+(-.*(\.\d+|-\d{4}-\d\d-\d\d-\d{6}))?$`)
	// componentTag has a release's suffix in its middle.
	componentTag = regexp.MustCompile(`-(multi|x86_64|aarch64|ppc64le|s390x)-`)
)

// ReleaseTag is a tag such as 4.18.3-x86_64, 4.18.3-multi or 4.18.3-multi-x86_64, taken apart.
type ReleaseTag struct {
	Version semver.Version
	Multi   bool
	// Architecture is as the tag spells it, or empty.
	Architecture string
}

// ParseReleaseName reads a release as a person names it, such as 4.18.3, v4.18.3 or 4.18.3-multi.
func ParseReleaseName(name string) (ReleaseTag, error) {
	parsed, ok := ParseReleaseTag(strings.TrimPrefix(name, "v"))
	if !ok {
		return parsed, &metadata.Error{Ref: name, Err: metadata.ErrInvalidReference, Detail: "it is not a release's whole version, such as 4.18.3"}
	}
	return parsed, nil
}

// ParseReleaseTag is false unless the tag starts with a whole version.
func ParseReleaseTag(tag string) (parsed ReleaseTag, ok bool) {
	suffix := tagSuffix.FindStringSubmatch(tag)
	text := strings.TrimSuffix(tag, suffix[0])
	version, err := semver.Parse(text)
	return ReleaseTag{version, suffix[1] != "", suffix[2]}, err == nil
}

// IsReleaseTag reports whether a tag is a release's, and not that of a component or a signature.
func IsReleaseTag(tag string) bool {
	parsed, ok := ParseReleaseTag(tag)
	version := parsed.Version.String()
	hasSuffix := version != tag
	return ok && (releaseVersion.MatchString(version) || hasSuffix && !componentTag.MatchString(version))
}

// TagWarnings returns the ways in which a release that is a single image is not what its tag, which may be
// empty, or its payload makes it seem.
func TagWarnings(tag string, built ocispec.Platform, declaresMulti bool) (warnings []string) {
	suffix, has := tagSuffix.FindStringSubmatch(tag), printable.Short(oci.FormatPlatform(built))
	if named := (ocispec.Platform{Architecture: suffix[2]}); named.Architecture != "" && !oci.RunsOn(built, named) {
		warnings = append(warnings, "the tag names "+oci.FormatPlatform(named)+", but the release is for "+has)
	}
	if declaresMulti || suffix[0] == "-multi" {
		warnings = append(warnings, "this is only the "+has+" image of a multi-architecture release: skopeo copies all of one with --all, and oc with --keep-manifest-list")
	}
	return warnings
}

// CheckVersion returns an error if an image's payload has another version than want, unless that is empty.
func CheckVersion(imageRef, have, want string) error {
	if want == "" || have == want {
		return nil
	}
	return fmt.Errorf("the payload of %s has the version %s, and not %s", imageRef, printable.Quote(have), want)
}
