package resolve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
)

// pickPlatform returns the image, at or under root, that the query's platform should run.
func pickPlatform(ctx context.Context, root Document, query Query, needsConfig bool) (result, error) {
	picker := &platformPicker{imageRef: query.ImageRef, want: oci.DefaultPlatform(), needsConfig: needsConfig}
	if asked := query.Options.Platform; asked != nil {
		picker.want, picker.strict = *asked, true
	} else {
		picker.takesAny = query.Options.AnyPlatform
	}
	oci.WalkIndex(ctx, root, picker)

	found := picker.found
	switch {
	case found.manifest == nil && picker.err != nil:
		return result{}, picker.err
	case found.manifest == nil:
		have := cmp.Or(printable.Short(strings.Join(picker.others, ", ")), "no image at all")
		return result{}, picker.errorf(metadata.ErrNoMatchingPlatform, "want %s, have %s", oci.FormatPlatform(picker.want), have)
	case found.manifest != root:
		found.index = root
	}
	found.origin = found.manifest.Origin()
	if found.config != nil {
		found.origin.Stale = found.config.Origin().Stale
	}
	found.origin.Fetched = found.origin.Fetched || picker.fetched
	return found, nil
}

// platformPicker is the visitor that stops at the first image for the wanted platform.
type platformPicker struct {
	imageRef string
	want     ocispec.Platform
	// strict is false while the caller has named no platform and there may be only one image,
	// which is then taken whatever it is built for.
	strict bool
	// takesAny keeps it false, and tries the entries until one is there.
	takesAny    bool
	needsConfig bool

	found result
	// err ended the walk, or else is the first entry that was missing.
	err error
	// others are the platforms that did not match, for the error.
	others []string
	// fetched says that some document on the way took a request.
	fetched bool
}

func (p *platformPicker) Entries(document Document) ([]ocispec.Descriptor, bool) {
	m := document.Content().Manifest
	return m.Manifests, oci.IsIndex(m.MediaType)
}

func (p *platformPicker) Select(entries []*ocispec.Descriptor) []*ocispec.Descriptor {
	if p.takesAny {
		best := max(oci.BestEntry(entries, p.want), 0)
		return slices.Concat(entries[best:], entries[:best])
	}
	if len(entries) == 1 && !p.strict {
		return entries
	}
	p.strict = true
	if best := oci.BestEntry(entries, p.want); best >= 0 {
		return entries[best : best+1]
	}
	// No entry says that it matches, but one that states no platform may.
	for _, entry := range entries {
		if oci.DeclaresPlatform(entry) {
			p.noteOther(*entry.Platform)
		}
	}
	return slices.DeleteFunc(entries, oci.DeclaresPlatform)
}

func (p *platformPicker) Fetch(ctx context.Context, index Document, entry *ocispec.Descriptor) (Document, error) {
	return p.fetchListed(ctx, index, entry, false)
}

func (p *platformPicker) Visit(ctx context.Context, leaf oci.IndexLeaf[Document]) (_ []struct{}, stop bool) {
	err := leaf.FetchErr
	if leaf.LimitErr != nil {
		err = p.errorf(metadata.ErrInvalidContent, "%v", leaf.LimitErr)
	}
	if err == nil {
		p.found, err = p.consider(ctx, leaf.Manifest, leaf.Entry)
		p.found.entry = leaf.Entry
	}
	switch {
	case err == nil:
		return nil, p.found.manifest != nil
	case errors.Is(err, metadata.ErrNotFound), p.takesAny && isMissingSomewhere(err):
		p.err = cmp.Or(p.err, err) // A mirror may have left this entry out, and hold the next.
		return nil, false
	}
	p.err = err
	return nil, true
}

// consider returns an image if it is the wanted one. Its config decides where its entry has not.
func (p *platformPicker) consider(ctx context.Context, image Document, entry *ocispec.Descriptor) (result, error) {
	chosen := !p.strict || entry != nil && oci.DeclaresPlatform(entry)
	if chosen && !p.needsConfig {
		return result{manifest: image}, nil
	}
	manifest := image.Content().Manifest
	descriptor := manifest.Config
	switch {
	case oci.IsImage(manifest.MediaType, descriptor.MediaType):
	case chosen || entry == nil:
		return result{}, p.errorf(metadata.ErrInvalidContent, "it is not an image: its config is %s", printable.Quote(descriptor.MediaType))
	default:
		return result{}, nil
	}
	config, err := p.fetchListed(ctx, image, descriptor, true)
	if err != nil {
		return result{}, err
	}
	if have := config.Content().Config.Platform; !chosen && !oci.RunsOn(have, p.want) {
		p.noteOther(have)
		return result{}, nil
	}
	return result{manifest: image, config: config}, nil
}

// fetchListed fetches what a descriptor in parent describes. As on a node, the right digest
// outranks a wrong size.
func (p *platformPicker) fetchListed(ctx context.Context, parent Document, d *ocispec.Descriptor, isConfig bool) (Document, error) {
	limit, fetch := int64(oci.MaxManifestSize), Document.Manifest
	if isConfig {
		limit, fetch = oci.MaxConfigSize, Document.Config
	}
	if d.Size > limit {
		return nil, p.errorf(metadata.ErrInvalidContent, "%s is larger than the limit of %d MiB", describe(d, isConfig), limit>>20)
	}
	document, err := fetch(parent, ctx, d)
	if err != nil {
		if errors.Is(err, metadata.ErrNotFound) {
			err.Detail = describe(d, isConfig) + " is listed, but missing"
		}
		return nil, err
	}
	p.fetched = p.fetched || document.Origin().Fetched
	return document, nil
}

func describe(d *ocispec.Descriptor, isConfig bool) string {
	switch {
	case isConfig:
		return fmt.Sprintf("the config %s", d.Digest)
	case oci.DeclaresPlatform(d):
		return fmt.Sprintf("the %s manifest %s", printable.Short(oci.FormatPlatform(*d.Platform)), d.Digest)
	}
	return fmt.Sprintf("the manifest %s", d.Digest)
}

func (p *platformPicker) noteOther(other ocispec.Platform) {
	if name := oci.FormatPlatform(other); !slices.Contains(p.others, name) {
		p.others = append(p.others, name)
	}
}

func (p *platformPicker) errorf(class error, format string, args ...any) error {
	return &metadata.Error{Ref: p.imageRef, Err: class, Detail: fmt.Sprintf(format, args...)}
}

// isMissingSomewhere also holds when a mirror lacks the image and the source, asked next, fails in another way.
func isMissingSomewhere(err error) bool {
	lookup, ok := errors.AsType[*metadata.Error](err)
	isNotFound := func(attempt metadata.Attempt) bool { return errors.Is(attempt.Err, metadata.ErrNotFound) }
	return errors.Is(err, metadata.ErrNotFound) || ok && slices.ContainsFunc(lookup.Attempts, isNotFound)
}
