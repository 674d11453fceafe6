// Package controller has a controller that does look-ups for ReleaseImages, with a registry client that follows the
// cluster.
package controller

import (
	"context"
	"errors"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/releasemeta/releasemeta/examples/operator/api/v1alpha1"
	"github.com/releasemeta/releasemeta/kube"
	"github.com/releasemeta/releasemeta/registryclient"
	"github.com/releasemeta/releasemeta/release"
)

// Options are the operator's settings.
type Options struct {
	// Settings say what else the registry client follows.
	Settings kube.Options
	// Resync is the wait after a success, or after a failure that trying again will not mend.
	Resync time.Duration
	// MetricsAddress and ProbeAddress are where to listen. "0" means nowhere.
	MetricsAddress, ProbeAddress string
	// Controller has the controller's defaults.
	Controller config.Controller
}

// NewManager returns a manager that runs the controller, and takes over registry's rules, trust and proxy.
func NewManager(ctx context.Context, cluster *rest.Config, registry *registryclient.Client, options Options) (ctrl.Manager, error) {
	if options.Resync <= 0 {
		return nil, errors.New("the resync period must be positive")
	}
	scheme, err := newScheme()
	if err != nil {
		return nil, err
	}
	manager, err := ctrl.NewManager(cluster, ctrl.Options{
		Scheme:                 scheme,
		Cache:                  cacheOptions(),
		Controller:             options.Controller,
		Metrics:                metricsserver.Options{BindAddress: options.MetricsAddress},
		HealthProbeBindAddress: options.ProbeAddress,
	})
	if err != nil {
		return nil, err
	}
	changed := make(chan settingsChange, 1)
	options.Settings.OnChange = func() {
		select {
		case changed <- settingsChange{}:
		default: // The one that is waiting covers this change too.
		}
	}
	follower, err := kube.New(cluster, registry, options.Settings)
	if err != nil {
		return nil, err
	}
	releases := &releaseImageReconciler{
		cluster:     manager.GetClient(),
		images:      registry,
		releases:    release.New(registry),
		rulesLoaded: follower.Ready,
		resync:      options.Resync,
	}
	isReady := func(*http.Request) error {
		if follower.Ready() {
			return nil
		}
		return follower.Err()
	}
	return manager, errors.Join(manager.Add(follower), releases.setup(ctx, manager, changed), manager.AddReadyzCheck("mirror-rules", isReady))
}

func newScheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	return scheme, errors.Join(corev1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme))
}

// cacheOptions keeps all other Secrets out of the operator's memory.
func cacheOptions() cache.Options {
	return cache.Options{ByObject: map[client.Object]cache.ByObject{
		&corev1.Secret{}: {Field: fields.OneTermEqualSelector("type", string(corev1.SecretTypeDockerConfigJson))},
	}}
}
