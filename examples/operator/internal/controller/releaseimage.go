package controller

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/releasemeta/releasemeta/examples/operator/api/v1alpha1"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/release"
)

// releaseImageReconciler keeps the status of ReleaseImages.
type releaseImageReconciler struct {
	cluster     client.Client
	images      metadata.ImageMetadataProvider
	releases    *release.Provider
	rulesLoaded func() bool
	resync      time.Duration
}

// Reconcile looks up one resource's release, and writes its status if that has changed.
func (r *releaseImageReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	if !r.rulesLoaded() {
		// A look-up now could contact a forbidden source. Loading the rules enqueues every resource.
		return ctrl.Result{}, nil
	}
	var resource v1alpha1.ReleaseImage
	if err := r.cluster.Get(ctx, request.NamespacedName, &resource); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}

	found, lookupErr := r.lookUp(ctx, &resource)
	if _, isVerdict := errors.AsType[*metadata.Error](lookupErr); lookupErr != nil && (!isVerdict || ctx.Err() != nil) {
		return ctrl.Result{}, lookupErr // The operator's own trouble says nothing about the image.
	}

	before := resource.Status.DeepCopy()
	setStatus(&resource, found, lookupErr)
	if !equality.Semantic.DeepEqual(before, &resource.Status) {
		// After a conflict, the newer version's event brings the resource back.
		if err := r.cluster.Status().Update(ctx, &resource); err != nil && !apierrors.IsConflict(err) {
			return ctrl.Result{}, client.IgnoreNotFound(err)
		}
	}
	return r.requeue(lookupErr)
}

// setStatus records nothing that depends on which mirror answered, or when, so that a mirror's
// coming and going causes no write.
func setStatus(resource *v1alpha1.ReleaseImage, found description, err error) {
	status := &resource.Status
	previous := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
	sameSpec := previous != nil && previous.ObservedGeneration == resource.Generation
	if !sameSpec || !metadata.Retryable(err) { // An outage does not make the last answer untrue.
		status.Version, status.Image, status.Architectures = found.version, found.image, found.architectures
	}

	ready := metav1.Condition{
		Type:               v1alpha1.ConditionReady,
		Status:             metav1.ConditionTrue,
		Reason:             v1alpha1.ReasonResolved,
		ObservedGeneration: resource.Generation,
	}
	if err != nil {
		// The text holds no secret, and is the same from one try to the next.
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, metadata.Reason(err), err.Error()
	}
	meta.SetStatusCondition(&status.Conditions, ready)
}

func (r *releaseImageReconciler) requeue(err error) (ctrl.Result, error) {
	if !metadata.Retryable(err) {
		// No watch sees a tag move, or an image reach a mirror.
		return ctrl.Result{RequeueAfter: r.resync}, nil
	}
	if failure, ok := errors.AsType[*metadata.Error](err); ok && failure.RetryAfter > 0 {
		// Capped, because a registry may send any number.
		return ctrl.Result{RequeueAfter: min(failure.RetryAfter, r.resync)}, nil
	}
	return ctrl.Result{}, err // The queue backs off.
}
