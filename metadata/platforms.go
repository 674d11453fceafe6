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
	"github.com/releasemeta/releasemeta/internal/platform"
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
	if known, err := platforms.Parse(word); err == nil && known.Architecture == platform.Normalize(ocispec.Platform{Architecture: word}).Architecture {
		full = "linux/" + s
	}
	parts := platformPattern.FindStringSubmatch(full)
	if parts == nil {
		return ocispec.Platform{}, fmt.Errorf(
			"invalid platform %s: want os/architecture[/variant], or an architecture such as arm64 or x86_64", printable.Quote(s))
	}
	return platform.Normalize(ocispec.Platform{OS: parts[1], OSVersion: parts[2], Architecture: parts[3], Variant: parts[4]}), nil
}

// Platforms returns the platforms that imageRef has an image for: normalised, each once, in the
// order of its index. Attestations do not count. A platform that the index lists is returned
// whether or not its image was mirrored. [ForPlatform] has no effect here.
func Platforms(ctx context.Context, p ImageMetadataProvider, imageRef string, pullSecret []byte, opts ...Option) ([]ocispec.Platform, error) {
	anyPlatform := func(o *Options) { o.Platform = nil }
	lister := platformLister{provider: p, imageRef: imageRef, pullSecret: pullSecret}
	err := lister.visit(ctx, imageRef, append(slices.Clip(opts), anyPlatform), 0)
	if err != nil {
		return nil, err
	}
	return lister.found, nil
}

type platformLister struct {
	provider   ImageMetadataProvider
	imageRef   string
	pullSecret []byte
	walk       oci.Walk
	found      []ocispec.Platform
}

func (l *platformLister) visit(ctx context.Context, imageRef string, opts []Option, depth int) error {
	manifest, err := l.provider.GetManifest(ctx, imageRef, l.pullSecret, opts...)
	if err != nil {
		return err
	}
	return l.list(ctx, manifest, imageRef, opts, depth)
}

func (l *platformLister) list(ctx context.Context, manifest *Manifest, imageRef string, opts []Option, depth int) error {
	if manifest.IsIndex() {
		return l.listEntries(ctx, manifest, opts, depth)
	}
	if depth > 0 && !oci.IsConfig(manifest.Config.MediaType) {
		return nil // An artifact that its index entry did not give away.
	}
	config, err := l.provider.ImageMetadata(ctx, imageRef, l.pullSecret, opts...)
	if err == nil {
		l.add(config.Platform)
	}
	return err
}

func (l *platformLister) listEntries(ctx context.Context, index *Manifest, opts []Option, depth int) error {
	if err := l.walk.Enter(index.Manifests, depth); err != nil {
		return &Error{Ref: l.imageRef, Err: ErrInvalidContent, Detail: err.Error()}
	}
	var missing error
	for i := range index.Manifests {
		switch entry := &index.Manifests[i]; {
		case !oci.Runnable(entry):
		case platform.Declared(entry):
			l.add(*entry.Platform)
		default:
			// An entry that was left out of the mirror cannot tell, and is no reason to hide the rest.
			if err := l.listChild(ctx, index, entry, opts, depth+1); errors.Is(err, ErrNotFound) {
				missing = err
			} else if err != nil {
				return err
			}
		}
	}
	if len(l.found) > 0 {
		return nil
	}
	return missing
}

// listChild looks beside the index first, because a rule for tags alone does not lead a digest
// to the mirror that served the tag.
func (l *platformLister) listChild(ctx context.Context, index *Manifest, entry *ocispec.Descriptor, opts []Option, depth int) error {
	beside, named := index.Location, index.Ref
	beside.Digest, named.Digest = entry.Digest, entry.Digest
	direct := append(slices.Clip(opts), Direct())
	child, err := l.provider.GetManifest(ctx, beside.String(), l.pullSecret, direct...)
	if err != nil {
		return l.visit(ctx, named.String(), opts, depth)
	}
	return l.list(ctx, child, beside.String(), direct, depth)
}

func (l *platformLister) add(p ocispec.Platform) {
	p = platform.Normalize(p)
	same := func(other ocispec.Platform) bool {
		return other.OS == p.OS && other.Architecture == p.Architecture && other.Variant == p.Variant && other.OSVersion == p.OSVersion
	}
	if p.Architecture != "" && p.Architecture != "unknown" && !slices.ContainsFunc(l.found, same) {
		l.found = append(l.found, p)
	}
}
