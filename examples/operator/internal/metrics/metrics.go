// Package metrics exports a registry client's work to Prometheus.
package metrics

import (
	"cmp"
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/releasemeta/releasemeta/registryclient"
)

// NewObserver registers the metrics, and returns the observer that feeds them.
//
// Every label comes from a fixed set. Hosts and HTTP statuses are left out: a tenant chooses the
// host, the host chooses the status, and each new value would be a new series for good.
func NewObserver(registerer prometheus.Registerer) registryclient.Observer {
	factory := promauto.With(registerer)
	lookups := factory.NewCounterVec(prometheus.CounterOpts{
		Name: "releasemeta_lookups_total",
		Help: "Calls of the registry client, by method, cache outcome and result.",
	}, []string{"operation", "cache", "result"})
	requests := factory.NewHistogramVec(prometheus.HistogramOpts{
		Name: "releasemeta_request_duration_seconds",
		Help: "Time until the headers of a registry's answer, by what was asked for and result.",
	}, []string{"operation", "result"})

	return registryclient.Observer{
		Lookup: func(_ context.Context, e registryclient.LookupEvent) {
			lookups.WithLabelValues(e.Operation, string(e.Cache), result(e.Reason)).Inc()
		},
		Request: func(_ context.Context, e registryclient.RequestEvent) {
			requests.WithLabelValues(e.Operation, result(e.Reason)).Observe(e.Duration.Seconds())
		},
	}
}

func result(reason string) string { return cmp.Or(reason, "Success") }
