package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/blang/semver/v4"

	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
)

// catalogsBack is how many earlier minor versions are tried when a release's own has no catalog.
const catalogsBack = 3

// CatalogOptions are the choices for [Catalogs]. The zero value is ready.
type CatalogOptions struct {
	// Repositories are the catalogs' names, without a tag. The default is Red Hat's three:
	// registry.redhat.io/redhat/redhat-operator-index, and its certified and community siblings.
	Repositories []string
	// MaxVersion, such as "4.22", is where the search starts for any later release.
	MaxVersion string
}

// Catalog is an OLM catalog image.
type Catalog struct {
	// Repository is its name as it was asked for.
	Repository string
	// Tag is the newest v<major>.<minor> that exists.
	Tag string
	// Ref and Location are its two pinned names, as for [metadata.Manifest].
	Ref, Location metadata.Reference
}

// Catalogs returns the OLM catalogs for a release version, in the order of their repositories. For each it finds
// the newest tag that exists, trying the release's own minor version and then up to three earlier ones. If that
// goes below x.0, it uses the previous major version's newest tag, for which p must be a [metadata.TagLister].
// Missing tags are cached too, so calling it in every reconcile costs no requests. A mirror that is down is an
// error, and never a reason to pick an older tag. If some catalogs fail, the others are returned along with the
// errors.
func Catalogs(ctx context.Context, p metadata.ImageMetadataProvider, version string, pullSecret []byte, options CatalogOptions) ([]Catalog, error) {
	newest, err := newestVersion(version, options.MaxVersion)
	if err != nil {
		return nil, err
	}
	repositories := options.Repositories
	if repositories == nil {
		for _, name := range []string{"redhat", "certified", "community"} {
			repositories = append(repositories, "registry.redhat.io/redhat/"+name+"-operator-index")
		}
	}
	catalogs, errs := make([]Catalog, len(repositories)), make([]error, len(repositories))
	async.For(len(repositories), len(repositories), func(i int) {
		catalogs[i], errs[i] = newestCatalog(ctx, p, repositories[i], newest, pullSecret)
	})
	return slices.DeleteFunc(catalogs, func(c Catalog) bool { return c.Tag == "" }), errors.Join(errs...)
}

func newestVersion(version, maxVersion string) (semver.Version, error) {
	newest, err := parseMinor(version)
	if err != nil || maxVersion == "" {
		return newest, err
	}
	limit, err := parseMinor(maxVersion)
	if limit.LT(newest) {
		newest = limit
	}
	return newest, err
}

func parseMinor(version string) (semver.Version, error) {
	numbers, _, _ := strings.Cut(version, "-") // A release tag's "-x86_64" is not semver.
	parsed, err := semver.ParseTolerant(numbers)
	if err != nil || !strings.Contains(numbers, ".") {
		return semver.Version{}, fmt.Errorf("%s is not a version such as 4.18 or 4.18.3", printable.Quote(version))
	}
	return semver.Version{Major: parsed.Major, Minor: parsed.Minor}, nil
}

func newestCatalog(ctx context.Context, p metadata.ImageMetadataProvider, repository string, newest semver.Version, pullSecret []byte) (Catalog, error) {
	var tried []string
	var first *metadata.Error
	for back := range uint64(catalogsBack + 1) {
		tag := fmt.Sprintf("v%d.%d", newest.Major, newest.Minor-back)
		if back > newest.Minor {
			var err error
			if tag, err = lastTagOfMajor(ctx, p, repository, newest.Major-1, pullSecret); err != nil {
				return Catalog{}, err
			}
		}
		if tag == "" || slices.Contains(tried, tag) {
			break
		}
		manifest, err := p.GetManifest(ctx, repository+":"+tag, pullSecret, metadata.CacheAbsence())
		if err == nil {
			return Catalog{repository, tag, manifest.Ref, manifest.Location}, nil
		}
		failed, ok := errors.AsType[*metadata.Error](err)
		if !ok || !saysAbsent(failed) {
			return Catalog{}, err
		}
		tried, first = append(tried, tag), cmp.Or(first, failed)
	}
	none := *first
	none.Detail = "no tag of " + strings.Join(tried, ", ") + " can be read"
	return Catalog{}, &none
}

// lastTagOfMajor returns a repository's highest v<major>.<minor>, or "". Only a list can tell which minor
// version was a major version's last.
func lastTagOfMajor(ctx context.Context, p metadata.ImageMetadataProvider, repository string, major uint64, pullSecret []byte) (last string, err error) {
	tags, err := metadata.Tags(ctx, p, repository, pullSecret)
	if failed, ok := errors.AsType[*metadata.Error](err); ok && (saysAbsent(failed) || errors.Is(err, errors.ErrUnsupported)) {
		return "", nil
	}
	highest := -1
	for _, tag := range tags {
		text, isOfMajor := strings.CutPrefix(tag, fmt.Sprintf("v%d.", major))
		if minor, notANumber := strconv.Atoi(text); isOfMajor && notANumber == nil && minor > highest {
			last, highest = tag, minor
		}
	}
	return last, err
}

// saysAbsent reports whether an error means that the tag or the repository does not exist. That includes
// "unauthorized", which registries say of a repository that they lack, unless some place served invalid content.
func saysAbsent(e *metadata.Error) bool {
	corrupt := slices.ContainsFunc(e.Attempts, func(a metadata.Attempt) bool { return errors.Is(a.Err, metadata.ErrInvalidContent) })
	return errors.Is(e, metadata.ErrNotFound) || errors.Is(e, metadata.ErrUnauthorized) && !corrupt
}
