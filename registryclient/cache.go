package registryclient

import (
	"crypto/sha256"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/budget"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/pullsecret"
	"github.com/releasemeta/releasemeta/internal/wire"
)

// cache keeps tenants apart by its keys. Content is filed under the repository that supplied it,
// and can be reached only through an answer, which is filed under the credential that got it.
type cache struct {
	credentials *budget.Table[string, *wire.Credential]
	routes      *budget.Table[routeKey, *route]
	contents    *budget.Table[contentKey, *content]
	answers     *budget.Table[answerKey, answer]
	// terms numbers each unbroken spell of a credential's access to a repository. A refusal ends
	// the spell, and so voids all its answers at once.
	terms    *budget.Table[termKey, uint64]
	lastTerm atomic.Uint64
}

// content is a verified manifest or config. It is immutable.
type content struct {
	digest   digest.Digest
	raw      []byte
	manifest *oci.Manifest
	config   *ocispec.Image
}

type contentKey struct {
	place    wire.Place
	digest   digest.Digest
	isConfig bool
}

// target is one thing to fetch: a manifest by tag or digest, or a config by digest.
type target struct {
	tag      string
	digest   digest.Digest
	isConfig bool
}

type answerKey struct {
	credential wire.CredentialID
	places     string
	target     target
}

// answer says that a place let a credential read a target, and what the target was.
type answer struct {
	place   int
	digest  digest.Digest
	checked time.Time
	term    uint64
	// outage says that the place has since been found down.
	outage bool
}

type termKey struct {
	credential wire.CredentialID
	place      wire.Place
}

func newCache(b *budget.Budget) *cache {
	return &cache{
		credentials: budget.NewTable[string, *wire.Credential](b),
		routes:      budget.NewTable[routeKey, *route](b),
		contents:    budget.NewTable[contentKey, *content](b),
		answers:     budget.NewTable[answerKey, answer](b),
		terms:       budget.NewTable[termKey, uint64](b),
	}
}

// credential parses a pull secret once. It is found again by all of its bytes.
func (c *cache) credential(pullSecret []byte) (*wire.Credential, error) {
	// Get does not keep its key, and copying the secret would be most of the cost of a cache hit.
	if known, ok := c.credentials.Get(unsafe.String(unsafe.SliceData(pullSecret), len(pullSecret))); ok { //nolint:gosec // As above.
		return known, nil
	}
	secret, err := pullsecret.Parse(pullSecret)
	if err != nil {
		return nil, err
	}
	credential := &wire.Credential{ID: sha256.Sum256(pullSecret), Logins: secret.Logins}
	c.credentials.Put(string(pullSecret), credential, len(pullSecret)+len(pullSecret)/8+secret.Footprint())
	return credential, nil
}

func (c *cache) content(place wire.Place, d digest.Digest, isConfig bool) *content {
	held, _ := c.contents.Get(contentKey{place, d, isConfig})
	return held
}

func (c *cache) keep(place wire.Place, fetched *content) {
	// The parsed form holds the raw one's text again.
	size := place.Size() + len(fetched.digest) + cap(fetched.raw) + len(fetched.raw)
	if fetched.config != nil {
		size += oci.ConfigFootprint(fetched.config)
	} else {
		size += oci.ManifestFootprint(fetched.manifest)
	}
	c.contents.Put(contentKey{place, fetched.digest, fetched.config != nil}, fetched, size)
}

// answer returns the last answer for key, however old, unless a refusal has voided it.
func (c *cache) answer(r *route, key answerKey) (answer, bool) {
	a, ok := c.answers.Get(key)
	if !ok {
		return answer{}, false
	}
	term, _ := c.terms.Get(termKey{key.credential, r.places[a.place].Place})
	return a, term == a.term
}

// record keeps an answer, unless a later question has already been answered.
func (c *cache) record(key answerKey, a answer) {
	if known, ok := c.answers.Get(key); ok && known.checked.After(a.checked) {
		return
	}
	c.answers.Put(key, a, len(key.places)+len(key.target.tag)+len(key.target.digest)+len(a.digest))
}

func (c *cache) markOutage(key answerKey) {
	c.answers.Update(key, func(a *answer) { a.outage = true })
}

// term returns the number of the credential's present spell of access, beginning one if need be.
func (c *cache) term(credential wire.CredentialID, place wire.Place) uint64 {
	return c.terms.GetOrPut(termKey{credential, place}, c.lastTerm.Add(1), place.Size())
}

// endTerm voids all of a credential's answers from a place that has refused it.
func (c *cache) endTerm(credential wire.CredentialID, place wire.Place) {
	c.terms.Remove(termKey{credential, place})
}

// forget erases the answer for a target that a place no longer has. Its content goes too, or its
// index would go on vouching for it; but only on the word given to a credential that could read it,
// since some registries say "not found" to strangers.
func (c *cache) forget(r *route, key answerKey, place int) {
	if c.answers.RemoveIf(key, func(a answer) bool { return a.place == place }) && key.target.digest != "" {
		c.contents.Remove(contentKey{r.places[place].Place, key.target.digest, key.target.isConfig})
	}
}
