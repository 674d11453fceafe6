package signing

import (
	"slices"

	"github.com/releasemeta/releasemeta/internal/resolve"
	"github.com/releasemeta/releasemeta/metadata"
)

// NodePolicy is the policy.json that the machine-config-operator writes for a cluster.
type NodePolicy struct {
	// Allowed and Blocked are the scopes in the cluster's Image object.
	Allowed, Blocked []string
	// Exempt is a repository that is accepted though it is blocked, or is empty.
	Exempt string
	Signed Policies
}

// For returns the policies that an image must be signed for, or why it is refused. Only the most specific scope
// counts. ref is the name that is asked for, and not a mirror's.
func (p NodePolicy) For(ref metadata.Reference) (required Policies, refusal string) {
	for _, scope := range scopesOf(resolve.AsPulled(ref)) {
		isAccepted := scope == p.Exempt || slices.Contains(p.Allowed, scope)
		if slices.Contains(p.Blocked, scope) && scope != p.Exempt {
			return nil, "the cluster's Image object has " + scope + " in blockedRegistries, which refuses its images even from a mirror: " +
				"take it out, and give the mirror set NeverContactSource"
		}
		if required := p.Signed.withScope(scope); len(required) > 0 || isAccepted {
			return required, ""
		}
	}
	if len(p.Allowed) > 0 {
		return nil, "the cluster's Image object has allowedRegistries, which go by an image's own name and not the mirror's: add " + ref.Registry
	}
	return nil, ""
}

// IsBlocked reports whether any blocked scope covers a name.
func (p NodePolicy) IsBlocked(ref metadata.Reference) bool {
	return slices.ContainsFunc(scopesOf(ref), func(scope string) bool { return slices.Contains(p.Blocked, scope) })
}
