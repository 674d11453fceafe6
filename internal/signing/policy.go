package signing

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/resolve"
	"github.com/releasemeta/releasemeta/internal/sitefile"
	"github.com/releasemeta/releasemeta/metadata"
)

const (
	// PolicyKind is the kind of the objects that [ParsePolicy] reads.
	PolicyKind = "ClusterImagePolicy"

	featureSetAnnotation = "release.openshift.io/feature-set"
	maxPolicies          = 64
)

// Policy requires a signature by any one of its keys.
type Policy struct {
	// Name is the object's name, or empty for [KeyPolicy]. It is safe to print.
	Name string
	// Scopes are the images, repositories, namespaces, hosts and wildcards that it covers.
	Scopes []string
	// Preview says that a cluster applies it only with a feature set other than the default.
	Preview bool
	// Unsupported, unless nil, says why it cannot be verified. It wraps [ErrUnsupported].
	Unsupported error

	keys     []PublicKey
	identity identityRule
}

// Policies are several policies, of which an image must satisfy all that apply.
type Policies []Policy

// KeyPolicy returns the policy for keys that come without one. It has no scopes.
func KeyPolicy(keys []PublicKey) Policy { return Policy{keys: keys, identity: matchWithoutPolicy} }

// PoliciesIn returns the ClusterImagePolicies among a payload's manifests, previews and unsupported
// ones included.
func PoliciesIn(manifests fs.FS) (Policies, error) {
	objects, err := payload.SearchManifests(manifests, PolicyKind)
	if err != nil {
		return nil, err
	}
	var policies Policies
	for _, object := range objects {
		if object.Kind() != PolicyKind {
			continue
		}
		policy, err := ParsePolicy(object)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", metadata.ErrInvalidContent, err)
		}
		policies = append(policies, policy)
		if len(policies) > maxPolicies {
			return nil, fmt.Errorf("%w: the payload has more than the limit of %d image policies", metadata.ErrInvalidContent, maxPolicies)
		}
	}
	return policies, nil
}

type policyObject struct {
	Spec struct {
		Scopes []string `json:"scopes"`
		Policy struct {
			RootOfTrust struct {
				PolicyType string `json:"policyType"`
				PublicKey  struct {
					KeyData      string `json:"keyData"`
					RekorKeyData string `json:"rekorKeyData"`
				} `json:"publicKey"`
			} `json:"rootOfTrust"`
			SignedIdentity signedIdentity `json:"signedIdentity"`
		} `json:"policy"`
	} `json:"spec"`
}

// ParsePolicy reads a ClusterImagePolicy. One that is valid but unsupported is no error, since it
// matters only to the images in its scopes.
func ParsePolicy(object sitefile.Value) (Policy, error) {
	policy := Policy{Name: printable.Short(object.Name())}
	if annotations := object.Annotations(); annotations.Has(featureSetAnnotation) {
		policy.Preview = !slices.Contains(strings.Split(annotations.Field(featureSetAnnotation).Text(), ","), "Default")
	}
	if err := policy.readSpec(object); err != nil {
		err = fmt.Errorf("%s %s: %w", PolicyKind, printable.Quote(object.Name()), err)
		if !errors.Is(err, ErrUnsupported) {
			return Policy{}, err
		}
		policy.Unsupported = err
	}
	return policy, nil
}

func (p *Policy) readSpec(object sitefile.Value) error {
	if strings.HasPrefix(object.Field("apiVersion").Text(), "policy.sigstore.dev/") {
		return fmt.Errorf("%w: it is for sigstore's policy controller, and not for OpenShift", ErrUnsupported)
	}
	decoded, err := sitefile.Decode[policyObject](object)
	if err != nil {
		return err
	}
	p.Scopes = decoded.Spec.Scopes
	root := decoded.Spec.Policy.RootOfTrust
	switch {
	case len(p.Scopes) == 0:
		return errors.New("it has no spec.scopes")
	case root.PolicyType == "":
		return errors.New("it has no spec.policy.rootOfTrust.policyType")
	case root.PolicyType != "PublicKey":
		return fmt.Errorf("%w: its policyType is %s, and only PublicKey can be verified, not keyless signatures or certificates",
			ErrUnsupported, printable.Quote(root.PolicyType))
	case root.PublicKey.RekorKeyData != "":
		return fmt.Errorf("%w: its rekorKeyData asks for proof from a transparency log", ErrUnsupported)
	}
	text, err := base64.StdEncoding.DecodeString(root.PublicKey.KeyData)
	if err != nil || len(text) == 0 {
		return errors.New("publicKey.keyData is missing, or is not base64")
	}
	key, err := ParsePublicKey(text)
	if err != nil {
		return err
	}
	p.keys = []PublicKey{key}
	p.identity, err = decoded.Spec.Policy.SignedIdentity.rule()
	return err
}

// InForce returns the policies that are not previews. Call it before [Policies.For].
func (p Policies) InForce() Policies {
	return slices.DeleteFunc(slices.Clone(p), func(policy Policy) bool { return policy.Preview })
}

// For returns the policies that apply to an image: those with the most specific scope that covers
// it. ref is the name that is asked for, and not a mirror's.
func (p Policies) For(ref metadata.Reference) Policies {
	for _, scope := range scopesOf(resolve.AsPulled(ref)) {
		if applying := p.withScope(scope); len(applying) > 0 {
			return applying
		}
	}
	return nil
}

func (p Policies) withScope(scope string) Policies {
	return slices.DeleteFunc(slices.Clone(p), func(policy Policy) bool { return !slices.Contains(policy.Scopes, scope) })
}

// scopesOf returns the scopes that cover an image, the most specific first.
func scopesOf(ref metadata.Reference) []string {
	scopes := []string{ref.String()}
	for name := ref.Name(); name != ""; name = name[:max(strings.LastIndexByte(name, '/'), 0)] {
		scopes = append(scopes, name)
	}
	host, _ := address.SplitHost(ref.Registry)
	for i, c := range host {
		if c == '.' {
			scopes = append(scopes, "*"+host[i:])
		}
	}
	return scopes
}
