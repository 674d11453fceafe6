package signing

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/resolve"
	"github.com/releasemeta/releasemeta/metadata"
)

// Signature is a signature that a policy has accepted.
type Signature struct {
	// Key is the SHA-256 of the key's DER form, and Identity the name that was signed.
	Key, Identity string
}

// VerifySigstore returns a signature of one single-platform image for each of the policies, which are those
// that [Policies.For] picked. asked is the name that led to the image, or to the index that lists it.
//
// An error that is none of this package's verdicts means that it could not tell.
func VerifySigstore(ctx context.Context, fetch Fetch, asked metadata.Reference, image *metadata.Manifest, policies Policies) ([]Signature, error) {
	if err := policies.Verifiable(); err != nil {
		return nil, err
	}
	signatures, err := fetchSignatures(ctx, fetch, image)
	if err != nil {
		return nil, err
	}
	accepted := make([]Signature, len(policies))
	for i, policy := range policies {
		if accepted[i], err = policy.firstAccepted(ctx, signatures, resolve.AsPulled(asked), image.Descriptor.Digest); err != nil {
			return nil, err
		}
	}
	return accepted, nil
}

// Verifiable returns an error if there is no policy, or if one is unsupported.
func (p Policies) Verifiable() error {
	if len(p) == 0 {
		return fmt.Errorf("%w: no %s has the image in its scopes", ErrUntrusted, PolicyKind)
	}
	for _, policy := range p {
		if policy.Unsupported != nil {
			return policy.Unsupported
		}
	}
	return nil
}

func (p Policy) firstAccepted(ctx context.Context, signatures []unverified, asked metadata.Reference, d digest.Digest) (Signature, error) {
	var rejections Rejections
	for _, signature := range signatures {
		if err := ctx.Err(); err != nil { // Many signatures and many keys take seconds.
			return Signature{}, err
		}
		accepted, err := p.check(signature, asked, d)
		if err == nil {
			return accepted, nil
		}
		rejections.Add(err)
	}
	if p.Name == "" {
		return Signature{}, fmt.Errorf("%w: %s", ErrUntrusted, rejections)
	}
	return Signature{}, fmt.Errorf("%w for the policy %s: %s", ErrUntrusted, p.Name, rejections)
}

func (p Policy) check(signature unverified, asked metadata.Reference, d digest.Digest) (Signature, error) {
	value, err := base64.StdEncoding.DecodeString(signature.value)
	if err != nil || len(value) == 0 {
		return Signature{}, errors.New("has no value in base64")
	}
	signer := slices.IndexFunc(p.keys, func(key PublicKey) bool { return key.verifies(signature.claim, value) })
	if signer < 0 {
		return Signature{}, errors.New("is by another key, or was altered")
	}
	identity, err := CheckClaim(signature.claim, Cosign, d)
	if err != nil {
		return Signature{}, err
	}
	switch signed, err := reference.ParseNormalizedNamed(identity); {
	case err == nil && p.identity(asked, signed):
		return Signature{Key: p.keys[signer].fingerprint, Identity: identity}, nil
	case identity == asked.Name():
		return Signature{}, errors.New("names only the repository, which needs the matchPolicy MatchRepository")
	}
	return Signature{}, fmt.Errorf("is for another name, %s", printable.Short(identity))
}
