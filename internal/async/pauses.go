package async

import (
	"context"
	"sync"
	"time"

	"github.com/releasemeta/releasemeta/internal/budget"
)

// maxDeadlines bounds what a PauseBudget remembers. A deadline that is forgotten starts afresh.
const maxDeadlines = 4096

// PauseBudget limits the sum of a call's pauses, each of which may be within [MaxPause] and still add up to a missed
// deadline. It knows a call by its deadline, so a user's own loop over one context counts as one call too.
type PauseBudget struct {
	mu         sync.Mutex
	byDeadline budget.LRU[int64, pauseAccount]
}

// pauseAccount runs down while any of a call's requests pauses, so those that pause together count once.
type pauseAccount struct {
	left    time.Duration
	asOf    time.Time
	pausing int
}

// NewPauseBudget returns a budget that is safe for concurrent use.
func NewPauseBudget() *PauseBudget {
	return &PauseBudget{byDeadline: budget.NewLRU[int64, pauseAccount](maxDeadlines)}
}

// Left returns how long the work under ctx can afford to pause now. That is at most its [ShortestMaxPause].
func (b *PauseBudget) Left(ctx context.Context) time.Duration {
	left := ShortestMaxPause(ctx)
	for _, account := range b.accounts(ctx, cameBeforeLastProgress) {
		left = min(left, b.left(account))
	}
	// A caller who has joined late can turn to another job, but not wait that long in request after request.
	for _, account := range b.accounts(ctx, everyCaller) {
		if b.left(account) == 0 {
			return 0
		}
	}
	return left
}

// Track counts the time until done is called against all who wait for the work under ctx.
func (b *PauseBudget) Track(ctx context.Context) (done func()) {
	accounts := b.accounts(ctx, everyCaller)
	b.addPausing(accounts, 1)
	return func() { b.addPausing(accounts, -1) }
}

// RemoveLimit ends the limit on the sum, for calls that have met a real rate limit.
func (b *PauseBudget) RemoveLimit(ctx context.Context) {
	accounts := b.accounts(ctx, everyCaller)
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, account := range accounts {
		account.left = Forever
	}
}

func (b *PauseBudget) accounts(ctx context.Context, counts func(*callers, caller) bool) (accounts []*pauseAccount) {
	for _, waiter := range waiters(ctx, counts) {
		if deadline, ok := waiter.Deadline(); ok {
			accounts = append(accounts, b.account(deadline))
		}
	}
	return accounts
}

func (b *PauseBudget) account(deadline time.Time) *pauseAccount {
	b.mu.Lock()
	defer b.mu.Unlock()
	account := b.byDeadline.GetOrAdd(deadline.UnixNano())
	if account.asOf.IsZero() {
		account.left, account.asOf = time.Until(deadline)/2, time.Now()
	}
	return account
}

func (b *PauseBudget) left(account *pauseAccount) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	account.settle()
	return max(account.left, 0)
}

func (b *PauseBudget) addPausing(accounts []*pauseAccount, requests int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, account := range accounts {
		account.settle()
		account.pausing += requests
	}
}

// settle brings the account up to date.
func (a *pauseAccount) settle() {
	if a.pausing > 0 {
		a.left -= time.Since(a.asOf)
	}
	a.asOf = time.Now()
}
