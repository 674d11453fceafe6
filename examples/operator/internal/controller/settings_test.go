package controller

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
)

var (
	caKey      = client.ObjectKey{Namespace: "operator", Name: "cas"}
	ruleFields = map[schema.GroupVersionKind]string{
		digestMirrorSet:     "imageDigestMirrors",
		tagMirrorSet:        "imageTagMirrors",
		contentSourcePolicy: "repositoryDigestMirrors",
	}
)

func mirrorObject(kind schema.GroupVersionKind, name, location string) *unstructured.Unstructured {
	rule := map[string]any{"source": sourceRepository, "mirrors": []any{location}}
	object := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{ruleFields[kind]: []any{rule}}}}
	object.SetGroupVersionKind(kind)
	object.SetName(name)
	return object
}

func caConfigMap(data map[string]string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: caKey.Namespace, Name: caKey.Name}, Data: data}
}

// newSettings returns a reconciler whose client can get the image only by way of a mirror rule.
func newSettings(g *WithT, objects ...client.Object) (settings *settingsReconciler, cluster client.Client, pinned string) {
	registry := fake.NewRegistry()
	digest := registry.AddImage(mirrorImage, fake.Image{})
	cluster = newCluster(g).WithObjects(objects...).Build()
	kinds := []schema.GroupVersionKind{digestMirrorSet, tagMirrorSet, contentSourcePolicy}
	return newSettingsReconciler(cluster, registry.Client(registryclient.WithTries(1)), kinds, caKey), cluster, sourceRepository + "@" + digest.String()
}

func TestEachKindsRulesApplyUntilTheyAreDeleted(t *testing.T) {
	for kind := range ruleFields {
		t.Run(kind.Kind, func(t *testing.T) {
			g, ctx := NewWithT(t), t.Context()
			object := mirrorObject(kind, "rules", mirrorRepository)
			settings, cluster, image := newSettings(g, object)
			if kind == tagMirrorSet {
				image = sourceImage
			}

			g.Expect(settings.Reconcile(ctx, ctrl.Request{})).To(BeZero())
			g.Expect(settings.changed).To(Receive())
			g.Expect(settings.registry.GetOverride(ctx, image, nil)).To(HaveField("Registry", mirrorHost))

			g.Expect(cluster.Delete(ctx, object)).To(Succeed())
			g.Expect(settings.Reconcile(ctx, ctrl.Request{})).To(BeZero())
			g.Expect(settings.changed).To(Receive())
			g.Expect(metadata.Pin(ctx, settings.registry, image, nil)).Error().To(MatchError(metadata.ErrUnavailable))
		})
	}
}

func TestAnEntryThatIsLeftOutIsLogged(t *testing.T) {
	g := NewWithT(t)
	settings, _, image := newSettings(g, mirrorObject(contentSourcePolicy, "good", mirrorRepository), mirrorObject(contentSourcePolicy, "odd", mirrorRepository+":tag"))
	var logged strings.Builder
	ctx := ctrl.LoggerInto(t.Context(), logr.FromSlogHandler(slog.NewTextHandler(&logged, nil)))
	g.Expect(settings.Reconcile(ctx, ctrl.Request{})).To(BeZero())
	g.Expect(settings.registry.GetOverride(ctx, image, nil)).To(HaveField("Registry", mirrorHost))
	g.Expect(logged.String()).To(MatchRegexp(`odd.*repositoryDigestMirrors\[0\].*left out`))
}

func TestNoRulesCountAsLoaded(t *testing.T) {
	g := NewWithT(t)
	settings, _, _ := newSettings(g)
	g.Expect(settings.loaded.Load()).To(BeFalse())

	g.Expect(settings.Reconcile(t.Context(), ctrl.Request{})).To(BeZero())

	g.Expect(settings.loaded.Load()).To(BeTrue())
}

func TestInvalidRulesDoNotCountAsLoaded(t *testing.T) {
	g := NewWithT(t)
	settings, _, _ := newSettings(g, mirrorObject(tagMirrorSet, "bad", "not a place"))

	g.Expect(settings.Reconcile(t.Context(), ctrl.Request{})).Error().To(MatchError(mirror.ErrInvalidRules))

	g.Expect(settings.loaded.Load()).To(BeFalse())
}

func TestInvalidRulesLeaveTheLastGoodOnes(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	good := mirrorObject(tagMirrorSet, "good", mirrorRepository)
	settings, cluster, _ := newSettings(g, good)
	g.Expect(settings.Reconcile(ctx, ctrl.Request{})).To(BeZero())

	g.Expect(cluster.Delete(ctx, good)).To(Succeed())
	g.Expect(cluster.Create(ctx, mirrorObject(tagMirrorSet, "bad", "not a place"))).To(Succeed())
	g.Expect(settings.Reconcile(ctx, ctrl.Request{})).Error().To(MatchError(mirror.ErrInvalidRules))

	g.Expect(settings.loaded.Load()).To(BeTrue())
	g.Expect(settings.registry.GetOverride(ctx, sourceImage, nil)).To(HaveField("Registry", mirrorHost))
}

func TestAnInvalidCADoesNotHoldUpTheRules(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	settings, _, _ := newSettings(g, mirrorObject(tagMirrorSet, "rules", mirrorRepository), caConfigMap(map[string]string{mirrorHost: "not PEM"}))

	g.Expect(settings.Reconcile(ctx, ctrl.Request{})).Error().To(MatchError(ContainSubstring("ConfigMap operator/cas")))

	g.Expect(settings.loaded.Load()).To(BeTrue())
	g.Expect(settings.registry.GetOverride(ctx, sourceImage, nil)).To(HaveField("Registry", mirrorHost))
}

func TestTheBundleKeyIsForAllHostsAndEveryOtherForOne(t *testing.T) {
	g := NewWithT(t)
	cluster := newCluster(g).WithObjects(caConfigMap(map[string]string{"ca-bundle.crt": "all", "a.example": "a", "b.example..5000": "b"})).Build()

	g.Expect(readTrust(t.Context(), cluster, caKey)).To(Equal(registryclient.Trust{
		CABundle:      []byte("all"),
		HostCABundles: map[string]string{"a.example": "a", "b.example..5000": "b"},
	}))
}

func TestOnlyServedKindsAreWatched(t *testing.T) {
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(contentSourcePolicy, meta.RESTScopeRoot)

	NewWithT(t).Expect(servedMirrorKinds(mapper)).To(ConsistOf(contentSourcePolicy))
}

var errDiscovery = errors.New("discovery is down")

type brokenMapper struct{ meta.RESTMapper }

func (brokenMapper) RESTMapping(schema.GroupKind, ...string) (*meta.RESTMapping, error) {
	return nil, errDiscovery
}

func TestFailedDiscoveryIsNotTakenForAbsence(t *testing.T) {
	NewWithT(t).Expect(servedMirrorKinds(brokenMapper{})).Error().To(MatchError(errDiscovery))
}
