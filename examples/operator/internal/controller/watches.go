package controller

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/event"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/releasemeta/releasemeta/examples/operator/api/v1alpha1"
)

const pullSecretIndex = "spec.pullSecretName"

// settingsChange says that the registry client has new rules, trust or proxy.
type settingsChange = event.TypedGenericEvent[struct{}]

// setup has a resource reconciled when it, its Secret or the registry client's settings change.
func (r *releaseImageReconciler) setup(ctx context.Context, manager ctrl.Manager, settingsChanged <-chan settingsChange) error {
	if err := manager.GetFieldIndexer().IndexField(ctx, &v1alpha1.ReleaseImage{}, pullSecretIndex, pullSecretName); err != nil {
		return err
	}
	everyResource := func(ctx context.Context, _ struct{}) []ctrl.Request { return r.requests(ctx) }
	return ctrl.NewControllerManagedBy(manager).
		For(&v1alpha1.ReleaseImage{}).
		Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(r.usersOf)).
		WatchesRawSource(source.Channel(settingsChanged, handler.TypedEnqueueRequestsFromMapFunc(everyResource))).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: 8, // One tenant's slow registry should not stop the others.
			// The client has already retried, so the default's first 5 ms would be too soon.
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](time.Second, 5*time.Minute),
		}).
		Complete(r)
}

func pullSecretName(object client.Object) []string {
	return []string{object.(*v1alpha1.ReleaseImage).Spec.PullSecretName}
}

func (r *releaseImageReconciler) usersOf(ctx context.Context, secret client.Object) []ctrl.Request {
	return r.requests(ctx, client.InNamespace(secret.GetNamespace()), client.MatchingFields{pullSecretIndex: secret.GetName()})
}

func (r *releaseImageReconciler) requests(ctx context.Context, filters ...client.ListOption) []ctrl.Request {
	var list v1alpha1.ReleaseImageList
	if err := r.cluster.List(ctx, &list, filters...); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Listing ReleaseImages")
		return nil
	}
	requests := make([]ctrl.Request, len(list.Items))
	for i := range list.Items {
		requests[i].NamespacedName = client.ObjectKeyFromObject(&list.Items[i])
	}
	return requests
}
