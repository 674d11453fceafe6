//go:build interop

package interop

import (
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
	dto "github.com/prometheus/client_model/go"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/releasemeta/releasemeta/examples/operator/internal/controller"
	"github.com/releasemeta/releasemeta/kube"
	"github.com/releasemeta/releasemeta/registryclient"
)

// never is a resync so long that only a watch can explain a change of status.
const never = 24 * time.Hour

var caKey = client.ObjectKey{Namespace: "release-operator", Name: "registry-cas"}

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})))
	m.Run()
}

type roundTripperFunc func(*http.Request) (*http.Response, error)

func (f roundTripperFunc) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// serviceAccount is who the operator runs as, which puts the RBAC manifest to the test.
func (c *cluster) serviceAccount() *envtest.AuthenticatedUser {
	user, err := c.environment.AddUser(envtest.User{Name: "system:serviceaccount:release-operator:release-operator"}, nil)
	c.Expect(err).NotTo(HaveOccurred())
	return user
}

// startOperator runs the operator in this process. It counts status writes on the wire, since one
// that changes nothing leaves no trace in the object.
func (c *cluster) startOperator(registry *registryclient.Client, resync time.Duration) (statusWrites *atomic.Int64) {
	user := c.serviceAccount()
	statusWrites = &atomic.Int64{}
	user.Config().Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripperFunc(func(request *http.Request) (*http.Response, error) {
			if request.Method != http.MethodGet && strings.HasSuffix(request.URL.Path, "/status") {
				statusWrites.Add(1)
			}
			return next.RoundTrip(request)
		})
	})

	ctx := c.t.Context()
	manager, err := controller.NewManager(ctx, user.Config(), registry, controller.Options{
		Settings:       kube.Options{CAConfigMap: caKey, Logger: slog.New(slog.NewTextHandler(&c.refusals, &slog.HandlerOptions{Level: slog.LevelError}))},
		Resync:         resync,
		MetricsAddress: "0",
		ProbeAddress:   "0",
		Controller:     config.Controller{SkipNameValidation: new(true)}, // Each test has a manager of its own.
	})
	c.Expect(err).NotTo(HaveOccurred())
	stopped := make(chan error, 1)
	go func() { stopped <- manager.Start(ctx) }()
	c.t.Cleanup(func() { c.Expect(<-stopped).To(Succeed()) })
	return statusWrites
}

// reconciles counts the ReleaseImage reconciles that have ended from now on.
func (c *cluster) reconciles() func() float64 {
	return c.counter("controller_runtime_reconcile_total", "releaseimage")
}

// rejections counts the times that invalid rules or CAs are rejected from now on.
func (c *cluster) rejections() func() float64 {
	start := c.refusals.Load()
	return func() float64 { return float64(c.refusals.Load() - start) }
}

type errorCounter struct{ atomic.Int64 }

func (e *errorCounter) Write(record []byte) (int, error) {
	e.Add(1)
	return os.Stderr.Write(record)
}

// counter reads a metric of the whole process, which is why these tests do not run in parallel.
func (c *cluster) counter(name, controllerName string) func() float64 {
	isController := func(label *dto.LabelPair) bool { return label.GetValue() == controllerName }
	read := func() (total float64) {
		families, err := ctrlmetrics.Registry.Gather()
		c.Expect(err).NotTo(HaveOccurred())
		for _, family := range families {
			for _, metric := range family.GetMetric() {
				if family.GetName() == name && slices.ContainsFunc(metric.GetLabel(), isController) {
					total += metric.GetCounter().GetValue()
				}
			}
		}
		return total
	}
	start := read()
	return func() float64 { return read() - start }
}
