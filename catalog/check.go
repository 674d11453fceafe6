package catalog

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/releasemeta/releasemeta/internal/batch"
	"github.com/releasemeta/releasemeta/internal/fbc"
	"github.com/releasemeta/releasemeta/internal/resolve"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/release"
)

// CheckOptions are the choices for [Check]. The zero value is ready.
type CheckOptions struct {
	release.CheckOptions
	// Packages, if any, are the only ones whose bundles are checked.
	Packages []string
	// Bundles, if set, picks the bundles in place of Packages, once the catalog has been read.
	Bundles func(*Catalog) []*Bundle
}

// Report is the result of [Check].
type Report struct {
	// Catalog is nil if it could not be read. ReadErr then says why, unless the catalog's own image is not whole.
	Catalog *Catalog
	ReadErr error
	// Faults are what would make opm refuse to serve it, whichever packages were checked. They are safe to print.
	Faults []string
	// Bundles are those that were checked.
	Bundles []BundleReport
	// Images has the catalog's own image, and then those of the bundles, each once. Its warnings include the
	// dependencies that the catalog cannot meet, and its Repairs say how to mend the mirror.
	Images *release.Report
}

// BundleReport is the verdict on a bundle's own image and its related ones.
type BundleReport struct {
	*Bundle
	Status release.Status
	// Lacking are its images that are not Present.
	Lacking []release.ImageReport
}

// Status is Missing if any image is, or if opm would refuse the catalog. It is Present only if all was read and found.
func (r *Report) Status() release.Status {
	switch status := r.Images.Status(); {
	case len(r.Faults) > 0:
		return release.Missing
	case status == release.Present && r.Catalog == nil:
		return release.Unknown
	default:
		return status
	}
}

// Check finds out whether nodes could pull a catalog and every image of its bundles, as [release.CheckImages] does, and
// whether opm would serve it. The catalog is read from where a node would get it.
//
// The error is for a check that cannot be made: a bad name, an image that is no catalog, or an unknown package. If ctx
// ends, its error comes with a report of what was found until then.
func Check(ctx context.Context, p metadata.ImageMetadataProvider, rules *mirror.Set, imageRef string, pullSecret []byte, options CheckOptions) (*Report, error) {
	ctx, first := batch.Share(ctx), options.CheckOptions
	first.Progress = nil
	images, err := release.CheckImages(ctx, p, rules, []string{imageRef}, pullSecret, first)
	if images == nil {
		return nil, err
	}
	r := &Report{Images: images}
	at, wasServed := servedAt(images.Components[0])
	if err != nil || !wasServed {
		return r, err
	}
	r.Catalog, err = Read(ctx, p, at.String(), pullSecret, resolve.Directly(rules.Direct(at).Insecure))
	switch {
	case errors.Is(err, ErrNotCatalog):
		return nil, err
	case errors.Is(err, ErrBadFile):
		bad, _ := errors.AsType[*metadata.Error](err)
		r.Faults = []string{bad.Detail}
		return r, nil
	case err != nil:
		r.ReadErr = err
		return r, ctx.Err()
	}
	r.Faults = r.Catalog.Faults
	bundles, err := options.pick(r.Catalog)
	if err != nil {
		return nil, err
	}
	return r, r.addBundles(ctx, p, rules, pullSecret, bundles, options.CheckOptions)
}

// servedAt returns the place that a node would stay with, even if that lacks some of the image.
func servedAt(image release.ImageReport) (at metadata.Reference, ok bool) {
	if image.Status == release.Present {
		return image.Location, true
	}
	ref, _ := metadata.ParseReference(image.Image) // The check has parsed it.
	last := image.Problems[len(image.Problems)-1]
	at = metadata.Reference{Registry: last.Location.Registry, Repository: last.Location.Repository, Tag: ref.Tag, Digest: ref.Digest}
	return at, last.Part != "image"
}

func (o CheckOptions) pick(c *Catalog) (bundles []*Bundle, err error) {
	if o.Bundles != nil {
		return o.Bundles(c), nil
	}
	packages, err := c.Select(o.Packages...)
	for _, p := range packages {
		bundles = append(bundles, p.Bundles...)
	}
	return bundles, err
}

func (r *Report) addBundles(ctx context.Context, p metadata.ImageMetadataProvider, rules *mirror.Set, pullSecret []byte, bundles []*Bundle, options release.CheckOptions) error {
	var assembled []*fbc.Bundle
	options.Roles = map[string]release.Role{}
	for _, b := range bundles {
		assembled = append(assembled, b.assembled)
		for _, name := range b.RelatedImages {
			options.Roles[name] = cmp.Or(options.Roles[name], release.RelatedImage)
		}
		options.Roles[b.Image] = release.BundleImage // Some bundles list others among their related images.
	}
	delete(options.Roles, "")
	found, err := release.CheckImages(ctx, p, rules, slices.Sorted(maps.Keys(options.Roles)), pullSecret, options)
	if found == nil {
		return err
	}
	byName := map[string]release.ImageReport{}
	for _, image := range found.Components {
		byName[image.Image] = image
	}
	for _, b := range bundles {
		report := BundleReport{Bundle: b, Status: release.Present}
		for _, name := range b.Images() {
			if image := byName[name]; image.Status != release.Present {
				report.Lacking = append(report.Lacking, image)
				report.Status = (&release.Report{Components: report.Lacking}).Status()
			}
		}
		r.Bundles = append(r.Bundles, report)
	}
	r.Images.Components = append(r.Images.Components, found.Components...)
	for _, warning := range slices.Concat(found.Warnings, r.Catalog.assembled.Unmet(assembled)) {
		if !slices.Contains(r.Images.Warnings, warning) {
			r.Images.Warnings = append(r.Images.Warnings, warning)
		}
	}
	return err
}
