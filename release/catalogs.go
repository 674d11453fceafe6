package release

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"

	"github.com/releasemeta/releasemeta/internal/parallel"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
)

// catalogsBack is how many minor versions before a release's own may stand in for it.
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

// Catalogs returns the OLM catalogs for a release version, in the order of their repositories.
// For each it finds the newest tag that exists, from the release's own minor version back three.
// A mirror that is down is an error, and never a reason to pick an older tag. If some catalogs
// fail, the others are returned beside their errors.
func Catalogs(ctx context.Context, p metadata.ImageMetadataProvider, version string, pullSecret []byte, options CatalogOptions) ([]Catalog, error) {
	tags, err := catalogTags(version, options.MaxVersion)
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
	parallel.For(len(repositories), len(repositories), func(i int) {
		catalogs[i], errs[i] = newestCatalog(ctx, p, repositories[i], tags, pullSecret)
	})
	return slices.DeleteFunc(catalogs, func(c Catalog) bool { return c.Tag == "" }), errors.Join(errs...)
}

func catalogTags(version, maxVersion string) ([]string, error) {
	newest, err := parseMinor(version)
	if err != nil {
		return nil, err
	}
	if maxVersion != "" {
		limit, err := parseMinor(maxVersion)
		if err != nil {
			return nil, err
		}
		if limit.LT(newest) {
			newest = limit
		}
	}
	var tags []string
	for back := range min(catalogsBack, newest.Minor) + 1 {
		tags = append(tags, fmt.Sprintf("v%d.%d", newest.Major, newest.Minor-back))
	}
	return tags, nil
}

func parseMinor(version string) (semver.Version, error) {
	numbers, _, _ := strings.Cut(version, "-") // A release tag's "-x86_64" is not semver.
	parsed, err := semver.ParseTolerant(numbers)
	if err != nil || !strings.Contains(numbers, ".") {
		return semver.Version{}, fmt.Errorf("%s is not a version such as 4.18 or 4.18.3", printable.Quote(version))
	}
	return semver.Version{Major: parsed.Major, Minor: parsed.Minor}, nil
}

func newestCatalog(ctx context.Context, p metadata.ImageMetadataProvider, repository string, tags []string, pullSecret []byte) (Catalog, error) {
	var first *metadata.Error
	for _, tag := range tags {
		manifest, err := p.GetManifest(ctx, repository+":"+tag, pullSecret)
		if err == nil {
			return Catalog{repository, tag, manifest.Ref, manifest.Location}, nil
		}
		failed, ok := errors.AsType[*metadata.Error](err)
		if !ok || !saysAbsent(failed) {
			return Catalog{}, err
		}
		if first == nil {
			first = failed
		}
	}
	none := *first
	none.Detail = "no tag of " + strings.Join(tags, ", ") + " can be read"
	return Catalog{}, &none
}

// saysAbsent reports whether every place that counts denied having the tag. Registries say
// "unauthorized" of a repository that they lack.
func saysAbsent(e *metadata.Error) bool {
	corrupt := slices.ContainsFunc(e.Attempts, func(a metadata.Attempt) bool { return errors.Is(a.Err, metadata.ErrInvalidContent) })
	return errors.Is(e, metadata.ErrNotFound) || errors.Is(e, metadata.ErrUnauthorized) && !corrupt
}
