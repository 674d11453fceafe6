//go:build interop

package interop

import (
	"net/http"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/registryclient"
)

const (
	source     = "quay.io/ocp/release"
	tagged     = source + ":4.18"
	mirrorHost = "mirror.example"
	mirrored   = mirrorHost + "/ocp/release"
)

var multiArch = fake.Release{Version: "4.18.3", Platforms: []string{"linux/arm64", "linux/amd64"}}

// newRegistry has the release in the mirror only. The source answers "not found", which is never
// retried, so no back-off can do the work of a watch.
func newRegistry() (registry *fake.Registry, pinned string) {
	registry = fake.NewRegistry()
	registry.AddHost("quay.io")
	return registry, source + "@" + registry.AddRelease(mirrored+":4.18", multiArch).String()
}

func TestCreatingAMirrorSetMakesAFailingResourceReady(t *testing.T) {
	c := startCluster(t, allKinds...)
	registry, pinned := newRegistry()
	c.startOperator(registry.Client(), never)
	c.addTenant("by-tag", tagged, nil)
	c.addTenant("by-digest", pinned, nil)

	for _, kind := range allKinds {
		t.Log(kind.kind)
		tenant := "by-digest"
		if kind == tagMirrorSet {
			tenant = "by-tag"
		}
		c.await(tenant, "NotFound")

		rules := c.addMirrors(kind, "rules", mirrored)
		status := c.await(tenant, "Resolved")
		c.Expect(status.Version).To(Equal("4.18.3"))
		c.Expect(status.Image).To(Equal(pinned))
		c.Expect(status.Architectures).To(Equal([]string{"amd64", "arm64"}))

		c.remove(rules)
		c.await(tenant, "NotFound")
	}
}

func TestAWrongSecretIsRefusedWhileAnotherTenantIsServed(t *testing.T) {
	c := startCluster(t, allKinds...)
	registry, pinned := newRegistry()
	right, wrong := registry.RequireLogin(mirrorHost), registry.RequireLogin(mirrorHost)
	registry.RevokeLogin(wrong)
	c.addMirrors(tagMirrorSet, "rules", mirrored)
	c.startOperator(registry.Client(), never)

	// The served tenant goes first, so that the answer is in the shared cache.
	c.addTenant("served", tagged, right)
	c.await("served", "Resolved")
	c.addTenant("refused", tagged, wrong)
	c.Expect(c.await("refused", "Unauthorized")).To(And(HaveField("Image", ""), HaveField("Version", "")))
	c.Expect(c.await("served", "Resolved").Image).To(Equal(pinned))

	c.update(pullSecret("refused", registry.RequireLogin(mirrorHost)))
	c.await("refused", "Resolved")
	c.remove(pullSecret("refused", nil))
	c.await("refused", "InvalidPullSecret")
}

func TestAFlappingMirrorCausesNoStatusWrite(t *testing.T) {
	const spareHost = "spare.example"
	c := startCluster(t, allKinds...)
	registry, _ := newRegistry()
	registry.Copy(mirrored, spareHost+"/ocp/release")
	c.addMirrors(tagMirrorSet, "rules", mirrored, spareHost+"/ocp/release")
	c.addTenant("tenant", tagged, nil)
	// With no TTL, every reconcile meets the mirrors as they are.
	statusWrites := c.startOperator(registry.Client(registryclient.WithTTL(0), registryclient.WithTries(1)), 20*time.Millisecond)
	c.await("tenant", "Resolved")
	// A reconcile that reads the cache before the first write reaches it repeats that write.
	c.Eventually(c.reconciles()).Should(BeNumerically(">=", 10))
	version, writes := c.resource("tenant").ResourceVersion, statusWrites.Load()
	c.Expect(writes).To(BeNumerically(">", 0), "the count must see writes")

	// By turns the answer must move to the other mirror, and come from the stale cache.
	for i := range 6 {
		down := []string{mirrorHost, spareHost}
		if requests := registry.TakeRequests(); i%2 == 0 {
			down = []string{requests[len(requests)-1].Host} // The client sticks to the one that last answered.
		}
		for _, host := range down {
			registry.Fail(host, fake.Status(http.StatusServiceUnavailable))
		}
		for _, host := range down {
			c.Eventually(registry.Requests).Should(ContainElement(And(HaveField("Host", host), HaveField("Status", http.StatusServiceUnavailable))))
		}
		c.Eventually(c.reconciles()).Should(BeNumerically(">=", 3))
		for _, host := range down {
			registry.Heal(host)
		}
		c.Eventually(c.reconciles()).Should(BeNumerically(">=", 3))
	}

	c.Expect(statusWrites.Load()).To(Equal(writes))
	c.Expect(c.resource("tenant").ResourceVersion).To(Equal(version))
}

