package controller

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/releasemeta/releasemeta/registryclient"
)

// settingsChange says that the registry client has new rules or trust.
type settingsChange = event.TypedGenericEvent[struct{}]

// settingsReconciler copies the cluster's mirror rules and CAs into the registry client.
type settingsReconciler struct {
	cluster     client.Reader
	registry    *registryclient.Client
	kinds       []schema.GroupVersionKind
	caConfigMap client.ObjectKey

	// loaded is set once the client has had valid rules.
	loaded atomic.Bool
	// changed is sent to after the client is updated. A second watch on the mirror kinds would not
	// do: its look-ups could run first, under the old rules.
	changed chan settingsChange
}

func newSettingsReconciler(cluster client.Reader, registry *registryclient.Client, kinds []schema.GroupVersionKind, caConfigMap client.ObjectKey) *settingsReconciler {
	return &settingsReconciler{
		cluster: cluster, registry: registry, kinds: kinds, caConfigMap: caConfigMap,
		changed: make(chan settingsChange, 1),
	}
}

func (r *settingsReconciler) setup(manager ctrl.Manager) error {
	// Every event is the same request, so updates never overlap and a burst is handled once.
	var request ctrl.Request
	enqueue := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []ctrl.Request {
		return []ctrl.Request{request}
	})
	// A cluster with no rules and no CAs would otherwise never have an event.
	atStart := source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
		queue.Add(request)
		return nil
	})

	builder := ctrl.NewControllerManagedBy(manager).Named("settings").
		WatchesRawSource(atStart).
		Watches(&corev1.ConfigMap{}, enqueue)
	for _, kind := range r.kinds {
		object := &unstructured.Unstructured{}
		object.SetGroupVersionKind(kind)
		builder = builder.Watches(object, enqueue)
	}
	return builder.Complete(r)
}

// Reconcile updates trust and rules apart, so that a mistake in one leaves its last good value in
// force and does not hold up the other.
func (r *settingsReconciler) Reconcile(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
	trustErr := r.updateTrust(ctx) // First, because the rules let look-ups begin.
	mirrorsErr := r.updateMirrors(ctx)
	select {
	case r.changed <- settingsChange{}:
	default: // The one that is waiting covers this change too.
	}
	// Reads come from the synced cache, so what fails is invalid, and only an edit mends that.
	if err := errors.Join(trustErr, mirrorsErr); err != nil {
		return ctrl.Result{}, reconcile.TerminalError(err)
	}
	return ctrl.Result{}, nil
}

func (r *settingsReconciler) updateTrust(ctx context.Context) error {
	trust, err := readTrust(ctx, r.cluster, r.caConfigMap)
	if err == nil {
		err = r.registry.SetTrust(trust)
	}
	if err != nil {
		return fmt.Errorf("ConfigMap %s: %w", r.caConfigMap, err)
	}
	return nil
}

func (r *settingsReconciler) updateMirrors(ctx context.Context) error {
	set, err := readMirrors(ctx, r.cluster, r.kinds)
	if err != nil {
		return err
	}
	r.registry.SetMirrors(set)
	r.loaded.Store(true)
	return nil
}
