package signing

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/metadata"
)

// Each signature is a layer of this type. Its blob is the claim, and this annotation signs the blob.
const (
	LayerType           = "application/vnd.dev.cosign.simplesigning.v1+json"
	SignatureAnnotation = "dev.cosignproject.cosign/signature"
)

// The limits on one attachment. A blob costs a request, and a signature only arithmetic.
const (
	maxBlobs      = MaxSignatures
	maxSignatures = 1024
)

// Fetch returns the manifest at exactly the place named, with no mirror rule applied.
type Fetch func(context.Context, metadata.Reference) (*metadata.Manifest, error)

// SigstoreTag returns the tag of the attachment: the manifest that lists the signatures of a digest.
func SigstoreTag(d digest.Digest) string { return DigestKey(d) + ".sig" }

// SignedDigest is the inverse of [SigstoreTag].
func SignedDigest(tag string) (d digest.Digest, isSignature bool) {
	key, hasSuffix := strings.CutSuffix(tag, ".sig")
	d = digest.Digest(strings.Replace(key, "-", ":", 1))
	return d, hasSuffix && d.Validate() == nil
}

// FindSigstore returns nil if the place that served image has a whole attachment with a signature in it, and
// [ErrUnsigned] if it has none. It verifies nothing.
func FindSigstore(ctx context.Context, fetch Fetch, image *metadata.Manifest) error {
	found, err := fetchAttachment(ctx, fetch, image)
	if err != nil {
		return err
	}
	for _, blob := range found.blobs {
		if err := found.manifest.Blobs.Stat(ctx, blob); err != nil {
			return err
		}
	}
	return nil
}

// attachment is the manifest at a .sig tag, and what it lists, without repeats. Signing an image again adds a layer
// with the same blob, and with the same annotation too unless the algorithm is randomised, as ECDSA is.
type attachment struct {
	manifest *metadata.Manifest
	// blobs are those of all its layers, signatures or not.
	blobs      []ocispec.Descriptor
	signatures []listedSignature
}

type listedSignature struct {
	claim digest.Digest
	value string
}

func fetchAttachment(ctx context.Context, fetch Fetch, image *metadata.Manifest) (*attachment, error) {
	at := image.Location
	at.Tag, at.Digest = SigstoreTag(image.Descriptor.Digest), ""
	manifest, err := fetch(ctx, at)
	if errors.Is(err, metadata.ErrNotFound) {
		return nil, fmt.Errorf("%w: there is no %s", ErrUnsigned, at)
	}
	if err != nil {
		return nil, err
	}
	tooMany := func(limit int, what string) error {
		detail := fmt.Sprintf("it has more than the limit of %d different %s", limit, what)
		return &metadata.Error{Ref: at.String(), Err: metadata.ErrInvalidContent, Detail: detail}
	}
	found := newAttachment(manifest)
	switch {
	case manifest.Descriptor.MediaType != ocispec.MediaTypeImageManifest:
		return nil, fmt.Errorf("%w: %s is not an OCI manifest, so nodes refuse it", ErrUnsigned, at)
	case len(found.signatures) == 0:
		return nil, fmt.Errorf("%w: %s lists none", ErrUnsigned, at)
	case len(found.blobs) > maxBlobs:
		return nil, tooMany(maxBlobs, "blobs")
	case len(found.signatures) > maxSignatures:
		return nil, tooMany(maxSignatures, "signatures")
	}
	return found, nil
}

func newAttachment(manifest *metadata.Manifest) *attachment {
	a := &attachment{manifest: manifest}
	hasBlob, hasSignature := map[digest.Digest]bool{}, map[listedSignature]bool{}
	for _, layer := range manifest.Layers {
		if !hasBlob[layer.Digest] {
			hasBlob[layer.Digest] = true
			a.blobs = append(a.blobs, layer)
		}
		signature := listedSignature{layer.Digest, layer.Annotations[SignatureAnnotation]}
		if layer.MediaType == LayerType && !hasSignature[signature] {
			hasSignature[signature] = true
			a.signatures = append(a.signatures, signature)
		}
	}
	return a
}

func (a *attachment) isClaim(blob digest.Digest) bool {
	return slices.ContainsFunc(a.signatures, func(s listedSignature) bool { return s.claim == blob })
}

// unverified is a signature as the registry has it.
type unverified struct {
	claim []byte
	// value is in base64.
	value string
}

// fetchSignatures fails if any one layer cannot be read, signature or not, as a node's pull does.
func fetchSignatures(ctx context.Context, fetch Fetch, image *metadata.Manifest) ([]unverified, error) {
	found, err := fetchAttachment(ctx, fetch, image)
	if err != nil {
		return nil, err
	}
	claims := map[digest.Digest][]byte{}
	for _, blob := range found.blobs {
		if found.isClaim(blob.Digest) {
			claims[blob.Digest], err = readClaim(ctx, found.manifest, blob)
		} else {
			err = found.manifest.Blobs.Stat(ctx, blob)
		}
		if err != nil {
			return nil, err
		}
	}
	signatures := make([]unverified, len(found.signatures))
	for i, listed := range found.signatures {
		signatures[i] = unverified{claims[listed.claim], listed.value}
	}
	return signatures, nil
}

func readClaim(ctx context.Context, manifest *metadata.Manifest, layer ocispec.Descriptor) ([]byte, error) {
	tooLarge := &metadata.Error{
		Ref: manifest.Location.String(), Err: metadata.ErrInvalidContent,
		Detail: fmt.Sprintf("a signature is over the limit of %d KiB", MaxSignatureSize>>10),
	}
	if layer.Size > MaxSignatureSize {
		return nil, tooLarge
	}
	blob, err := manifest.Blobs.Open(ctx, layer)
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	claim, err := io.ReadAll(io.LimitReader(blob, MaxSignatureSize+1))
	if len(claim) > MaxSignatureSize {
		return nil, tooLarge
	}
	return claim, err
}
