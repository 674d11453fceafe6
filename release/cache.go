package release

import (
	"context"
	"errors"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/budget"
	"github.com/releasemeta/releasemeta/internal/flight"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/pullsecret"
	"github.com/releasemeta/releasemeta/metadata"
)

// maxSharedDownloads is how many other tenants' downloads may let a tenant down before it makes one
// of its own. With two, one tenant's trouble does not set off a download for each of the others.
const maxSharedDownloads = 2

// payloadCache has one parsed copy of each payload, and the grants that say who may have it.
type payloadCache struct {
	payloads *budget.Table[digest.Digest, *parsedPayload]
	grants   *budget.Table[grantKey, struct{}]

	// reads merges the callers with one pull secret, and downloads merges the tenants.
	reads     flight.Group[grantKey, *tenantRead]
	downloads flight.Group[grantKey, *download]
}

// grantKey says that a payload may be served for a manifest that came from a repository. Without the
// repository, a tenant could get a payload by pushing its manifest alone to a repository of its own.
type grantKey struct {
	host, repository string
	digest           digest.Digest
	// tenant is zero, for everyone, if that repository supplied the layers too. Otherwise they came
	// from another, which has let in only this tenant.
	tenant pullsecret.ID
}

func (k grantKey) forEveryone() grantKey {
	k.tenant = pullsecret.ID{}
	return k
}

func newPayloadCache(size int64) *payloadCache {
	memory := budget.New(size)
	return &payloadCache{payloads: budget.NewTable[digest.Digest, *parsedPayload](memory), grants: budget.NewTable[grantKey, struct{}](memory)}
}

// get returns the payload of a manifest that a provider has just given to a pull secret.
func (c *payloadCache) get(ctx context.Context, manifest *metadata.Manifest, pullSecret []byte) (*parsedPayload, error) {
	location := manifest.Location
	key := grantKey{address.CanonicalHost(location.Registry), location.Repository, manifest.Descriptor.Digest, pullsecret.IDOf(pullSecret)}
	if cached, _ := c.granted(key); cached != nil {
		return cached, nil
	}
	// The read may outlast this caller, who is free to change the manifest.
	own := &metadata.Manifest{Ref: manifest.Ref, Layers: oci.CloneDescriptors(manifest.Layers), Blobs: manifest.Blobs}
	read, err := c.reads.Do(ctx, key, &tenantRead{cache: c, key: key, manifest: own})
	if err != nil {
		return nil, err
	}
	return read.result, read.err
}

// granted returns the payload if it is cached and the key's tenant may have it, or nil.
func (c *payloadCache) granted(key grantKey) (cached *parsedPayload, forEveryone bool) {
	_, forEveryone = c.grants.Get(key.forEveryone())
	if _, forTenant := c.grants.Get(key); !forEveryone && !forTenant {
		return nil, false
	}
	c.payloads.Share(key.digest, key.tenant)
	cached, _ = c.payloads.Get(key.digest)
	return cached, forEveryone
}

// keep stores a payload that a tenant has read, and returns the one copy that all share.
func (c *payloadCache) keep(key grantKey, read *parsedPayload, forEveryone bool) *parsedPayload {
	tenant := key.tenant
	read = c.payloads.GetOrPut(tenant, key.digest, read, len(key.digest)+len(read.notRelease)+read.contents.footprint())
	c.payloads.Share(key.digest, tenant)
	if forEveryone {
		key = key.forEveryone()
	}
	c.grants.GetOrPut(key.tenant, key, struct{}{}, len(key.host)+len(key.repository)+len(key.digest))
	return read
}

// tenantRead gets a payload for one tenant: from another's download if it can, or else from its own.
type tenantRead struct {
	cache    *payloadCache
	key      grantKey
	manifest *metadata.Manifest

	result *parsedPayload
	err    error
}

// Run implements [flight.Job].
func (r *tenantRead) Run(ctx context.Context) {
	for joined := 0; ; joined++ {
		key := r.key.forEveryone()
		if joined >= maxSharedDownloads {
			key = r.key
		}
		shared, err := r.cache.downloads.Do(ctx, key, &download{cache: r.cache, key: r.key, manifest: r.manifest})
		if err == nil {
			r.result, r.err = shared.result, shared.err
		} else {
			r.err = err
		}
		if !errors.Is(err, flight.ErrDisbanded) {
			return
		}
	}
}
