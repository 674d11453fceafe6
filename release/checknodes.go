package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/batch"
	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/signing"
	"github.com/releasemeta/releasemeta/internal/sitefile"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
)

// Nodes is what a cluster adds to its mirror rules. Package cluster reads it from the cluster's objects.
type Nodes struct {
	// Release is the image that the cluster runs. Nodes pull from its repository even if that is blocked. The default
	// is in [Repository].
	Release string
	// ImagePolicies has the cluster's ClusterImagePolicy objects, as JSON or YAML. An image that lacks a signature that
	// they demand is missing.
	ImagePolicies []byte
}

// newNodePolicy returns the policy that a cluster's nodes have. nodes may be nil.
func newNodePolicy(rules *mirror.Set, nodes *Nodes) (policy signing.NodePolicy, err error) {
	nodes = cmp.Or(nodes, &Nodes{})
	objects, err := sitefile.ParseObjects(nodes.ImagePolicies)
	for i := 0; i < len(objects) && err == nil; i++ {
		var signed signing.Policy
		signed, err = signing.ParsePolicy(objects[i])
		policy.Signed = append(policy.Signed, signed)
	}
	if err != nil {
		return policy, fmt.Errorf("the option Nodes: %w", err)
	}
	running, err := metadata.ParseReference(cmp.Or(nodes.Release, Repository))
	if err != nil {
		return policy, err
	}
	running.Tag, running.Digest = "", digest.FromString("") // Any digest leads to the same mirrors.
	policy.Allowed, policy.Blocked = rules.RegistrySources()
	isUsableMirror := func(c mirror.Candidate) bool { return c.Mirror && !policy.IsBlocked(c.Ref) }
	if policy.IsBlocked(running) && slices.ContainsFunc(rules.Candidates(running), isUsableMirror) {
		policy.Exempt = running.Name()
	}
	return policy, nil
}

func refusal(ref metadata.Reference, why string) error {
	return &metadata.Error{Ref: ref.String(), Err: errclass.ErrRefusedByNodes, Detail: why}
}

// checkNodesLogin asks a mirror that has served an image once more, as a node would log in, if that is different. An
// image on its own host is left alone, since there kubelet finds the login, and is as lenient as a look-up.
func (c *checker) checkNodesLogin(ctx context.Context, s *subject, place metadata.Reference) error {
	nodesSecret, why := c.nodesView.Differs(place.Registry, place.Repository)
	if why == "" || place.Registry == s.pulledAs.Registry {
		return nil
	}
	_, err := c.logins.Do(place.Name(), func() (none struct{}, err error) {
		defer c.slots.acquire()()
		_, err = c.provider.GetManifest(ctx, place.String(), nodesSecret, c.directly(place), metadata.Fresh())
		return none, err
	})
	if errors.Is(err, metadata.ErrUnauthorized) || errors.Is(err, metadata.ErrNotFound) {
		return refusal(place, "a node would be refused: "+why)
	}
	return err
}

// fallbackWarnings names the registries where the check needed something that only this machine is known to have.
func (c *checker) fallbackWarnings(images []*subject) (warnings []string) {
	hosts := map[string]bool{}
	for _, s := range images {
		if s.root != nil {
			hosts[s.root.Location.Registry] = true
		}
	}
	for _, host := range slices.Sorted(maps.Keys(hosts)) {
		used := func(fallback batch.Fallback) bool { return c.job.UsedFallback(address.CanonicalHost(host), fallback) }
		if used(batch.SystemRootsDespiteCAs) || c.Nodes != nil && used(batch.SystemRoots) {
			warnings = append(warnings, "only this machine's own roots vouch for the certificate of "+printable.Short(host)+", and none of the CAs that were given: a node may not trust it")
		}
		if c.Nodes != nil && used(batch.LocalLogin) {
			warnings = append(warnings, "this machine's own login was used for "+printable.Short(host)+", since the cluster's pull secret was not given: a node may be refused")
		}
	}
	return warnings
}
