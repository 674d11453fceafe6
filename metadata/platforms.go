package metadata

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/containerd/platforms"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/printable"
)

// platformPattern is os[(version)]/architecture[/variant].
var platformPattern = regexp.MustCompile(`^([\w-]+)(?:\(([\w.-]+)\))?/([\w-]+)(?:/([\w.-]+))?$`)

// ParsePlatform parses "os/architecture[/variant]", where the OS may be left out for Linux.
// It takes the kernel's names too, and normalises: "aarch64" and "linux/arm64/v8" are both
// linux/arm64. A Windows version is written "windows(10.0.20348)/amd64".
func ParsePlatform(s string) (ocispec.Platform, error) {
	full := s
	// containerd knows which single words are architectures, and takes the others for an OS.
	word, _, _ := strings.Cut(s, "/")
	if known, err := platforms.Parse(word); err == nil && known.Architecture == oci.NormalizePlatform(ocispec.Platform{Architecture: word}).Architecture {
		full = "linux/" + s
	}
	parts := platformPattern.FindStringSubmatch(full)
	if parts == nil {
		return ocispec.Platform{}, fmt.Errorf(
			"invalid platform %s: want os/architecture[/variant], or an architecture such as arm64 or x86_64", printable.Quote(s))
	}
	return oci.NormalizePlatform(ocispec.Platform{OS: parts[1], OSVersion: parts[2], Architecture: parts[3], Variant: parts[4]}), nil
}

// FormatPlatform is the reverse of [ParsePlatform]. Its result is normalised, such as "linux/arm64".
func FormatPlatform(p ocispec.Platform) string { return oci.FormatPlatform(p) }

// Platforms returns the platforms that imageRef has an image for: normalised, each once, in the
// order of its index. Attestations do not count. A platform that the index lists is returned
// whether or not its image was mirrored. [ForPlatform] has no effect here.
func Platforms(ctx context.Context, p ImageMetadataProvider, imageRef string, pullSecret []byte, opts ...Option) ([]ocispec.Platform, error) {
	anyPlatform := func(o *Options) { o.Platform = nil }
	lister := &platformLister{provider: p, imageRef: imageRef, pullSecret: pullSecret}
	root, err := lister.get(ctx, imageRef, append(slices.Clip(opts), anyPlatform))
	if err != nil {
		return nil, err
	}
	var distinct []ocispec.Platform
	for _, found := range oci.WalkIndex(ctx, root, lister) {
		found = oci.NormalizePlatform(found)
		isSame := func(other ocispec.Platform) bool {
			return other.OS == found.OS && other.Architecture == found.Architecture && other.Variant == found.Variant && other.OSVersion == found.OSVersion
		}
		if found.Architecture != "" && found.Architecture != "unknown" && !slices.ContainsFunc(distinct, isSame) {
			distinct = append(distinct, found)
		}
	}
	// An entry that was left out of the mirror is no reason to hide the others.
	if lister.err != nil && (len(distinct) == 0 || !errors.Is(lister.err, ErrNotFound)) {
		return nil, lister.err
	}
	return distinct, nil
}

// platformLister is the visitor that finds the platform of every image in an index.
type platformLister struct {
	provider   ImageMetadataProvider
	imageRef   string
	pullSecret []byte

	// err is the last failure.
	err error
}

// namedManifest is a manifest with the name and options that led to it, which also lead to its
// config. The zero value stands for an entry that need not be fetched.
type namedManifest struct {
	*Manifest
	imageRef string
	opts     []Option
}

func (l *platformLister) get(ctx context.Context, imageRef string, opts []Option) (namedManifest, error) {
	manifest, err := l.provider.GetManifest(ctx, imageRef, l.pullSecret, opts...)
	return namedManifest{manifest, imageRef, opts}, err
}

func (l *platformLister) Entries(m namedManifest) ([]ocispec.Descriptor, bool) {
	if m.Manifest == nil {
		return nil, false
	}
	return m.Manifests, m.IsIndex()
}

func (l *platformLister) Select(entries []*ocispec.Descriptor) []*ocispec.Descriptor { return entries }

// Fetch first tries the repository that served the index. A tag-only mirror rule does not apply to digests, so a
// normal look-up could miss that mirror.
func (l *platformLister) Fetch(ctx context.Context, index namedManifest, entry *ocispec.Descriptor) (namedManifest, error) {
	if oci.DeclaresPlatform(entry) {
		return namedManifest{}, nil
	}
	beside, named := index.Location, index.Ref
	beside.Digest, named.Digest = entry.Digest, entry.Digest
	if child, err := l.get(ctx, beside.String(), append(slices.Clip(index.opts), Direct())); err == nil {
		return child, nil
	}
	return l.get(ctx, named.String(), index.opts)
}

func (l *platformLister) Visit(ctx context.Context, leaf oci.IndexLeaf[namedManifest]) (found []ocispec.Platform, stop bool) {
	err := leaf.FetchErr
	switch image := leaf.Manifest; {
	case err != nil:
	case leaf.LimitErr != nil:
		err = &Error{Ref: l.imageRef, Err: ErrInvalidContent, Detail: leaf.LimitErr.Error()}
	case image.Manifest == nil:
		return []ocispec.Platform{*leaf.Entry.Platform}, false
	case leaf.Entry != nil && !oci.IsImage(image.Descriptor.MediaType, image.Config.MediaType):
		return nil, false // An artifact, though its entry did not say so.
	default:
		var config *ocispec.Image
		if config, err = l.provider.ImageMetadata(ctx, image.imageRef, l.pullSecret, image.opts...); err == nil {
			return []ocispec.Platform{config.Platform}, false
		}
	}
	l.err = err
	return nil, !errors.Is(err, ErrNotFound)
}
