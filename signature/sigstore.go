package signature

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/signing"
	"github.com/releasemeta/releasemeta/metadata"
)

const imagesInFlight = 4

// addSigstore verifies root or, if that is an index, each wanted image under it.
func (r *Result) addSigstore(ctx context.Context, v *imageVerifier, root *metadata.Manifest) error {
	verdicts := oci.WalkIndexConcurrently(ctx, root, v, imagesInFlight)
	var undecided error
	for _, verdict := range verdicts {
		// One image that is certainly not signed settles it, whatever became of the others.
		if errors.Is(verdict.err, ErrUnsigned) {
			return fmt.Errorf("%w (nodes read only that tag, which cosign 3 writes only with --new-bundle-format=false)", verdict.err)
		}
		if errors.Is(verdict.err, ErrUntrusted) {
			return verdict.err
		}
		undecided = cmp.Or(undecided, verdict.err)
		for _, signature := range verdict.accepted {
			r.add(signature)
		}
	}
	if undecided != nil {
		return undecided
	}
	for _, want := range v.platforms {
		if !slices.ContainsFunc(verdicts, func(verdict imageVerdict) bool { return mayRunOn(verdict.entry, want) }) {
			return fmt.Errorf("%w: the index has no image for %s", metadata.ErrNoMatchingPlatform, printable.Short(oci.FormatPlatform(want)))
		}
	}
	if len(verdicts) == 0 {
		return fmt.Errorf("%w: the index lists no image", metadata.ErrNoMatchingPlatform)
	}
	return nil
}

// imageVerifier is the visitor that verifies each image of an index.
type imageVerifier struct {
	provider   metadata.ImageMetadataProvider
	pullSecret []byte
	asked      metadata.Reference
	policies   signing.Policies
	platforms  []ocispec.Platform
}

type imageVerdict struct {
	// entry is nil for an image that no index lists.
	entry    *ocispec.Descriptor
	accepted []Signature
	err      error
}

func mayRunOn(entry *ocispec.Descriptor, want ocispec.Platform) bool {
	return entry == nil || !oci.DeclaresPlatform(entry) || oci.RunsOn(*entry.Platform, want)
}

// Entries keeps only the digest and the platform, which are all that a node looks at. The index is not signed, so
// labelling an entry as an attestation or an artifact must not exempt it from verification.
func (*imageVerifier) Entries(m *metadata.Manifest) ([]ocispec.Descriptor, bool) {
	entries := make([]ocispec.Descriptor, len(m.Manifests))
	for i, entry := range m.Manifests {
		entries[i] = ocispec.Descriptor{MediaType: ocispec.MediaTypeImageManifest, Digest: entry.Digest, Platform: entry.Platform}
	}
	return entries, m.IsIndex()
}

func (v *imageVerifier) Select(entries []*ocispec.Descriptor) []*ocispec.Descriptor {
	return slices.DeleteFunc(entries, func(entry *ocispec.Descriptor) bool {
		return len(v.platforms) > 0 && !slices.ContainsFunc(v.platforms, func(want ocispec.Platform) bool { return mayRunOn(entry, want) })
	})
}

// Fetch stays with the place that served the index, as a node does.
func (v *imageVerifier) Fetch(ctx context.Context, index *metadata.Manifest, entry *ocispec.Descriptor) (*metadata.Manifest, error) {
	if entry.Digest.Validate() != nil {
		return nil, fmt.Errorf("%w: the index lists an invalid digest", metadata.ErrInvalidContent)
	}
	at := index.Location
	at.Digest = entry.Digest
	m, err := v.fetchDirectly(ctx, at)
	if err != nil {
		return nil, err
	}
	return m, checkDigest(m, at)
}

func (v *imageVerifier) fetchDirectly(ctx context.Context, at metadata.Reference) (*metadata.Manifest, error) {
	return v.provider.GetManifest(ctx, at.String(), v.pullSecret, metadata.Direct())
}

func (v *imageVerifier) Visit(ctx context.Context, leaf oci.IndexLeaf[*metadata.Manifest]) (verdicts []imageVerdict, stop bool) {
	verdict := imageVerdict{entry: leaf.Entry, err: leaf.FetchErr}
	if leaf.LimitErr != nil {
		verdict.err = fmt.Errorf("%w: %w", metadata.ErrInvalidContent, leaf.LimitErr)
	}
	if verdict.err == nil {
		var accepted []signing.Signature
		accepted, verdict.err = signing.VerifySigstore(ctx, v.fetchDirectly, v.asked, leaf.Manifest, v.policies)
		for _, s := range accepted {
			verdict.accepted = append(verdict.accepted, Signature{Kind: Sigstore, Digest: leaf.Manifest.Descriptor.Digest, Key: s.Key, Identity: s.Identity})
		}
	}
	if verdict.err != nil && leaf.Entry != nil && oci.DeclaresPlatform(leaf.Entry) {
		verdict.err = fmt.Errorf("%s: %w", printable.Short(oci.FormatPlatform(*leaf.Entry.Platform)), verdict.err)
	}
	return []imageVerdict{verdict}, false
}
