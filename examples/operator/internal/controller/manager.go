// Package controller has two controllers around one registry client. The settings controller
// keeps the client's mirror rules and trust as the cluster has them, and the ReleaseImage
// controller does look-ups with it.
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
	"github.com/releasemeta/releasemeta/registryclient"
	"github.com/releasemeta/releasemeta/release"
)

// Options are the operator's settings.
type Options struct {
	// CAConfigMap holds the registries' CAs. It need not exist.
	CAConfigMap client.ObjectKey
	// Resync is the wait after a success, or after a failure that trying again will not mend.
	Resync time.Duration
	// MetricsAddress and ProbeAddress are where to listen. "0" means nowhere.
	MetricsAddress, ProbeAddress string
	// Controller has the defaults for both controllers.
	Controller config.Controller
}

// NewManager returns a manager that runs both controllers. They take over registry's rules and trust.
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
		Cache:                  cacheOptions(options.CAConfigMap),
		Controller:             options.Controller,
		Metrics:                metricsserver.Options{BindAddress: options.MetricsAddress},
		HealthProbeBindAddress: options.ProbeAddress,
	})
	if err != nil {
		return nil, err
	}
	kinds, err := servedMirrorKinds(manager.GetRESTMapper())
	if err != nil {
		return nil, err
	}

	// The manager's client would read unstructured objects from the API server, not the cache.
	settings := newSettingsReconciler(manager.GetCache(), registry, kinds, options.CAConfigMap)
	releases := &releaseImageReconciler{
		cluster:     manager.GetClient(),
		images:      registry,
		releases:    release.New(registry),
		rulesLoaded: settings.loaded.Load,
		resync:      options.Resync,
	}
	if err := settings.setup(manager); err != nil {
		return nil, err
	}
	if err := releases.setup(ctx, manager, settings.changed); err != nil {
		return nil, err
	}
	return manager, manager.AddReadyzCheck("mirror-rules", func(*http.Request) error {
		if !settings.loaded.Load() {
			return errors.New("no valid mirror rules have been loaded")
		}
		return nil
	})
}

func newScheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	return scheme, errors.Join(corev1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme))
}

// cacheOptions keeps all other Secrets and ConfigMaps out of the operator's memory.
func cacheOptions(caConfigMap client.ObjectKey) cache.Options {
	return cache.Options{ByObject: map[client.Object]cache.ByObject{
		&corev1.Secret{}: {Field: fields.OneTermEqualSelector("type", string(corev1.SecretTypeDockerConfigJson))},
		&corev1.ConfigMap{}: {
			Namespaces: map[string]cache.Config{caConfigMap.Namespace: {}},
			Field:      fields.OneTermEqualSelector("metadata.name", caConfigMap.Name),
		},
	}}
}
