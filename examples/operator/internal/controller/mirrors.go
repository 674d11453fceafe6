package controller

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/releasemeta/releasemeta/mirror"
)

var (
	digestMirrorSet     = schema.GroupVersionKind{Group: "config.openshift.io", Version: "v1", Kind: "ImageDigestMirrorSet"}
	tagMirrorSet        = schema.GroupVersionKind{Group: "config.openshift.io", Version: "v1", Kind: "ImageTagMirrorSet"}
	contentSourcePolicy = schema.GroupVersionKind{Group: "operator.openshift.io", Version: "v1alpha1", Kind: "ImageContentSourcePolicy"}
)

// servedMirrorKinds returns the kinds that the cluster has, since a watch on any other never syncs.
func servedMirrorKinds(mapper meta.RESTMapper) ([]schema.GroupVersionKind, error) {
	var served []schema.GroupVersionKind
	for _, kind := range []schema.GroupVersionKind{digestMirrorSet, tagMirrorSet, contentSourcePolicy} {
		switch _, err := mapper.RESTMapping(kind.GroupKind(), kind.Version); {
		case err == nil:
			served = append(served, kind)
		case !meta.IsNoMatchError(err): // Taking a failure for absence would drop that kind's rules.
			return nil, fmt.Errorf("discovering %s: %w", kind.Kind, err)
		}
	}
	return served, nil
}

// readMirrors merges the rules of every object of the given kinds, and logs what it leaves out.
func readMirrors(ctx context.Context, cluster client.Reader, kinds []schema.GroupVersionKind) (*mirror.Set, error) {
	var objects []unstructured.Unstructured
	for _, kind := range kinds {
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		if err := cluster.List(ctx, &list); err != nil {
			return nil, fmt.Errorf("listing %s: %w", kind.Kind, err)
		}
		objects = append(objects, list.Items...)
	}
	var reader mirror.Reader
	rules, err := reader.FromObjects(objects)
	for _, warning := range reader.Warnings {
		log.FromContext(ctx).Info("Part of a mirror object has no effect", "warning", warning.String())
	}
	if err != nil {
		return nil, err
	}
	return mirror.New(rules...)
}
