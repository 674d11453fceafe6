// Package cache is the [resolve.Store] for registries. It answers from memory where it may, merges
// identical fetches, and serves stale answers in an outage. Every write of content or of a right
// to read it is in this package.
//
// Tenants are kept apart by its keys. Content is filed under the repository that supplied it, and
// can be reached only through a grant: the record that this repository has answered 200 to this
// credential.
package cache

import (
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/budget"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/pullsecret"
	"github.com/releasemeta/releasemeta/registryclient/internal/failover"
)

// Config is how a Cache is set up.
type Config struct {
	Failover *failover.Client
	// TTL is how long a grant holds, and StaleFor how long it may still be used in an outage.
	TTL, StaleFor time.Duration
}

// Cache is what the stores for all sets of mirror rules share. It is safe for concurrent use.
type Cache struct {
	Config

	credentials *budget.Table[string, *pullsecret.Credential]
	routes      *budget.Table[routeKey, *route]
	contents    *budget.Table[contentKey, *oci.Content]
	grants      *budget.Table[grantKey, grant]
	absences    *budget.Table[grantKey, absence]
	// missing has the cached content for which its place later gave a credential a 404. That credential
	// does not inherit it.
	missing *budget.Table[missingKey, struct{}]
	// generations has a number for each credential in each repository, which its grants there carry.
	// When the repository refuses the credential the number is dropped, which invalidates them all.
	generations    *budget.Table[generationKey, uint64]
	lastGeneration atomic.Uint64

	fetches async.Group[fetchKey, *fetch]
	stats   async.Group[statKey, *stat]

	// self returns the cache. Results hold it in place of a pointer, which a test library that
	// prints a result would follow to every tenant's secrets.
	self func() *Cache
}

// New returns an empty cache whose entries count against a budget.
func New(config Config, memory *budget.Budget) *Cache {
	c := &Cache{
		Config:      config,
		credentials: budget.NewCheapTable[string, *pullsecret.Credential](memory),
		routes:      budget.NewCheapTable[routeKey, *route](memory),
		contents:    budget.NewTable[contentKey, *oci.Content](memory),
		grants:      budget.NewTable[grantKey, grant](memory),
		absences:    budget.NewCheapTable[grantKey, absence](memory),
		missing:     budget.NewTable[missingKey, struct{}](memory),
		generations: budget.NewTable[generationKey, uint64](memory),
	}
	maxAge := config.Failover.Health.ResponseTimeout
	c.fetches.MaxAge, c.stats.MaxAge = maxAge, maxAge
	c.fetches.OutcomeOf, c.stats.OutcomeOf = (*fetch).outcome, (*stat).outcome
	c.self = func() *Cache { return c }
	return c
}

// credential parses a pull secret once. It is found again by all of its bytes.
func (c *Cache) credential(pullSecret []byte) (*pullsecret.Credential, error) {
	// Get does not keep its key, and copying the secret would be most of the cost of a cache hit.
	if known, ok := c.credentials.Get(unsafe.String(unsafe.SliceData(pullSecret), len(pullSecret))); ok { //nolint:gosec // As above.
		return known, nil
	}
	secret, err := pullsecret.Parse(pullSecret)
	if err != nil {
		return nil, err
	}
	credential := &pullsecret.Credential{ID: pullsecret.IDOf(pullSecret), Logins: secret.Logins}
	c.credentials.Put(string(pullSecret), credential, len(pullSecret)+len(pullSecret)/8+secret.Footprint())
	return credential, nil
}
