package kube

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/releasemeta/releasemeta/cluster"
)

const configNamespace = "openshift-config"

func openShift(group, version, resource string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: group + ".openshift.io", Version: version, Resource: resource}
}

var (
	mirrorSets = []schema.GroupVersionResource{
		openShift("config", "v1", "imagedigestmirrorsets"), openShift("config", "v1", "imagetagmirrorsets"),
		openShift("operator", "v1alpha1", "imagecontentsourcepolicies"),
	}
	images     = openShift("config", "v1", "images")
	proxies    = openShift("config", "v1", "proxies")
	configMaps = schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}
	secrets    = schema.GroupVersionResource{Version: "v1", Resource: "secrets"}
)

// source is the objects of one kind, or with a name only that one.
type source struct {
	resource        schema.GroupVersionResource
	namespace, name string
	// listedAt is the resource version that its watch starts from.
	listedAt string
}

func (s source) options() metav1.ListOptions {
	options := metav1.ListOptions{ResourceVersion: s.listedAt}
	if s.name != "" {
		options.FieldSelector = fields.OneTermEqualSelector("metadata.name", s.name).String()
	}
	return options
}

func (s source) explain(verb string, err error) error {
	what := strings.TrimSpace(s.resource.GroupResource().String() + " " + s.name)
	if s.namespace != "" {
		what += " in the namespace " + s.namespace
	}
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("the permission to %s %s is lacking: %w", verb, what, err)
	}
	return fmt.Errorf("cannot %s %s: %w", verb, what, err)
}

// snapshot is one reading of the cluster.
type snapshot struct {
	api     dynamic.Interface
	listed  []source
	cluster *cluster.Cluster
	// ownCAs is the data of Options.CAConfigMap, and validCAs its keys that can be used.
	ownCAs, validCAs map[string]string
	// unread says which settings lack something that could not be listed. failure has every error.
	unread  struct{ rules, trust, proxy, pullSecret bool }
	failure error
}

// list returns nothing for a kind that the cluster does not have. After a failure it marks the settings that need the objects.
func (s *snapshot) list(ctx context.Context, from source, neededFor ...*bool) []unstructured.Unstructured {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	list, err := s.api.Resource(from.resource).Namespace(from.namespace).List(ctx, from.options())
	switch {
	case err == nil:
		from.listedAt = list.GetResourceVersion()
		s.listed = append(s.listed, from)
		return list.Items
	case !apierrors.IsNotFound(err):
		s.failure = errors.Join(s.failure, from.explain("list", err))
		for _, unread := range neededFor {
			*unread = true
		}
	}
	return nil
}

func (f *Follower) read(ctx context.Context) *snapshot {
	s := &snapshot{api: f.api}
	unread := &s.unread
	var objects []unstructured.Unstructured
	add := func(from source, neededFor ...*bool) { objects = append(objects, s.list(ctx, from, neededFor...)...) }
	add(source{resource: images, name: "cluster"}, &unread.rules, &unread.trust)
	add(source{resource: proxies, name: "cluster"}, &unread.proxy, &unread.trust)
	naming, _ := cluster.FromObjects(objects...) // What was parsed from JSON marshals.
	for _, name := range naming.ConfigMapNames() {
		add(source{resource: configMaps, namespace: configNamespace, name: name}, &unread.trust)
	}
	for _, resource := range mirrorSets {
		add(source{resource: resource}, &unread.rules)
	}
	if f.options.PullSecret {
		add(source{resource: secrets, namespace: configNamespace, name: "pull-secret"}, &unread.pullSecret)
	}
	s.cluster, _ = cluster.FromObjects(objects...)
	if own := f.options.CAConfigMap; own.Name != "" {
		for _, configMap := range s.list(ctx, source{resource: configMaps, namespace: own.Namespace, name: own.Name}, &unread.trust) {
			s.ownCAs, _, _ = unstructured.NestedStringMap(configMap.Object, "data") // The API server has checked its shape.
		}
	}
	return s
}

// watch returns a channel that is ready once anything has changed since it was listed, or a watch has ended.
func (s *snapshot) watch(ctx context.Context) (changed <-chan struct{}, stop func(), failure error) {
	ctx, cancel := context.WithCancel(ctx)
	events := make(chan struct{}, len(s.listed))
	var watchers sync.WaitGroup
	for _, from := range s.listed {
		w, err := s.api.Resource(from.resource).Namespace(from.namespace).Watch(ctx, from.options())
		if err != nil {
			failure = errors.Join(failure, from.explain("watch", err))
			continue
		}
		watchers.Go(func() {
			defer w.Stop()
			select {
			case event, isOpen := <-w.ResultChan():
				if !isOpen || event.Type == watch.Error {
					waitFor(ctx, nil, 10*time.Second) // Something in between may end every watch at once.
				}
				events <- struct{}{}
			case <-ctx.Done():
			}
		})
	}
	return events, func() {
		cancel()
		watchers.Wait()
	}, failure
}
