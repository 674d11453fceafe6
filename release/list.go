package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/metadata"
)

const (
	// maxVersions bounds a list, since each release costs a download of about 1 MB. A version has only a few tags,
	// one for each architecture, and counting those would refuse a single minor version.
	maxVersions     = 256
	listingInFlight = 8
)

// List returns the releases in a repository, the oldest version first, and one for each tag. The provider
// must be a [metadata.TagLister]. Tags of components and signatures are left out by their names, with no
// request. With [metadata.ForPlatform], so are the releases that have no image for that platform.
//
// Each release costs a download, so more than 256 versions is an error: use [Provider.ListVersions].
// If some cannot be read, the others are returned along with the first error.
func (p *Provider) List(ctx context.Context, repository string, pullSecret []byte, opts ...metadata.Option) ([]*Release, error) {
	return p.ListVersions(ctx, repository, "", pullSecret, opts...)
}

// ListVersions is [Provider.List] for the tags that start with a prefix of whole numbers: "4.1" takes
// 4.1.5, and not 4.18.3.
func (p *Provider) ListVersions(ctx context.Context, repository, prefix string, pullSecret []byte, opts ...metadata.Option) ([]*Release, error) {
	all, err := metadata.Tags(ctx, p.images, repository, pullSecret, opts...)
	if err != nil {
		return nil, err
	}
	wanted := metadata.NewOptions(opts...).Platform
	tags := releaseTags(all, strings.Trim(prefix, "v.-"), wanted)
	if versions := countVersions(tags); versions > maxVersions {
		detail := fmt.Sprintf("it has %d versions, which is more than the limit of %d: list fewer, by a prefix of their versions", versions, maxVersions)
		return nil, &metadata.Error{Ref: repository, Err: metadata.ErrInvalidContent, Detail: detail}
	}
	releases, errs := make([]*Release, len(tags)), make([]error, len(tags))
	async.For(len(tags), listingInFlight, func(i int) {
		releases[i], errs[i] = p.Lookup(ctx, repository+":"+tags[i], pullSecret, append(slices.Clip(opts), metadata.AnyPlatform())...)
		if errors.Is(errs[i], ErrNotRelease) || errors.Is(errs[i], metadata.ErrNoMatchingPlatform) {
			errs[i] = nil
		}
	})
	releases = slices.DeleteFunc(releases, func(r *Release) bool { return r == nil })
	slices.SortStableFunc(releases, func(a, b *Release) int { return a.semver().Compare(b.semver()) })
	// What an incremental archive leaves out must not hide damage.
	graver := slices.DeleteFunc(slices.Clone(errs), func(err error) bool { return errors.Is(err, errclass.ErrSentEarlier) })
	return releases, cmp.Or(append(graver, errs...)...)
}

// releaseTags returns the tags whose names are those of wanted releases.
func releaseTags(all []string, prefix string, wanted *ocispec.Platform) (tags []string) {
	sorted := slices.Sorted(slices.Values(all))
	hasTag := func(tag string) bool {
		_, found := slices.BinarySearch(sorted, tag)
		return found
	}
	for _, tag := range all {
		parsed, _ := payload.ParseReleaseTag(tag)
		rest, hasPrefix := strings.CutPrefix(tag, prefix)
		switch {
		case !payload.IsReleaseTag(tag), !hasPrefix, prefix != "" && rest != "" && rest[0] != '.' && rest[0] != '-':
		case parsed.Multi && parsed.Architecture != "" && hasTag(parsed.Version.String()+"-multi"):
			// It is one architecture of a release that is listed under its -multi tag.
		case wanted != nil && parsed.Architecture != "" && !oci.RunsOn(ocispec.Platform{Architecture: parsed.Architecture}, *wanted):
		default:
			tags = append(tags, tag)
		}
	}
	return tags
}

func countVersions(tags []string) int {
	versions := map[string]bool{}
	for _, tag := range tags {
		parsed, _ := payload.ParseReleaseTag(tag)
		versions[parsed.Version.String()] = true
	}
	return len(versions)
}

// semver returns the payload's version, or that of the tag if the payload's is no semantic version.
func (r *Release) semver() semver.Version {
	if version, err := semver.Parse(r.Version()); err == nil {
		return version
	}
	parsed, _ := payload.ParseReleaseTag(r.Tag())
	return parsed.Version
}
