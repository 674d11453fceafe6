package release

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/budget"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/pullsecret"
	"github.com/releasemeta/releasemeta/metadata"
)

// firstPatience is how long a tenant waits for another tenant's download while it makes no progress.
const firstPatience = time.Second

// payloadCache has one parsed copy of each payload, and the grants that say who may have it.
type payloadCache struct {
	// payloads is keyed by a hash of the image's layer digests. grants maps a manifest in a repository to that key.
	payloads *budget.Table[digest.Digest, *parsedPayload]
	grants   *budget.Table[grantKey, digest.Digest]

	// reads deduplicates concurrent calls with the same pull secret, and downloads does so across tenants.
	reads     async.Group[grantKey, *tenantRead]
	downloads async.Group[grantKey, *download]
}

// grantKey says that a payload may be served for a manifest that came from a repository. Without the
// repository, a tenant could get a payload by pushing its manifest alone to a repository of its own.
type grantKey struct {
	host, repository string
	digest           digest.Digest
	// tenant is zero, meaning every tenant, if that repository also supplied the layers. Otherwise the layers came
	// from another repository, which only this tenant is known to have access to.
	tenant pullsecret.ID
}

func (k grantKey) forEveryone() grantKey {
	k.tenant = pullsecret.ID{}
	return k
}

func newPayloadCache(size int64) *payloadCache {
	memory := budget.New(size)
	c := &payloadCache{payloads: budget.NewTable[digest.Digest, *parsedPayload](memory), grants: budget.NewTable[grantKey, digest.Digest](memory)}
	c.reads.OutcomeOf = func(r *tenantRead) async.Outcome { return outcomeOf(r.err) }
	c.downloads.OutcomeOf = func(d *download) async.Outcome { return outcomeOf(d.err) }
	c.downloads.IgnoreJoinersDeadlines = true // A download is made with one tenant's login, which a registry may lock out.
	return c
}

func outcomeOf(readErr error) async.Outcome {
	switch {
	case readErr == nil:
		return async.AnswersAll
	case metadata.Retryable(readErr):
		return async.WorthRepeating
	}
	return async.Failed // It says nothing of another read, whose caller may have other mirror rules.
}

// get returns the payload of a manifest that a provider has just given to a pull secret.
// lookupTime is how long that took.
func (c *payloadCache) get(ctx context.Context, manifest *metadata.Manifest, pullSecret []byte, lookupTime time.Duration) (*parsedPayload, error) {
	location := manifest.Location
	key := grantKey{address.CanonicalHost(location.Registry), location.Repository, manifest.Descriptor.Digest, pullsecret.IDOf(pullSecret)}
	if cached, _ := c.granted(key); cached != nil {
		return cached, nil
	}
	// The read may outlast this caller, who is free to change the manifest.
	own := &metadata.Manifest{Ref: manifest.Ref, Layers: oci.CloneDescriptors(manifest.Layers), Blobs: manifest.Blobs}
	read, err := c.reads.Do(ctx, key, func() *tenantRead { return &tenantRead{cache: c, key: key, manifest: own, lookupTime: lookupTime} })
	if err != nil {
		return nil, err
	}
	return read.result, read.err
}

// granted returns the payload if it is cached and the key's tenant may have it, or nil.
func (c *payloadCache) granted(key grantKey) (cached *parsedPayload, forEveryone bool) {
	id, forEveryone := c.grants.Get(key.forEveryone())
	if !forEveryone {
		id, _ = c.grants.Get(key)
	}
	c.payloads.Share(id, key.tenant)
	cached, _ = c.payloads.Get(id)
	return cached, forEveryone
}

// keep stores a payload that a tenant has read from some layers, and returns the one copy that all share.
func (c *payloadCache) keep(key grantKey, layers []ocispec.Descriptor, read *parsedPayload, forEveryone bool) *parsedPayload {
	digester := digest.Canonical.Digester()
	for i := range layers {
		fmt.Fprintln(digester.Hash(), layers[i].Digest)
	}
	id, tenant := digester.Digest(), key.tenant
	read = c.payloads.GetOrPut(tenant, id, read, len(id)+len(read.notRelease)+read.contents.footprint())
	c.payloads.Share(id, tenant)
	if forEveryone {
		key = key.forEveryone()
	}
	c.grants.GetOrPut(key.tenant, key, id, len(key.host)+len(key.repository)+len(key.digest)+len(id))
	return read
}

// tenantRead gets a payload for one tenant: from another's download if it can, or else from its own.
type tenantRead struct {
	cache      *payloadCache
	key        grantKey
	manifest   *metadata.Manifest
	lookupTime time.Duration

	result *parsedPayload
	err    error
}

// Run implements [async.Job]. It tries the shared download twice before it downloads alone, so that when one
// tenant's download fails, the others share a second one and do not each start their own.
func (r *tenantRead) Run(ctx context.Context) {
	// If the first download stalls, the registry may just be slow, so the second gets at least as long as this
	// tenant's manifest look-up took.
	secondPatience := max(2*firstPatience, r.lookupTime)
	if r.join(ctx, firstPatience) || r.join(ctx, secondPatience) {
		return
	}
	own := &download{cache: r.cache, key: r.key, manifest: r.manifest}
	r.result, _, r.err = own.read(ctx, func() {})
}

// join starts or joins the shared download. It returns false if the download stopped being shared before it gave
// this tenant a result.
func (r *tenantRead) join(ctx context.Context, maxSilence time.Duration) bool {
	shared, err := r.cache.downloads.Do(ctx, r.key.forEveryone(), func() *download {
		return &download{cache: r.cache, key: r.key, manifest: r.manifest, maxSilence: maxSilence}
	})
	if err != nil {
		r.err = err
		return !errors.Is(err, async.ErrUnshared)
	}
	r.result, r.err = shared.result, shared.err
	return true
}
