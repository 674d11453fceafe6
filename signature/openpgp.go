package signature

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/signing"
	"github.com/releasemeta/releasemeta/signature/internal/pgp"
)

// keyring is satisfied by a signature from any one of its keys.
type keyring struct {
	// name is its key in the verification ConfigMap, or empty.
	name string
	keys pgp.Keyring
}

// keyringSearch is the search for a signature that satisfies one keyring.
type keyringSearch struct {
	keyring
	accepted   *Signature
	rejections signing.Rejections
}

// addOpenPGP finds a signature of r.Digest for each keyring.
func (r *Result) addOpenPGP(ctx context.Context, keyrings []keyring, stores []Store) error {
	searches := make([]keyringSearch, len(keyrings))
	for i := range searches {
		searches[i].keyring = keyrings[i]
	}
	isOpen := func(s keyringSearch) bool { return s.accepted == nil }
	var storeErr error
	for _, store := range stores {
		signatures, err := readStore(ctx, store, r.Digest)
		storeErr = cmp.Or(storeErr, err)
		for i := range searches {
			searches[i].try(signatures, r.Digest)
		}
		if !slices.ContainsFunc(searches, isOpen) {
			for _, search := range searches {
				r.add(*search.accepted)
			}
			return nil
		}
	}
	return searches[slices.IndexFunc(searches, isOpen)].failure(r.Digest, storeErr)
}

// readStore returns a store's distinct signatures. With an error, they are those that it could read.
func readStore(ctx context.Context, store Store, d digest.Digest) ([][]byte, error) {
	signatures, err := store.Signatures(ctx, d)
	var distinct signing.Distinct
	err = cmp.Or(distinct.Add(signatures...), err)
	return distinct, err
}

func (s *keyringSearch) try(signatures [][]byte, d digest.Digest) {
	for i := 0; i < len(signatures) && s.accepted == nil; i++ {
		var identity string
		claim, fingerprint, err := s.keys.Verify(signatures[i])
		if err == nil {
			identity, err = signing.CheckClaim(claim, signing.Atomic, d)
		}
		if err != nil {
			s.rejections.Add(err)
			continue
		}
		s.accepted = &Signature{Kind: OpenPGP, Digest: d, Key: fingerprint, Identity: printable.Short(identity)}
	}
}

// failure returns the error for an unsatisfied keyring. If a store failed, it is neither [ErrUnsigned] nor
// [ErrUntrusted], since that store may hold a valid signature.
func (s *keyringSearch) failure(d digest.Digest, storeErr error) error {
	switch {
	case storeErr != nil && len(s.rejections) > 0:
		return fmt.Errorf("cannot read all its signatures: %w (%s)", storeErr, s.rejections)
	case storeErr != nil:
		return fmt.Errorf("cannot read its signatures: %w", storeErr)
	case len(s.rejections) == 0:
		return fmt.Errorf("%w: no store has one for %s", ErrUnsigned, d)
	case s.name == "":
		return fmt.Errorf("%w: %s", ErrUntrusted, s.rejections)
	}
	return fmt.Errorf("%w for the keyring %s: %s", ErrUntrusted, s.name, s.rejections)
}
