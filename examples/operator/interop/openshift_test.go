//go:build interop

package interop

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/testnet"
	"github.com/releasemeta/releasemeta/kube"
	"github.com/releasemeta/releasemeta/registryclient"
)

// setConfig creates or replaces the object of a kind that is called cluster.
func (c *cluster) setConfig(kind mirrorKind, fields string) {
	var object unstructured.Unstructured
	c.Expect(yaml.Unmarshal(fmt.Appendf(nil, "{apiVersion: %s, kind: %s, metadata: {name: cluster}, %s}", kind.apiVersion, kind.kind, fields), &object)).To(Succeed())
	if old := object.DeepCopy(); c.admin.Get(c.t.Context(), client.ObjectKeyFromObject(old), old) == nil {
		object.SetResourceVersion(old.GetResourceVersion())
		c.update(&object)
	} else {
		c.create(&object)
	}
}

// tunnelTo returns the URL of a proxy that leads every name to one address on loopback.
func tunnelTo(t *testing.T, address string) string {
	proxy := httptest.NewServer(testnet.Tunnel(address))
	t.Cleanup(proxy.Close)
	return proxy.URL
}

func TestARunningOperatorFollowsEachOfOpenShiftsSettings(t *testing.T) {
	c := startCluster(t, append(allKinds, imageKind, proxyKind)...)
	c.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "openshift-config"}})
	c.createFile("../../../kube/rbac/openshift.yaml")

	// Each server has a CA of its own, and is reached only through its proxy.
	registry, _ := newRegistry()
	var servers [2]*fake.Server
	for i := range servers {
		server, err := registry.Listen("127.0.0.1:0", "quay.io", mirrorHost, "other.example")
		c.Expect(err).NotTo(HaveOccurred())
		t.Cleanup(func() { _ = server.Close() })
		servers[i] = server
	}
	registry.AddHost("other.example")
	onlyLoopback := &http.Transport{DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		if !strings.HasPrefix(address, "127.0.0.1:") {
			return nil, errors.New("this test dials only loopback")
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}}
	images, err := registryclient.New(registryclient.WithTransport(onlyLoopback), registryclient.WithTTL(0), registryclient.WithStaleFor(0))
	c.Expect(err).NotTo(HaveOccurred())

	cas := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "openshift-config", Name: "site-cas"}}
	trust := func(server *fake.Server) {
		cas.Data = map[string]string{"quay.io": string(server.CABundle), mirrorHost: string(server.CABundle), "other.example": string(server.CABundle)}
	}
	trust(servers[0])
	c.create(cas)
	c.setConfig(imageKind, "spec: {additionalTrustedCA: {name: site-cas}}")
	c.setConfig(proxyKind, fmt.Sprintf("status: {httpsProxy: %q}", tunnelTo(t, servers[0].Host)))
	rules := c.addMirrors(tagMirrorSet, "rules", "other.example/ocp/release").(*unstructured.Unstructured)
	c.startOperator(images, never)
	c.addTenant("tenant", tagged, nil)
	c.await("tenant", "NotFound")

	t.Log("a changed mirror set")
	rules.Object["spec"] = map[string]any{tagMirrorSet.field: []any{map[string]any{"source": source, "mirrors": []any{mirrored}}}}
	c.update(rules)
	c.await("tenant", "Resolved")

	t.Log("a new proxy, behind which the CA is another")
	c.setConfig(proxyKind, fmt.Sprintf("status: {httpsProxy: %q}", tunnelTo(t, servers[1].Host)))
	c.await("tenant", "TLS")

	t.Log("a rotated CA")
	trust(servers[1])
	c.update(cas)
	c.await("tenant", "Resolved")

	t.Log("a blocked registry")
	registry.AddRelease("quay.io/team/release:1", multiArch)
	c.addTenant("direct", "quay.io/team/release:1", nil)
	c.await("direct", "Resolved")
	c.setConfig(imageKind, "spec: {additionalTrustedCA: {name: site-cas}, registrySources: {blockedRegistries: [quay.io]}}")
	c.await("direct", "NotFound")
	registry.TakeRequests()
	c.addTenant("late", "quay.io/team/release:1", nil)
	c.await("late", "NotFound")
	c.Expect(registry.Requests()).NotTo(ContainElement(HaveField("Host", "quay.io")))
	c.Expect(c.refusals.Load()).To(BeZero(), "the shipped RBAC is enough")
}

func TestThePullSecretNeedsItsOwnRole(t *testing.T) {
	c := startCluster(t)
	c.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "openshift-config"}})
	// The example may read every tenant's Secret.
	binding := &unstructured.Unstructured{}
	binding.SetGroupVersionKind(schema.GroupVersionKind{Group: "rbac.authorization.k8s.io", Version: "v1", Kind: "ClusterRoleBinding"})
	binding.SetName("release-operator")
	c.remove(binding)
	global := pullSecret("openshift-config", []byte(`{"auths":{}}`))
	global.Name = "pull-secret"
	c.create(global)
	follower, err := kube.New(c.serviceAccount().Config(), fake.NewRegistry().Client(), kube.Options{PullSecret: true})
	c.Expect(err).NotTo(HaveOccurred())
	stopped := make(chan error, 1)
	go func() { stopped <- follower.Start(t.Context()) }()
	t.Cleanup(func() { c.Expect(<-stopped).To(Succeed()) })

	c.Eventually(follower.Err).Should(MatchError(ContainSubstring("the permission to list secrets pull-secret in the namespace openshift-config")))
	c.createFile("../../../kube/rbac/pull-secret.yaml")
	c.Eventually(follower.PullSecret).Should(BeEquivalentTo(`{"auths":{}}`))
}
