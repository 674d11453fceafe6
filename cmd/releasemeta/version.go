package main

import (
	"cmp"
	"regexp"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/internal/platform"
	"github.com/releasemeta/releasemeta/metadata"
)

const releaseRepository = "quay.io/openshift-release-dev/ocp-release"

var (
	// looksLikeVersion is no image name that anyone means: it has no host, path, tag or digest.
	looksLikeVersion = regexp.MustCompile(`^v?\d+\.\d+[\w.-]*$`)
	// tagArchitectures has the name in a release's tag of each architecture that has releases.
	tagArchitectures = map[string]string{"amd64": "x86_64", "arm64": "aarch64", "ppc64le": "ppc64le", "s390x": "s390x"}
)

// releaseOfVersion returns the image that a bare version names, such as 4.18.3 or 4.18.3-multi, and
// the version that its payload must have. Without a suffix, platforms or this machine decide.
func releaseOfVersion(arg string, platforms []ocispec.Platform) (imageRef, version string, err error) {
	parsed, ok := payload.ParseReleaseTag(strings.TrimPrefix(arg, "v"))
	if !ok {
		return "", "", badInput("%s is not a release's whole version, such as 4.18.3", arg)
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
		wanted := platform.Default()
		if len(platforms) == 1 {
			wanted = platforms[0]
		}
		if architecture = tagArchitectures[wanted.Architecture]; architecture == "" {
			return "", "", badInput("there are no releases for %s: pick another --platform", metadata.FormatPlatform(wanted))
		}
	}
	return releaseRepository + ":" + strings.TrimSuffix(tag+"-"+architecture, "-"), version, nil
}
