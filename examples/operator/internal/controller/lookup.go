package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/releasemeta/releasemeta/examples/operator/api/v1alpha1"
	"github.com/releasemeta/releasemeta/metadata"
)

// lookupTimeout keeps a slow registry from holding a worker for good.
const lookupTimeout = 2 * time.Minute

var errTagMoved = errors.New("the tag moved during the look-up")

// description is what a look-up finds.
type description struct {
	version, image string
	architectures  []string
}

// lookUp describes a resource's release. An error that belongs in its status is a *metadata.Error.
func (r *releaseImageReconciler) lookUp(ctx context.Context, resource *v1alpha1.ReleaseImage) (description, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	pullSecret, err := r.pullSecret(ctx, resource)
	if err != nil {
		return description{}, err
	}

	// Each call takes the name as given: asking for the pinned one would leave out the tag mirrors.
	image := resource.Spec.Image
	pinned, err := metadata.Pin(ctx, r.images, image, pullSecret)
	if err != nil {
		return description{}, err
	}
	platforms, err := metadata.Platforms(ctx, r.images, image, pullSecret)
	if err != nil {
		return description{}, err
	}
	payload, err := r.releases.Lookup(ctx, image, pullSecret)
	if err != nil {
		return description{}, err
	}
	if payload.Ref() != pinned {
		return description{}, errTagMoved
	}

	var architectures []string
	for _, platform := range platforms {
		architectures = append(architectures, platform.Architecture)
	}
	slices.Sort(architectures)
	return description{version: payload.Version(), image: pinned.String(), architectures: slices.Compact(architectures)}, nil
}

func (r *releaseImageReconciler) pullSecret(ctx context.Context, resource *v1alpha1.ReleaseImage) ([]byte, error) {
	name := resource.Spec.PullSecretName
	if name == "" {
		return nil, nil
	}
	var secret corev1.Secret
	err := r.cluster.Get(ctx, client.ObjectKey{Namespace: resource.Namespace, Name: name}, &secret)
	if apierrors.IsNotFound(err) { // The cache holds no Secret of another type.
		detail := fmt.Sprintf("there is no Secret %q of type %s", name, corev1.SecretTypeDockerConfigJson)
		return nil, &metadata.Error{Err: metadata.ErrInvalidPullSecret, Detail: detail}
	}
	return secret.Data[corev1.DockerConfigJsonKey], err
}
