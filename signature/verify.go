// Package signature verifies who signed an image, with no access to the internet.
//
// OpenPGP signatures are verified as OpenShift's cluster-version operator verifies a release, and
// come from a [Store]. Sigstore signatures are verified with a public key, as a node verifies an
// image, and come from the registry or mirror that serves the image. The [Keys] decide which kind is
// needed.
package signature

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/signing"
	"github.com/releasemeta/releasemeta/metadata"
)

// The classes of failure. Test for them with [errors.Is], or name them with [metadata.Reason].
var (
	// ErrUnsigned means that every place answered, and none has a signature for the image.
	ErrUnsigned = signing.ErrUnsigned
	// ErrUntrusted means that there are signatures, but none is a trusted key's valid signature of
	// this image. It also means that no key is trusted for the image at all.
	ErrUntrusted = signing.ErrUntrusted
	// ErrUnsupported means that a key or a policy is of a kind that cannot be verified, such as keyless.
	ErrUnsupported = signing.ErrUnsupported
	// ErrNoStore means that there are OpenPGP keys, and no [Store] to look for signatures in.
	ErrNoStore = errclass.New("NoStore", "OpenPGP keys need a signature store")
)

// Options says whom [Verify] trusts, and where it looks.
type Options struct {
	// Keys are the trusted keys. They are required.
	Keys *Keys
	// Stores are searched for OpenPGP signatures in order, until every keyring is satisfied.
	Stores []Store
	// Platforms are those of an index whose images need a sigstore signature. The default is all.
	// An OpenPGP signature is of the index itself, and so covers every platform.
	Platforms []ocispec.Platform
}

// Result describes an image that has been verified.
type Result struct {
	// Digest is what the reference named. Use it from here on, since a tag may move.
	Digest digest.Digest
	// Signatures has one for each keyring, and then one for each platform's image and policy. A
	// signature that satisfies several is listed once.
	Signatures []Signature
}

// Kind is a signature's format.
type Kind string

// The kinds of signature.
const (
	OpenPGP  Kind = "openpgp"
	Sigstore Kind = "sigstore"
)

// Signature is a signature that was accepted.
type Signature struct {
	// Kind is its format.
	Kind Kind
	// Digest is the manifest or index that it signs.
	Digest digest.Digest
	// Key is the fingerprint of the key: for OpenPGP the primary key's, in upper-case hex, and for
	// sigstore "sha256:" and the hash of the key's DER form.
	Key string
	// Identity is the image name that the signer stated. It is safe to print. For OpenPGP it is not
	// compared with the reference, so it is what tells which release a tag has led to.
	Identity string
}

// Verify returns a nil error only if imageRef has all the signatures that the keys call for.
// [ErrUnsigned] and [ErrUntrusted] say that it has not. Any other error means that Verify could not
// tell, as when a registry or a store is down.
//
// With a reference by digest and only OpenPGP keys, p is not used and may be nil.
func Verify(ctx context.Context, p metadata.ImageMetadataProvider, imageRef string, pullSecret []byte, options Options) (*Result, error) {
	ref, err := metadata.ParseReference(imageRef)
	if err != nil {
		return nil, err
	}
	result, err := verify(ctx, p, ref, pullSecret, options)
	if _, namesImage := err.(*metadata.Error); err != nil && !namesImage { //nolint:errorlint // A wrapped one may name another image.
		err = fmt.Errorf("%s: %w", ref, err)
	}
	return result, err
}

func verify(ctx context.Context, p metadata.ImageMetadataProvider, ref metadata.Reference, pullSecret []byte, options Options) (*Result, error) {
	keys := options.Keys
	switch {
	case keys == nil || len(keys.keyrings) == 0 && !keys.needSigstore():
		return nil, errors.New("no key is given")
	case len(keys.keyrings) > 0 && len(options.Stores) == 0:
		return nil, ErrNoStore
	}
	policies, err := keys.policiesFor(ref)
	if err != nil {
		return nil, err
	}
	result := &Result{Digest: ref.Digest}
	var root *metadata.Manifest
	if ref.Digest == "" || len(policies) > 0 {
		if p == nil {
			return nil, errors.New("a tag or a sigstore key needs a provider")
		}
		if root, err = p.GetManifest(ctx, ref.String(), pullSecret); err != nil {
			return nil, err
		}
		if err := checkDigest(root, ref); err != nil {
			return nil, err
		}
		result.Digest = root.Descriptor.Digest
	}
	if len(keys.keyrings) > 0 {
		if err := result.addOpenPGP(ctx, keys.keyrings, options.Stores); err != nil {
			return nil, err
		}
	}
	if len(policies) > 0 {
		walker := &imageVerifier{provider: p, pullSecret: pullSecret, asked: ref, policies: policies, platforms: options.Platforms}
		if err := result.addSigstore(ctx, walker, root); err != nil {
			return nil, err
		}
	}
	return result, nil
}

// checkDigest checks that a manifest is the one asked for, so that a faulty provider cannot make one image's
// signatures count for another.
func checkDigest(m *metadata.Manifest, asked metadata.Reference) error {
	if d := m.Descriptor.Digest; d.Validate() != nil || asked.Digest != "" && d != asked.Digest {
		return &metadata.Error{Ref: asked.String(), Err: metadata.ErrInvalidContent, Detail: "the provider returned a manifest with another digest"}
	}
	return nil
}

func (r *Result) add(signature Signature) {
	if !slices.Contains(r.Signatures, signature) {
		r.Signatures = append(r.Signatures, signature)
	}
}
