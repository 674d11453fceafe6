package disk

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/resolve"
	"github.com/releasemeta/releasemeta/internal/signing"
	"github.com/releasemeta/releasemeta/metadata"
)

const (
	// anyRepository is the path of a layout's names that are only tags.
	anyRepository = ""
	// sharedRepository is where oc and oc-mirror put a release's components. oc puts the release there too, while
	// oc-mirror puts it in releasesRepository.
	sharedRepository   = "openshift/release"
	releasesRepository = "openshift/release-images"
)

var (
	validTag = regexp.MustCompile(`^` + reference.TagRegexp.String() + `$`)
	// publishedReleases are the paths that OpenShift's and OKD's releases are published under.
	publishedReleases = []string{
		"openshift-release-dev/ocp-release", "openshift-release-dev/ocp-release-nightly", "ocp/release", "okd/scos-release", "openshift/okd",
	}
)

// repository is a set of tags.
type repository interface {
	// resolve returns what each copy of a tag points to, and the first error in reading them.
	resolve(tag string) ([]target, error)
	tags() ([]string, error)
	hasManifest(digest.Digest) bool
}

type namedRepository struct {
	path string
	repository
}

// target is what a tag points to, and since when in Unix seconds.
type target struct {
	digest   digest.Digest
	modified int64
	// in is the tar or directory that has this copy of the tag.
	in tree
}

// endsWith reports whether the repository's path ends with path, since a mirror registry may put it under a
// namespace of the site's own.
func (r namedRepository) endsWith(path string) bool { return strings.HasSuffix("/"+r.path, "/"+path) }

// mirrors reports whether this is where the tools put the releases that are published under a path.
func (r namedRepository) mirrors(path string) bool {
	return slices.Contains(publishedReleases, path) && (r.endsWith(releasesRepository) || r.endsWith(sharedRepository) || r.endsWith(path))
}

// standsFor reports whether a tag in this repository is that of a release published under a path.
func (r namedRepository) standsFor(path, tag string) bool {
	if !r.mirrors(path) {
		return false
	}
	_, isSignature := signing.SignedDigest(tag)
	return !isSignature && (!r.endsWith(sharedRepository) || payload.IsReleaseTag(tag))
}

// resolveTag looks under the same path first, then where the tools move things, and then among the
// names that have no repository.
func (s *store) resolveTag(ref metadata.Reference) (digest.Digest, error) {
	signed, isSignature := signing.SignedDigest(ref.Tag)
	for _, matches := range []func(namedRepository) bool{
		func(r namedRepository) bool { return r.path == ref.Repository },
		func(r namedRepository) bool {
			return r.standsFor(ref.Repository, ref.Tag) || isSignature && r.hasManifest(signed)
		},
	} {
		if d, err := s.newestTarget(ref.Tag, matches); d != "" || err != nil {
			return d, err
		}
	}
	d, err := s.newestTarget(ref.Tag, func(r namedRepository) bool { return r.path == anyRepository })
	switch {
	case err != nil:
		return "", err
	case d == "" && isSignature:
		return "", s.notFound("there is no such tag")
	case d == "":
		return "", s.notFound("there is no such tag" + s.otherNames(ref.Tag))
	}
	// A bare tag such as "latest" could be any repository's, so warn. Releases and signatures need no warning,
	// since their content says what they are.
	if !isSignature && !slices.Contains(publishedReleases, ref.Repository) {
		s.warnings.add(fmt.Sprintf("the tag %s was found in a layout that names no repository for it: it may not be an image of %s", ref.Tag, ref.Repository))
	}
	return d, nil
}

// newestTarget returns the copy of a tag that was written last, as a registry would have after all
// had been pushed in turn. It returns "" if no repository that matches has the tag.
func (s *store) newestTarget(tag string, matches func(namedRepository) bool) (digest.Digest, error) {
	var copies []target
	var damage error
	for _, r := range s.repositories {
		if matches(r) {
			targets, err := r.resolve(tag)
			copies, damage = append(copies, targets...), cmp.Or(damage, err)
		}
	}
	if len(copies) == 0 {
		return "", damage
	}
	slices.SortStableFunc(copies, func(a, b target) int { return cmp.Compare(a.modified, b.modified) })
	newest := copies[len(copies)-1]

	used := fmt.Sprintf("the tag %s was read as %s from %s", tag, newest.digest, nameOf(newest.in))
	if damage != nil {
		s.warnings.add(fmt.Sprintf("%s, but another copy of it is damaged: %v", used, damage))
	}
	for _, other := range copies {
		if other.digest != newest.digest {
			s.warnings.add(fmt.Sprintf("%s, but it is %s in %s", used, other.digest, nameOf(other.in)))
		}
	}
	return newest.digest, nil
}

// otherNames suggests what may have been meant by a tag that was not found.
func (s *store) otherNames(tag string) string {
	var paths []string
	for _, r := range s.repositories {
		if targets, _ := r.resolve(tag); len(targets) > 0 {
			paths = append(paths, r.path)
		}
	}
	switch {
	case len(paths) > 0:
		return " under this name (it is in " + printable.Some(paths) + ")"
	case len(s.unnamed) > 0:
		return " (a layout has no tag for " + printable.Some(s.unnamed) + ")"
	}
	return ""
}

// releaseRepositories names, for an error, the repositories that have tags like a release's.
func (s *store) releaseRepositories() string {
	var paths []string
	for _, r := range s.repositories {
		if tags, _ := r.tags(); slices.ContainsFunc(tags, payload.IsReleaseTag) {
			paths = append(paths, r.path)
		}
	}
	if len(paths) == 0 {
		return ""
	}
	slices.Sort(paths)
	return " (there are release tags in " + printable.Some(slices.Compact(paths)) + ")"
}

// Tags implements [resolve.Store]. It lists the tags that resolveTag finds under a name.
func (s *store) Tags(ctx context.Context, query resolve.Query) (resolve.TagList, *metadata.Error) {
	l, failed := s.newLookup(ctx, query)
	if failed != nil {
		return resolve.TagList{}, failed
	}
	path, tags, exists := l.ref.Repository, []string{}, false
	for _, r := range s.repositories {
		isWhole := r.path == path || r.path == anyRepository
		if !isWhole && !r.mirrors(path) {
			continue
		}
		listed, err := r.tags()
		if err != nil {
			return resolve.TagList{}, l.fail(err)
		}
		exists = true
		for _, tag := range listed {
			if validTag.MatchString(tag) && (isWhole || r.standsFor(path, tag)) {
				tags = append(tags, tag)
			}
		}
	}
	if !exists {
		return resolve.TagList{}, l.fail(s.notFound("there is no such repository" + s.releaseRepositories()))
	}
	slices.Sort(tags)
	return resolve.TagList{Tags: slices.Compact(tags), Origin: l.Origin()}, nil
}
