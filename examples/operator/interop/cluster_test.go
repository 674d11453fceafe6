//go:build interop

// Package interop runs the operator against a real API server. KUBEBUILDER_ASSETS must name a
// directory with kube-apiserver and etcd.
package interop

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/releasemeta/releasemeta/examples/operator/api/v1alpha1"
)

// mirrorKind is what tests need to know to install a kind and write its objects.
type mirrorKind struct{ apiVersion, kind, field, crd string }

var (
	digestMirrorSet     = mirrorKind{"config.openshift.io/v1", "ImageDigestMirrorSet", "imageDigestMirrors", "imagedigestmirrorsets.yaml"}
	tagMirrorSet        = mirrorKind{"config.openshift.io/v1", "ImageTagMirrorSet", "imageTagMirrors", "imagetagmirrorsets.yaml"}
	contentSourcePolicy = mirrorKind{"operator.openshift.io/v1alpha1", "ImageContentSourcePolicy", "repositoryDigestMirrors", "imagecontentsourcepolicies.yaml"}
	imageKind           = mirrorKind{"config.openshift.io/v1", "Image", "", "images.yaml"}
	proxyKind           = mirrorKind{"config.openshift.io/v1", "Proxy", "", "proxies.yaml"}
	allKinds            = []mirrorKind{digestMirrorSet, tagMirrorSet, contentSourcePolicy}
)

// cluster is one test's own API server, seen as its administrator.
type cluster struct {
	*WithT
	t           *testing.T
	environment *envtest.Environment
	admin       client.Client
	// refusals counts the errors that the operator's follower has logged.
	refusals errorCounter
}

// startCluster installs the operator's manifests, and the given mirror kinds.
func startCluster(t *testing.T, kinds ...mirrorKind) *cluster {
	c := &cluster{WithT: NewWithT(t), t: t, environment: &envtest.Environment{
		UseExistingCluster:       new(false), // Whatever USE_EXISTING_CLUSTER says.
		CRDDirectoryPaths:        []string{"../config/crd"},
		ErrorIfCRDPathMissing:    true,
		ControlPlaneStartTimeout: 2 * time.Minute,
	}}
	c.SetDefaultEventuallyTimeout(time.Minute)
	c.SetDefaultEventuallyPollingInterval(20 * time.Millisecond)
	for _, kind := range kinds {
		c.environment.CRDDirectoryPaths = append(c.environment.CRDDirectoryPaths, filepath.Join("testdata", kind.crd))
	}
	// envtest binds localhost, but the server would advertise the address of the default route.
	c.environment.ControlPlane.GetAPIServer().Configure().
		Set("advertise-address", "127.0.0.1").
		Set("endpoint-reconciler-type", "none") // It would refuse a loopback address.

	config, err := c.environment.Start()
	c.Expect(err).NotTo(HaveOccurred(), "KUBEBUILDER_ASSETS must name a directory with kube-apiserver and etcd")
	t.Cleanup(func() { c.Expect(c.environment.Stop()).To(Succeed()) })

	scheme := runtime.NewScheme()
	c.Expect(errors.Join(corev1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme))).To(Succeed())
	c.admin, err = client.New(config, client.Options{Scheme: scheme})
	c.Expect(err).NotTo(HaveOccurred())
	c.createFile("../config/rbac/rbac.yaml")
	c.createFile("../../../kube/rbac/cluster.yaml")
	return c
}

func (c *cluster) createFile(path string) {
	file, err := os.Open(path)
	c.Expect(err).NotTo(HaveOccurred())
	defer file.Close()
	for decoder := yaml.NewYAMLToJSONDecoder(file); ; {
		var object unstructured.Unstructured
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			return
		}
		c.Expect(err).NotTo(HaveOccurred())
		c.create(&object)
	}
}

func (c *cluster) create(object client.Object) {
	c.t.Helper()
	c.Expect(c.admin.Create(c.t.Context(), object)).To(Succeed())
}

func (c *cluster) update(object client.Object) {
	c.t.Helper()
	c.Expect(c.admin.Update(c.t.Context(), object)).To(Succeed())
}

func (c *cluster) remove(object client.Object) {
	c.t.Helper()
	c.Expect(c.admin.Delete(c.t.Context(), object)).To(Succeed())
}

// addMirrors creates an object that sends the source to mirrors, and forbids it if the kind can.
func (c *cluster) addMirrors(kind mirrorKind, name string, mirrors ...string) client.Object {
	rule := map[string]any{"source": source, "mirrors": mirrors}
	if kind != contentSourcePolicy {
		rule["mirrorSourcePolicy"] = "NeverContactSource"
	}
	object := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{kind.field: []any{rule}}}}
	object.SetAPIVersion(kind.apiVersion)
	object.SetKind(kind.kind)
	object.SetName(name)
	c.create(object)
	return object
}

// addTenant creates a namespace with one ReleaseImage and, unless login is nil, its Secret.
func (c *cluster) addTenant(tenant, image string, login []byte) {
	c.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: tenant}})
	resource := &v1alpha1.ReleaseImage{ObjectMeta: metav1.ObjectMeta{Namespace: tenant, Name: "release"}, Spec: v1alpha1.ReleaseImageSpec{Image: image}}
	if login != nil {
		secret := pullSecret(tenant, login)
		c.create(secret)
		resource.Spec.PullSecretName = secret.Name
	}
	c.create(resource)
}

func pullSecret(tenant string, login []byte) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: tenant, Name: "login"},
		Type:       corev1.SecretTypeDockerConfigJson,
		Data:       map[string][]byte{corev1.DockerConfigJsonKey: login},
	}
}

func (c *cluster) resource(tenant string) *v1alpha1.ReleaseImage {
	var resource v1alpha1.ReleaseImage
	c.Expect(c.admin.Get(c.t.Context(), client.ObjectKey{Namespace: tenant, Name: "release"}, &resource)).To(Succeed())
	return &resource
}

// await returns the tenant's status once its Ready condition has the reason.
func (c *cluster) await(tenant, reason string) (status v1alpha1.ReleaseImageStatus) {
	c.t.Helper()
	c.Eventually(func() *metav1.Condition {
		status = c.resource(tenant).Status
		return meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
	}).Should(And(Not(BeNil()), HaveField("Reason", reason)))
	c.Expect(meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady)).To(Equal(reason == v1alpha1.ReasonResolved))
	return status
}
