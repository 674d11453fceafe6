package sigstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/simplesigning"
	"github.com/releasemeta/releasemeta/metadata"
)

// Each signature is a layer of this type. Its blob is the claim, and this annotation signs the blob.
const (
	LayerType           = "application/vnd.dev.cosign.simplesigning.v1+json"
	SignatureAnnotation = "dev.cosignproject.cosign/signature"
)

// Fetch returns the manifest at exactly the place named, with no mirror rule applied.
type Fetch func(context.Context, metadata.Reference) (*metadata.Manifest, error)

// Tag returns the tag of the attachment: the manifest that lists the signatures of a digest.
func Tag(d digest.Digest) string { return simplesigning.Key(d) + ".sig" }

// Present returns nil if the place that served image has a whole attachment with a signature in it, and
// [simplesigning.ErrUnsigned] if it has none. It verifies nothing.
func Present(ctx context.Context, fetch Fetch, image *metadata.Manifest) error {
	attachment, _, err := fetchAttachment(ctx, fetch, image)
	if err != nil {
		return err
	}
	return statAll(ctx, attachment, attachment.Layers)
}

func statAll(ctx context.Context, attachment *metadata.Manifest, layers []ocispec.Descriptor) error {
	for _, layer := range layers {
		if err := attachment.Blobs.Stat(ctx, layer); err != nil {
			return err
		}
	}
	return nil
}

func isSignature(layer ocispec.Descriptor) bool { return layer.MediaType == LayerType }

// fetchAttachment returns an image's attachment, and those of its layers that are signatures.
func fetchAttachment(ctx context.Context, fetch Fetch, image *metadata.Manifest) (*metadata.Manifest, []ocispec.Descriptor, error) {
	at := image.Location
	at.Tag, at.Digest = Tag(image.Descriptor.Digest), ""
	attachment, err := fetch(ctx, at)
	if errors.Is(err, metadata.ErrNotFound) {
		return nil, nil, fmt.Errorf("%w: there is no %s", simplesigning.ErrUnsigned, at)
	}
	if err != nil {
		return nil, nil, err
	}
	layers := slices.DeleteFunc(slices.Clone(attachment.Layers), func(layer ocispec.Descriptor) bool { return !isSignature(layer) })
	switch {
	case attachment.Descriptor.MediaType != ocispec.MediaTypeImageManifest:
		return nil, nil, fmt.Errorf("%w: %s is not an OCI manifest, so nodes refuse it", simplesigning.ErrUnsigned, at)
	case len(layers) == 0:
		return nil, nil, fmt.Errorf("%w: %s lists none", simplesigning.ErrUnsigned, at)
	case len(attachment.Layers) > simplesigning.MaxSignatures:
		detail := fmt.Sprintf("it has more than the limit of %d signatures", simplesigning.MaxSignatures)
		return nil, nil, &metadata.Error{Ref: at.String(), Err: metadata.ErrInvalidContent, Detail: detail}
	}
	return attachment, layers, nil
}

// unverified is a signature as the registry has it.
type unverified struct {
	claim []byte
	// value is in base64.
	value string
}

// fetchSignatures fails if any one layer cannot be read, signature or not, as a node's pull does.
func fetchSignatures(ctx context.Context, fetch Fetch, image *metadata.Manifest) ([]unverified, error) {
	attachment, layers, err := fetchAttachment(ctx, fetch, image)
	if err != nil {
		return nil, err
	}
	if err := statAll(ctx, attachment, slices.DeleteFunc(slices.Clone(attachment.Layers), isSignature)); err != nil {
		return nil, err
	}
	signatures := make([]unverified, len(layers))
	for i, layer := range layers {
		signatures[i].value = layer.Annotations[SignatureAnnotation]
		if signatures[i].claim, err = readClaim(ctx, attachment, layer); err != nil {
			return nil, err
		}
	}
	return signatures, nil
}

func readClaim(ctx context.Context, attachment *metadata.Manifest, layer ocispec.Descriptor) ([]byte, error) {
	tooLarge := &metadata.Error{
		Ref: attachment.Location.String(), Err: metadata.ErrInvalidContent,
		Detail: fmt.Sprintf("a signature is over the limit of %d KiB", simplesigning.MaxSize>>10),
	}
	if layer.Size > simplesigning.MaxSize {
		return nil, tooLarge
	}
	blob, err := attachment.Blobs.Open(ctx, layer)
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	claim, err := io.ReadAll(io.LimitReader(blob, simplesigning.MaxSize+1))
	if len(claim) > simplesigning.MaxSize {
		return nil, tooLarge
	}
	return claim, err
}
