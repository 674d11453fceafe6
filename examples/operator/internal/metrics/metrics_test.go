package metrics_test

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/releasemeta/releasemeta/examples/operator/internal/metrics"
	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
)

func TestSeriesDoNotGrowWithTheHosts(t *testing.T) {
	g := NewWithT(t)
	exported, registry := prometheus.NewRegistry(), fake.NewRegistry()
	images := registry.Client(registryclient.WithObserver(metrics.NewObserver(exported)))

	for i := range 20 {
		image := fmt.Sprintf("host%d.example/app:v1", i)
		registry.AddImage(image, fake.Image{})
		g.Expect(images.GetManifest(t.Context(), image, nil)).Error().NotTo(HaveOccurred())
		g.Expect(images.GetManifest(t.Context(), image, nil)).Error().NotTo(HaveOccurred())
		g.Expect(images.GetManifest(t.Context(), image+"-absent", nil)).Error().To(MatchError(metadata.ErrNotFound))
	}

	g.Expect(testutil.GatherAndCompare(exported, strings.NewReader(`
# HELP releasemeta_lookups_total Calls of the registry client, by method, cache outcome and result.
# TYPE releasemeta_lookups_total counter
releasemeta_lookups_total{cache="hit",operation="GetManifest",result="Success"} 20
releasemeta_lookups_total{cache="miss",operation="GetManifest",result="NotFound"} 20
releasemeta_lookups_total{cache="miss",operation="GetManifest",result="Success"} 20
`), "releasemeta_lookups_total")).To(Succeed())
	g.Expect(testutil.GatherAndCount(exported, "releasemeta_request_duration_seconds")).To(Equal(2), "manifests found, and not found")
}
