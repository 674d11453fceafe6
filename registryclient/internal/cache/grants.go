package cache

import (
	"errors"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/pullsecret"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient/internal/failover"
)

type contentKey struct {
	place  address.Place
	digest digest.Digest
	// kind keeps bytes that were read as a config from being served as a manifest.
	kind oci.Kind
}

// grantKey is a credential's question: one target, from one list of candidates.
type grantKey struct {
	credential pullsecret.ID
	candidates candidatesID
	target     failover.Target
}

// grant records that a candidate let a credential read a target, and what the target was.
type grant struct {
	// rank is the candidate's position in the rules' order.
	rank   int
	digest digest.Digest
	// asked is when the request that proved it was begun.
	asked      time.Time
	generation uint64
	// inOutage says that it has been served stale, so the next caller gets it after one failed try.
	inOutage bool
}

type missingKey struct {
	credential pullsecret.ID
	contentKey
}

type generationKey struct {
	credential pullsecret.ID
	place      address.Place
}

func (v *view) grantKey(target failover.Target) grantKey {
	return grantKey{v.credential.ID, v.route.key, target}
}

func (v *view) content(at address.Place, d digest.Digest, kind oci.Kind) *oci.Content {
	held, _ := v.cache.contents.Get(contentKey{at, d, kind})
	return held
}

// recall returns the last grant for a target, however old, unless a refusal has invalidated it. The
// content is nil if it has been evicted.
func (v *view) recall(target failover.Target) (last grant, content *oci.Content, ok bool) {
	if last, ok = v.cache.grants.Get(v.grantKey(target)); !ok || !v.holds(last) {
		return grant{}, nil, false
	}
	return last, v.content(v.route.candidates[last.rank].Place, last.digest, target.Kind), true
}

// holds reports whether a grant's place has not refused the credential since.
func (v *view) holds(g grant) bool {
	generation, _ := v.cache.generations.Get(generationKey{v.credential.ID, v.route.candidates[g.rank].Place})
	return generation == g.generation
}

// keep stores content that a candidate has just supplied, and returns the grant for it, which is
// not recorded yet.
func (v *view) keep(from failover.Candidate, kind oci.Kind, content *oci.Content, asked time.Time) grant {
	c, tenant := v.cache, v.credential.ID
	key := contentKey{from.Place, content.Digest, kind}
	c.contents.GetOrPut(tenant, key, content, from.Size()+content.Footprint())
	c.contents.Share(key, tenant)
	c.missing.Remove(missingKey{tenant, key})
	generation := c.generations.GetOrPut(tenant, generationKey{tenant, from.Place}, c.lastGeneration.Add(1), from.Size())
	return grant{rank: from.Rank, digest: content.Digest, asked: asked, generation: generation}
}

// record stores a grant, unless there is one from a request that began later.
func (v *view) record(target failover.Target, g grant) {
	size := len(target.Tag) + len(g.digest)
	v.cache.grants.PutUnless(v.credential.ID, v.grantKey(target), g, size, func(present grant) bool { return present.asked.After(g.asked) })
}

// revokeRefused invalidates all of the credential's grants at each place that has refused it.
func (v view) revokeRefused(failures []failover.Failure) {
	for _, f := range failures {
		if errors.Is(f.Err, metadata.ErrUnauthorized) {
			v.cache.generations.Remove(generationKey{v.credential.ID, f.Candidate.Place})
		}
	}
}

// forgetMissing erases the credential's grant for a target at each place that no longer has it. The
// content stays for other tenants, since some registries say "not found" to a login that is revoked.
func (v *view) forgetMissing(target failover.Target, failures []failover.Failure) {
	for _, f := range failures {
		if !errors.Is(f.Err, metadata.ErrNotFound) {
			continue
		}
		at := f.Candidate
		v.cache.grants.RemoveIf(v.grantKey(target), func(g grant) bool { return g.rank == at.Rank })
		if v.content(at.Place, target.Digest, target.Kind) != nil {
			key := missingKey{v.credential.ID, contentKey{at.Place, target.Digest, target.Kind}}
			v.cache.missing.GetOrPut(key.credential, key, struct{}{}, at.Size()+len(target.Digest))
		}
	}
}
