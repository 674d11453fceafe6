package health

import (
	"sync"
	"time"

	"github.com/releasemeta/releasemeta/internal/address"
	"github.com/releasemeta/releasemeta/internal/async"
	"github.com/releasemeta/releasemeta/internal/budget"
	"github.com/releasemeta/releasemeta/internal/pullsecret"
	"github.com/releasemeta/releasemeta/registryclient/internal/transport"
)

// maxServices bounds what is remembered about hosts, since tenants choose their names.
const maxServices = 512

// Settings are a Monitor's numbers.
type Settings struct {
	// HedgeDelay is how long a place may be silent before the next one is asked too, unless it has lately been slow.
	HedgeDelay time.Duration
	// ResponseTimeout is how long a place may be silent before its circuit opens.
	ResponseTimeout time.Duration
	// Cooldown is how long after the last silence a circuit is probed.
	Cooldown time.Duration
	// MaxPerHost caps the attempts in flight to one registry.
	MaxPerHost int
}

// Monitor remembers how places have behaved. It is safe for concurrent use.
type Monitor struct {
	Settings
	PauseBudget *async.PauseBudget
	transport   *transport.Transport
	canaries    async.Group[checkpoint, *canary]

	// mu guards these tables, all that they point to, and the state of every Attempt.
	mu           sync.Mutex
	services     budget.LRU[serviceKey, service]
	backends     budget.LRU[backendKey, backend]
	repositories *budget.Table[repositoryKey, *repositoryCircuit]
	backoffs     *budget.Table[tenantKey, backoff]
	throttles    *budget.Table[tenantKey, *throttle]
	// busy has the registries that have an attempt in flight or queued.
	busy map[address.Endpoint]*slots
}

// tenantKey is one credential at one host.
type tenantKey struct {
	credential pullsecret.ID
	endpoint   address.Endpoint
}

// NewMonitor returns a monitor that sends through t. Its records of tenants count against a budget.
func NewMonitor(settings Settings, t *transport.Transport, memory *budget.Budget) *Monitor {
	return &Monitor{
		Settings: settings, PauseBudget: async.NewPauseBudget(), transport: t,
		services:     budget.NewLRU[serviceKey, service](maxServices),
		backends:     budget.NewLRU[backendKey, backend](maxServices),
		repositories: budget.NewTable[repositoryKey, *repositoryCircuit](memory),
		backoffs:     budget.NewTable[tenantKey, backoff](memory),
		throttles:    budget.NewTable[tenantKey, *throttle](memory),
		busy:         map[address.Endpoint]*slots{},
	}
}
