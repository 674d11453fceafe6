package registryclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/platform"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
)

// resolved is the pieces that a look-up found. They belong together, because only the first was
// fetched by a name that can move.
type resolved struct {
	index, manifest, config piece
}

// resolve fetches what the reference names, and descends from it as far as is needed.
func (l *lookup) resolve(ctx context.Context, what need) (resolved, error) {
	named := target{digest: l.route.ref.Digest}
	if named.digest == "" {
		named.tag = l.route.ref.Tag
	}
	root, err := l.fetch(ctx, named, piece{})
	if err != nil {
		return resolved{}, l.withHint(err)
	}
	if what != needConfig && l.options.Platform == nil {
		return resolved{manifest: root}, nil
	}

	search := platformSearch{want: platform.Default(), needsConfig: what == needConfig}
	if search.strict = l.options.Platform != nil; search.strict {
		search.want = *l.options.Platform
	}
	found, err := l.descend(ctx, &search, root, nil, 0)
	if err != nil {
		return resolved{}, err
	}
	if found.manifest.content == nil {
		return resolved{}, l.errorf(metadata.ErrNoMatchingPlatform, "want %s, have %s", platform.Format(search.want), search.describeSeen())
	}
	if found.manifest.content != root.content {
		found.index = root
	}
	found.manifest.stale = found.manifest.stale || found.config.stale
	return found, nil
}

// platformSearch is the state of a descent to one platform's image.
type platformSearch struct {
	want ocispec.Platform
	// strict is false while the image found could be the only one there is.
	strict      bool
	needsConfig bool
	walk        oci.Walk
	// seen is what did not match, for the error.
	seen []string
}

// descend finds the wanted image at or under p, which entry describes unless p is the root. It
// returns nothing at all if there is none.
func (l *lookup) descend(ctx context.Context, search *platformSearch, p piece, entry *ocispec.Descriptor, depth int) (resolved, *metadata.Error) {
	if !oci.IsIndex(p.content.manifest.MediaType) {
		return l.consider(ctx, search, p, entry)
	}
	entries := p.content.manifest.Manifests
	if err := search.walk.Enter(entries, depth); err != nil {
		return resolved{}, l.errorf(metadata.ErrInvalidContent, "%v", err)
	}
	if only := onlyRunnable(entries); only != nil && !search.strict {
		return l.enter(ctx, search, p, only, depth)
	}
	search.strict = true
	if best := platform.Best(entries, search.want, oci.Runnable); best >= 0 {
		return l.enter(ctx, search, p, &entries[best], depth)
	}

	// No entry says that it matches, but one that says nothing may.
	var firstErr *metadata.Error
	for i := range entries {
		switch entry := &entries[i]; {
		case !oci.Runnable(entry):
		case platform.Declared(entry):
			search.see(*entry.Platform)
		default:
			found, err := l.enter(ctx, search, p, entry, depth)
			// Only an entry that was left out of the mirror is worth going past.
			if found.manifest.content != nil || err != nil && !errors.Is(err, metadata.ErrNotFound) {
				return found, err
			}
			firstErr = cmp.Or(firstErr, err)
		}
	}
	return resolved{}, firstErr
}

func (l *lookup) enter(ctx context.Context, search *platformSearch, index piece, entry *ocispec.Descriptor, depth int) (resolved, *metadata.Error) {
	child, err := l.fetchListed(ctx, index, entry, false)
	if err != nil {
		return resolved{}, err
	}
	child.stale = child.stale || index.stale
	return l.descend(ctx, search, child, entry, depth+1)
}

// consider returns an image if it is the wanted one. Its config decides where no entry has.
func (l *lookup) consider(ctx context.Context, search *platformSearch, image piece, entry *ocispec.Descriptor) (resolved, *metadata.Error) {
	chosen := !search.strict || entry != nil && platform.Declared(entry)
	if chosen && !search.needsConfig {
		return resolved{manifest: image}, nil
	}
	switch descriptor := image.content.manifest.Config; {
	case oci.IsConfig(descriptor.MediaType):
	case chosen || entry == nil:
		return resolved{}, l.errorf(metadata.ErrInvalidContent, "it is not an image: its config is %s", printable.Quote(descriptor.MediaType))
	default:
		return resolved{}, nil
	}
	config, err := l.fetchListed(ctx, image, image.content.manifest.Config, true)
	if err != nil {
		return resolved{}, err
	}
	if have := config.content.config.Platform; !chosen && !platform.Runs(have, search.want) {
		search.see(have)
		return resolved{}, nil
	}
	return resolved{manifest: image, config: config}, nil
}

// fetchListed fetches what a descriptor in parent describes.
func (l *lookup) fetchListed(ctx context.Context, parent piece, d *ocispec.Descriptor, isConfig bool) (piece, *metadata.Error) {
	limit := int64(oci.MaxManifestSize)
	if isConfig {
		limit = oci.MaxConfigSize
	}
	if d.Size > limit {
		return piece{}, l.errorf(metadata.ErrInvalidContent, "%s is larger than the limit of %d MiB", describe(d, isConfig), limit>>20)
	}
	p, err := l.fetch(ctx, target{digest: d.Digest, isConfig: isConfig}, parent)
	switch {
	case err != nil && errors.Is(err, metadata.ErrNotFound):
		err.Detail = describe(d, isConfig) + " is listed, but missing"
	case err != nil:
	case int64(len(p.content.raw)) != d.Size:
		err = l.errorf(metadata.ErrInvalidContent, "%s has %d bytes, but is listed with %d", describe(d, isConfig), len(p.content.raw), d.Size)
	}
	return p, err
}

func describe(d *ocispec.Descriptor, isConfig bool) string {
	switch {
	case isConfig:
		return fmt.Sprintf("the config %s", d.Digest)
	case platform.Declared(d):
		return fmt.Sprintf("the %s manifest %s", printable.Short(platform.Format(*d.Platform)), d.Digest)
	}
	return fmt.Sprintf("the manifest %s", d.Digest)
}

func onlyRunnable(entries []ocispec.Descriptor) *ocispec.Descriptor {
	var only *ocispec.Descriptor
	for i := range entries {
		if oci.Runnable(&entries[i]) {
			if only != nil {
				return nil
			}
			only = &entries[i]
		}
	}
	return only
}

func (s *platformSearch) see(p ocispec.Platform) {
	if name := platform.Format(p); !slices.Contains(s.seen, name) {
		s.seen = append(s.seen, name)
	}
}

func (s *platformSearch) describeSeen() string {
	return cmp.Or(printable.Short(strings.Join(s.seen, ", ")), "no image at all")
}
