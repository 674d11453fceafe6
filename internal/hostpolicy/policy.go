// Package hostpolicy decides which of several places is asked when: in order, overtaking a silent
// mirror, passing over a dead host, respecting rate limits, and trying again after passing
// failures. Every request to a registry goes through it.
package hostpolicy

import (
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/releasemeta/releasemeta/internal/budget"
	"github.com/releasemeta/releasemeta/internal/failure"
	"github.com/releasemeta/releasemeta/internal/wire"
)

const (
	// maxHosts bounds what is remembered, since tenants choose host names.
	maxHosts = 512
	// maxRateLimitMemory outlives an honest Retry-After, but not a timestamp sent in its place.
	maxRateLimitMemory = time.Hour
)

// Settings are a Policy's numbers.
type Settings struct {
	// OvertakeAfter is how long a mirror may say nothing before the next one is asked too.
	OvertakeAfter time.Duration
	// Timeout is how long a host may say nothing before it counts as dead.
	Timeout time.Duration
	// PassOverFor is how long a silent or dead host is passed over before it is probed.
	PassOverFor time.Duration
	// Tries is how often a place is asked, the first time included.
	Tries int
	// MaxRetryAfter is the longest Retry-After that is waited out.
	MaxRetryAfter time.Duration
	// MaxPerHost caps the requests in flight to one host.
	MaxPerHost int
}

// Policy remembers how hosts have behaved. It is safe for concurrent use.
type Policy struct {
	settings Settings
	setbacks *budget.Table[setbackKey, setback]

	mu    sync.Mutex
	hosts *simplelru.LRU[wire.Endpoint, *host]
}

type setbackKey struct {
	credential wire.CredentialID
	endpoint   wire.Endpoint
}

// setback is a failure that is remembered for one credential alone: a rate limit, or a token
// service that hangs.
type setback struct {
	cause         *failure.Error
	until, forget time.Time
}

// New returns a policy that remembers rate limits within b.
func New(settings Settings, b *budget.Budget) *Policy {
	hosts, _ := simplelru.NewLRU[wire.Endpoint, *host](maxHosts, nil) // It fails only for a size below 1.
	return &Policy{settings: settings, hosts: hosts, setbacks: budget.NewTable[setbackKey, setback](b)}
}

func (p *Policy) host(endpoint wire.Endpoint) *host {
	p.mu.Lock()
	defer p.mu.Unlock()
	h, ok := p.hosts.Get(endpoint)
	if !ok {
		h = newHost(&p.settings)
		p.hosts.Add(endpoint, h)
	}
	return h
}

// setback repeats a setback that still holds, with the time that is left of a rate limit.
func (p *Policy) setback(key setbackKey) *failure.Error {
	s, ok := p.setbacks.Get(key)
	if !ok || !time.Now().Before(s.forget) {
		return nil
	}
	repeated := *s.cause
	repeated.RetryAfter = max(time.Until(s.until), 0)
	return &repeated
}

func (p *Policy) noteSetback(key setbackKey, f *failure.Error) {
	if f == nil || f.RetryAfter <= 0 && !f.LoginHangs {
		return
	}
	memory := min(f.RetryAfter, maxRateLimitMemory)
	if f.LoginHangs {
		memory = p.settings.PassOverFor
	}
	const causeBytes = 160
	now := time.Now()
	p.setbacks.Put(key, setback{cause: f, until: now.Add(f.RetryAfter), forget: now.Add(memory)}, len(key.endpoint.Host)+causeBytes)
}

// Settings returns the policy's numbers.
func (p *Policy) Settings() Settings { return p.settings }
