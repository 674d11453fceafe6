package signing

import (
	"errors"
	"fmt"
	"strings"

	"github.com/distribution/reference"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
)

// identityRule reports whether a signature that names signed is good for the image that was asked for.
type identityRule func(asked metadata.Reference, signed reference.Named) bool

// signedIdentity is a policy's spec.policy.signedIdentity.
type signedIdentity struct {
	MatchPolicy     string `json:"matchPolicy"`
	ExactRepository struct {
		Repository string `json:"repository"`
	} `json:"exactRepository"`
	RemapIdentity struct {
		Prefix       string `json:"prefix"`
		SignedPrefix string `json:"signedPrefix"`
	} `json:"remapIdentity"`
}

func (s signedIdentity) rule() (identityRule, error) {
	switch s.MatchPolicy {
	case "", "MatchRepoDigestOrExact":
		return matchRepoDigestOrExact, nil
	case "MatchRepository":
		return matchRepository, nil
	case "ExactRepository":
		want, err := reference.ParseNormalizedNamed(s.ExactRepository.Repository)
		if err != nil {
			return nil, errors.New("exactRepository.repository is not a repository")
		}
		return func(_ metadata.Reference, signed reference.Named) bool { return signed.Name() == want.Name() }, nil
	case "RemapIdentity":
		if s.RemapIdentity.Prefix == "" || s.RemapIdentity.SignedPrefix == "" {
			return nil, errors.New("remapIdentity needs a prefix and a signedPrefix")
		}
		return s.matchRemapped, nil
	}
	return nil, fmt.Errorf("%w: the matchPolicy %s is unknown", ErrUnsupported, printable.Quote(s.MatchPolicy))
}

func matchRepository(asked metadata.Reference, signed reference.Named) bool {
	return signed.Name() == asked.Name()
}

func matchRepoDigestOrExact(asked metadata.Reference, signed reference.Named) bool {
	if asked.Digest != "" {
		return !reference.IsNameOnly(signed) && matchRepository(asked, signed)
	}
	return signed.String() == asked.String()
}

// matchWithoutPolicy is the rule for a key that comes with none. It is a node's default, and also
// lets a signature name just the repository, as cosign's do.
func matchWithoutPolicy(asked metadata.Reference, signed reference.Named) bool {
	return matchRepoDigestOrExact(asked, signed) || signed.String() == asked.Name()
}

func (s signedIdentity) matchRemapped(asked metadata.Reference, signed reference.Named) bool {
	if prefix := s.RemapIdentity.Prefix; strings.HasPrefix(asked.Name()+"/", prefix+"/") {
		remapped := s.RemapIdentity.SignedPrefix + strings.TrimPrefix(asked.Name(), prefix)
		asked.Registry, asked.Repository, _ = strings.Cut(remapped, "/")
	}
	return matchRepoDigestOrExact(asked, signed)
}