func TestAClusterNeedNotHaveEveryMirrorKind(t *testing.T) {
	// One kind's group is there without it, and the other's group is missing altogether.
	c := startCluster(t, digestMirrorSet)
	registry, pinned := newRegistry()
	c.startOperator(registry.Client(), never)
	c.addTenant("tenant", pinned, nil)
	c.await("tenant", "NotFound")

	c.addMirrors(digestMirrorSet, "rules", mirrored)
	c.await("tenant", "Resolved")
}

func TestInvalidRulesLeaveTheLastGoodOnes(t *testing.T) {
	c := startCluster(t, allKinds...)
	registry, _ := newRegistry()
	good := c.addMirrors(tagMirrorSet, "good", mirrored)
	c.addTenant("early", tagged, nil)
	c.startOperator(registry.Client(), never)
	c.await("early", "Resolved")

	rejections := c.rejections()
	bad := c.addMirrors(tagMirrorSet, "bad", "not a place")
	c.Eventually(rejections).Should(BeNumerically(">=", 1))
	c.remove(good)
	c.Consistently(rejections, time.Second).Should(BeEquivalentTo(1), "it is said once")

	// Only the rules that have just been deleted lead to the release.
	c.addTenant("late", tagged, nil)
	c.await("late", "Resolved")
	c.Expect(registry.Requests()).To(HaveEach(HaveField("Host", mirrorHost)))

	c.remove(bad)
	c.await("late", "NotFound")
}

func TestNoLookUpRunsUntilValidRulesAreLoaded(t *testing.T) {
	c := startCluster(t, allKinds...)
	registry, _ := newRegistry()
	c.addMirrors(tagMirrorSet, "good", mirrored)
	bad := c.addMirrors(digestMirrorSet, "bad", "not a place")
	c.addTenant("tenant", tagged, nil)
	reconciles, rejections := c.reconciles(), c.rejections()
	c.startOperator(registry.Client(), never)

	c.Eventually(rejections).Should(BeNumerically(">=", 1))
	c.Eventually(reconciles).Should(BeNumerically(">=", 1))
	c.Expect(registry.Requests()).To(BeEmpty())

	c.remove(bad)
	c.await("tenant", "Resolved")
	c.Expect(registry.Requests()).To(HaveEach(HaveField("Host", mirrorHost)))
}

func TestTrustFollowsTheConfigMap(t *testing.T) {
	c := startCluster(t) // With no mirror kind at all, as on plain Kubernetes.
	registry := fake.NewRegistry()
	server, err := registry.Listen("127.0.0.1:0")
	c.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { _ = server.Close() })
	image := server.Host + "/ocp/release:4.18"
	registry.AddRelease(image, multiArch)
	// With no TTL and no stale answers, success takes a handshake under the trust in force.
	images, err := registryclient.New(registryclient.WithTTL(0), registryclient.WithStaleFor(0))
	c.Expect(err).NotTo(HaveOccurred())
	c.startOperator(images, never)
	c.addTenant("tenant", image, nil)
	c.await("tenant", "TLS")

	cas := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: caKey.Namespace, Name: caKey.Name}}
	cas.Data = map[string]string{strings.Replace(server.Host, ":", "..", 1): string(server.CABundle)}
	c.create(cas)
	c.await("tenant", "Resolved")

	cas.Data = map[string]string{"other.example": string(server.CABundle)}
	c.update(cas)
	c.await("tenant", "TLS")

	cas.Data = map[string]string{"ca-bundle.crt": string(server.CABundle)}
	c.update(cas)
	c.await("tenant", "Resolved")

	rejections := c.rejections()
	cas.Data = map[string]string{"ca-bundle.crt": "not PEM"}
	c.update(cas)
	c.Eventually(rejections).Should(BeNumerically(">=", 1))
	c.addTenant("late", image, nil)
	c.await("late", "Resolved")

	c.remove(cas)
	c.await("tenant", "TLS")
}
