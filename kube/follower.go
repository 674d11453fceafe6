// Package kube keeps a registry client in step with a live cluster: its mirror rules, its CAs and its proxy.
//
// It works on any Kubernetes, where it skips the kinds that are not there. The permissions that it needs are in the
// module's rbac directory.
package kube

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
)

// Options are a [Follower]'s. The zero value is ready.
type Options struct {
	// Rules and Trust are added to the cluster's. Give them here and not to the client, whose own are replaced.
	Rules []mirror.Rule
	Trust registryclient.Trust
	// CAConfigMap, if set, has more CAs, as on a cluster that has no Image object. Its key ca-bundle.crt is for every host,
	// and each other key is a host or host..port. It need not exist.
	CAConfigMap types.NamespacedName
	// PullSecret has the global pull secret read, for [Follower.PullSecret].
	PullSecret bool
	// OnChange, if set, is called once the first state is in force, and after each change. It must not block.
	OnChange func()
	// Logger is told once of each warning and each failure. The default is [slog.Default].
	Logger *slog.Logger
}

// Follower gives a client the mirror rules, the trust and the proxy that a cluster has. While an object is bad or cannot
// be read, the setting that it is part of keeps its last good value. It is safe for concurrent use.
type Follower struct {
	api     dynamic.Interface
	client  *registryclient.Client
	options Options
	// ready is closed once the first state is in force.
	ready chan struct{}

	// These belong to Start.
	watchErr error
	inForce  settings
	logged   []string

	mu         sync.Mutex
	isStarted  bool
	err        error
	pullSecret []byte
}

// New returns a follower, which contacts nothing until it is started.
func New(config *rest.Config, client *registryclient.Client, options Options) (*Follower, error) {
	if config == nil || client == nil {
		return nil, errors.New("a follower needs a cluster's config and a registry client")
	}
	if _, err := mirror.New(options.Rules...); err != nil {
		return nil, err
	}
	if _, err := registryclient.New(registryclient.WithTrust(options.Trust)); err != nil {
		return nil, err
	}
	api, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	options.Logger = cmp.Or(options.Logger, slog.Default())
	return &Follower{api: api, client: client, options: options, ready: make(chan struct{}), err: errNotRead}, nil
}

var errNotRead = errors.New("the cluster's settings have not been read yet")

// Start follows the cluster until ctx ends, and then returns nil. It outlasts every failure. A controller-runtime
// manager can run it.
func (f *Follower) Start(ctx context.Context) error {
	f.mu.Lock()
	wasStarted := f.isStarted
	f.isStarted = true
	f.mu.Unlock()
	if wasStarted {
		return errors.New("the follower has been started already")
	}
	const firstRetry, lastRetry = time.Second, 30 * time.Second
	for retry := firstRetry; ctx.Err() == nil; {
		if f.followOnce(ctx, retry) {
			retry = firstRetry
		} else {
			retry = min(2*retry, lastRetry)
		}
	}
	return nil
}

// followOnce lists all, and waits until anything changes. The objects are few and seldom change, so that is cheaper
// than it sounds, and the ConfigMaps that are read are always those that the other objects name.
func (f *Follower) followOnce(ctx context.Context, retry time.Duration) (couldRead bool) {
	// Every watch ends by then, which also finds a kind that has since been installed.
	const relist = 5 * time.Minute
	ctx, cancel := context.WithTimeout(ctx, relist)
	defer cancel()
	s := f.read(ctx)
	if errors.Is(ctx.Err(), context.Canceled) {
		return false
	}
	f.apply(s)
	changed, stop, watchErr := s.watch(ctx)
	defer stop()
	if !errors.Is(ctx.Err(), context.Canceled) && (watchErr != nil || f.watchErr != nil) {
		f.watchErr = watchErr
		f.apply(s)
	}
	couldRead = s.failure == nil && watchErr == nil
	if !couldRead {
		waitFor(ctx, changed, retry)
	} else {
		waitFor(ctx, changed, relist)
	}
	waitFor(ctx, nil, 200*time.Millisecond) // A burst of changes is read once.
	return couldRead
}

func waitFor(ctx context.Context, event <-chan struct{}, longest time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, longest)
	defer cancel()
	select {
	case <-event:
	case <-ctx.Done():
	}
}

// NeedLeaderElection tells a controller-runtime manager that every replica needs the settings.
func (f *Follower) NeedLeaderElection() bool { return false }

// Ready reports whether the first state is in force. Look nothing up before that, since the rules may forbid the source.
func (f *Follower) Ready() bool {
	select {
	case <-f.ready:
		return true
	default:
		return false
	}
}

// Wait returns once the follower is [Follower.Ready]. If ctx ends first, the error also says what is in the way.
func (f *Follower) Wait(ctx context.Context) error {
	select {
	case <-f.ready:
		return nil
	case <-ctx.Done():
		return errors.Join(ctx.Err(), f.Err())
	}
}

// Err says why the client is not in step with the cluster: a permission is lacking, or an object is bad. It is nil if it is.
func (f *Follower) Err() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.err
}

// PullSecret returns the global pull secret, or nil unless [Options] asks for it. The client never uses it unasked,
// since it would serve every tenant: pass it to the look-ups that may have it.
func (f *Follower) PullSecret() []byte {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.pullSecret)
}
