package controller

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	clientfake "sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/releasemeta/releasemeta/examples/operator/api/v1alpha1"
	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
	"github.com/releasemeta/releasemeta/release"
)

const (
	sourceRepository = "quay.io/ocp/release"
	sourceImage      = sourceRepository + ":4.18"
	mirrorHost       = "mirror.example"
	mirrorRepository = mirrorHost + "/ocp/release"
	mirrorImage      = mirrorRepository + ":4.18"
	resync           = time.Hour
)

var resourceKey = client.ObjectKey{Namespace: "tenant", Name: "release"}

// fixture is a ReleaseImage that names the source, whose release is in a private mirror.
type fixture struct {
	*WithT
	t            *testing.T
	registry     *fake.Registry
	cluster      client.Client
	reconciler   *releaseImageReconciler
	pinned       string
	login        []byte
	statusWrites int
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{WithT: NewWithT(t), t: t, registry: fake.NewRegistry()}
	digest := f.registry.AddRelease(mirrorImage, fake.Release{Version: "4.18.3", Platforms: []string{"linux/s390x", "linux/amd64", "linux/arm64", "linux/ppc64le"}})
	f.pinned = sourceRepository + "@" + digest.String()
	f.login = f.registry.RequireLogin(mirrorHost)

	f.cluster = newCluster(f.WithT).
		WithObjects(newResource(resourceKey, "login"), newSecret(f.login)).
		WithInterceptorFuncs(interceptor.Funcs{
			SubResourceUpdate: func(ctx context.Context, c client.Client, name string, object client.Object, opts ...client.SubResourceUpdateOption) error {
				f.statusWrites++
				return c.SubResource(name).Update(ctx, object, opts...)
			},
		}).Build()

	rules, err := mirror.New(mirror.Rule{Source: sourceRepository, Mirrors: []mirror.Mirror{{Location: mirrorRepository, Mode: mirror.TagsOnly}}})
	f.Expect(err).NotTo(HaveOccurred())
	// Every reconcile asks the registry, once, and meets its faults undisguised.
	images := f.registry.Client(registryclient.WithMirrors(rules), registryclient.WithTTL(0), registryclient.WithStaleFor(0), registryclient.WithTries(1))
	f.reconciler = &releaseImageReconciler{
		cluster: f.cluster, images: images, releases: release.New(images),
		rulesLoaded: func() bool { return true }, resync: resync,
	}
	return f
}

func newCluster(g *WithT) *clientfake.ClientBuilder {
	scheme, err := newScheme()
	g.Expect(err).NotTo(HaveOccurred())
	return clientfake.NewClientBuilder().WithScheme(scheme).
		WithStatusSubresource(&v1alpha1.ReleaseImage{}).
		WithIndex(&v1alpha1.ReleaseImage{}, pullSecretIndex, pullSecretName)
}

func newResource(key client.ObjectKey, secretName string) *v1alpha1.ReleaseImage {
	return &v1alpha1.ReleaseImage{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Generation: 1},
		Spec:       v1alpha1.ReleaseImageSpec{Image: sourceImage, PullSecretName: secretName},
	}
}

func newSecret(login []byte) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: resourceKey.Namespace, Name: "login"},
		Type:       corev1.SecretTypeDockerConfigJson,
		Data:       map[string][]byte{corev1.DockerConfigJsonKey: login},
	}
}

func (f *fixture) reconcile() (ctrl.Result, error) {
	return f.reconciler.Reconcile(f.t.Context(), ctrl.Request{NamespacedName: resourceKey})
}

func (f *fixture) resource() *v1alpha1.ReleaseImage {
	var resource v1alpha1.ReleaseImage
	f.Expect(f.cluster.Get(f.t.Context(), resourceKey, &resource)).To(Succeed())
	return &resource
}

func (f *fixture) ready() *metav1.Condition {
	return meta.FindStatusCondition(f.resource().Status.Conditions, v1alpha1.ConditionReady)
}

// setSpec also does the API server's part, which is to count generations.
func (f *fixture) setSpec(image, secretName string) {
	resource := f.resource()
	resource.Spec = v1alpha1.ReleaseImageSpec{Image: image, PullSecretName: secretName}
	resource.Generation++
	f.Expect(f.cluster.Update(f.t.Context(), resource)).To(Succeed())
}
