// Package v1alpha1 is the operator's API.
//
// +kubebuilder:object:generate=true
// +groupName=releasemeta.example.com
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

//go:generate go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.22.0 object crd paths=. output:crd:dir=../../config/crd

// AddToScheme registers this package's types.
func AddToScheme(scheme *runtime.Scheme) error {
	version := schema.GroupVersion{Group: "releasemeta.example.com", Version: "v1alpha1"}
	scheme.AddKnownTypes(version, &ReleaseImage{}, &ReleaseImageList{})
	metav1.AddToGroupVersion(scheme, version)
	return nil
}
