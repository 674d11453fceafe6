package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/release"
)

// looksLikeVersion matches a bare version. Nobody means that as an image name: it has no host, path, tag or digest.
var looksLikeVersion = regexp.MustCompile(`^v?\d+\.\d+[\w.-]*$`)

// otherStreams are the releases that are not in [release.Repository], by a part of their versions.
var otherStreams = []struct{ marker, repository string }{
	{"okd-scos", "quay.io/okd/scos-release"}, {".okd-", "quay.io/openshift/okd"},
	{".nightly-", "registry.ci.openshift.org/ocp/release"}, {".ci-", "registry.ci.openshift.org/ocp/release"},
}

// hintAtOtherStreams follows a failure, since a site may keep such a release under OpenShift's name.
func (a *app) hintAtOtherStreams() {
	for _, version := range slices.Sorted(maps.Values(a.versions)) {
		for _, stream := range otherStreams {
			if strings.Contains(version, stream.marker) {
				a.warn(fmt.Sprintf("a bare version means one in %s: for this one, name %s:%s", release.Repository, stream.repository, version))
				break
			}
		}
	}
}

// expand replaces bare versions in args with image names, and supplies the default repository. Both lead to tags,
// which sites mirror under digest-only rules, so both imply --mirror-tags.
func (a *app) expand(args []string, traits []trait) ([]string, error) {
	if len(args) == 0 && slices.Contains(traits, defaultsToReleases) {
		a.flags.mirrorTags = true
		return []string{release.Repository}, nil
	}
	for i, arg := range args {
		if slices.Contains(traits, takesVersion) && looksLikeVersion.MatchString(arg) {
			a.flags.mirrorTags = true
			imageRef, version, err := a.cluster.ImageOf(arg, a.platforms...)
			if errors.Is(err, metadata.ErrNoMatchingPlatform) {
				return nil, badInput("%w: pick another --platform", err)
			} else if err != nil {
				return nil, err
			}
			args[i], a.versions[imageRef] = imageRef, version
		}
	}
	return args, nil
}

// lookUpRelease warns if a release that was named by its version has another.
func (a *app) lookUpRelease(ctx context.Context, imageRef string) (*release.Release, error) {
	r, err := release.New(a.images).Lookup(ctx, imageRef, a.pullSecret, a.forPlatform()...)
	if err != nil {
		return nil, err
	}
	if err := payload.CheckVersion(r.Ref().String(), r.Version(), a.versions[imageRef]); err != nil {
		a.warn(err.Error())
	}
	return r, nil
}
