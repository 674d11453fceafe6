package disk

import (
	"regexp"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/signing"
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
	// layout is the one whose index has it, or nil, and host is in its name there, if that has one.
	layout *layout
	host   string
}

// unnamedImage is an image that can be asked for only by its digest.
type unnamedImage struct {
	digest digest.Digest
	holder holder
	in     folder
}

// tagIndex keeps the search for a tag from asking every repository.
type tagIndex struct {
	withTag map[string][]namedRepository
	// withName is by path and tag, with a colon between them.
	withName map[string][]namedRepository
	// unlisted are the repositories whose tags cannot be listed.
	unlisted []namedRepository
	// someTags has, by repository path, the start of a list of its tags.
	someTags map[string]string
}

func (s *store) indexTags() tagIndex {
	index, byPath := tagIndex{withTag: map[string][]namedRepository{}, withName: map[string][]namedRepository{}, someTags: map[string]string{}}, map[string][]string{}
	for _, r := range s.repositories {
		tags, err := r.tags()
		if err != nil {
			index.unlisted = append(index.unlisted, r)
		}
		for _, tag := range slices.Compact(slices.Sorted(slices.Values(tags))) {
			index.withTag[tag] = append(index.withTag[tag], r)
			index.withName[r.path+":"+tag] = append(index.withName[r.path+":"+tag], r)
			if _, isSignature := signing.SignedDigest(tag); !isSignature {
				byPath[r.path] = append(byPath[r.path], tag)
			}
		}
	}
	for path, tags := range byPath {
		index.someTags[path] = printable.Some(slices.Compact(slices.Sorted(slices.Values(tags))))
	}
	return index
}

// having returns the repositories with a path that may have a tag.
func (i tagIndex) having(path, tag string) []namedRepository {
	return append(filter(i.unlisted, func(r namedRepository) bool { return r.path == path }), i.withName[path+":"+tag]...)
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
