package release

import (
	"cmp"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/metadata"
)

// Repository is where Red Hat publishes OpenShift's releases.
const Repository = "quay.io/openshift-release-dev/ocp-release"

// tagArchitectures has the name in a release's tag of each architecture that has releases.
var tagArchitectures = map[string]string{"amd64": "x86_64", "arm64": "aarch64", "ppc64le": "ppc64le", "s390x": "s390x"}

// ImageOf returns the image in [Repository] for a name such as 4.18.3, v4.18.3-aarch64 or 4.18.3-multi, and the
// version that its payload must have. If the name has no suffix the platforms decide: several mean multi, and none
// this machine's.
//
// The image has a tag, which sites mirror under digest-only rules, so look it up with [mirror.Set.WithTags].
func ImageOf(name string, platforms ...ocispec.Platform) (imageRef, version string, err error) {
	parsed, err := payload.ParseReleaseName(name)
	if err != nil {
		return "", "", err
	}
	version = parsed.Version.String()
	tag, architecture := version, cmp.Or(tagArchitectures[parsed.Architecture], parsed.Architecture)
	switch {
	case parsed.Multi:
		tag += "-multi"
	case architecture != "":
	case len(platforms) > 1:
		architecture = "multi"
	default:
		wanted := oci.DefaultPlatform()
		if len(platforms) == 1 {
			wanted = platforms[0]
		}
		architecture = tagArchitectures[wanted.Architecture]
		if architecture == "" {
			return "", "", &metadata.Error{Ref: name, Err: metadata.ErrNoMatchingPlatform, Detail: "there are no releases for " + oci.FormatPlatform(wanted)}
		}
	}
	return Repository + ":" + strings.TrimSuffix(tag+"-"+architecture, "-"), version, nil
}
