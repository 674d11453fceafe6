package main

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/release"
)

const releaseRepository = "quay.io/openshift-release-dev/ocp-release"

var (
	// looksLikeVersion matches a bare version. Nobody means that as an image name: it has no host, path, tag or
	// digest.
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
		wanted := oci.DefaultPlatform()
		if len(platforms) == 1 {
			wanted = platforms[0]
		}
		architecture = tagArchitectures[wanted.Architecture]
		if architecture == "" {
			return "", "", badInput("there are no releases for %s: pick another --platform", metadata.FormatPlatform(wanted))
		}
	}
	return releaseRepository + ":" + strings.TrimSuffix(tag+"-"+architecture, "-"), version, nil
}

// wrongVersion returns an error if a release has another version than want, unless that is empty.
func wrongVersion(r *release.Release, want string) error {
	if want == "" || r.Version() == want {
		return nil
	}
	return fmt.Errorf("the payload of %s has the version %s, and not %s", r.Ref(), printable.Quote(r.Version()), want)
}

// lookUpRelease warns if a release that was named by its version has another.
func (a *app) lookUpRelease(ctx context.Context, imageRef string) (*release.Release, error) {
	r, err := release.New(a.images).Lookup(ctx, imageRef, a.pullSecret, a.forPlatform()...)
	if err != nil {
		return nil, err
	}
	if err := wrongVersion(r, a.versions[imageRef]); err != nil {
		a.warn(err.Error())
	}
	return r, nil
}
