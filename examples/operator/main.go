// Operator reports the version, digest and architectures of the OpenShift releases that
// ReleaseImage resources name, following the cluster's mirror rules, CAs and proxy as they change.
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/go-logr/logr"
	ctrl "sigs.k8s.io/controller-runtime"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/releasemeta/releasemeta/examples/operator/internal/controller"
	"github.com/releasemeta/releasemeta/examples/operator/internal/metrics"
	"github.com/releasemeta/releasemeta/registryclient"
)

func main() {
	if err := run(ctrl.SetupSignalHandler()); err != nil {
		fmt.Fprintln(os.Stderr, "operator:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	var options controller.Options
	flag.StringVar(&options.Settings.CAConfigMap.Namespace, "ca-namespace", "release-operator", "the namespace of the CA ConfigMap")
	flag.StringVar(&options.Settings.CAConfigMap.Name, "ca-configmap", "registry-cas", "the name of a ConfigMap with CAs beside the cluster's, which need not exist")
	flag.DurationVar(&options.Resync, "resync", 30*time.Minute, "how often to repeat a look-up when nothing has changed")
	flag.StringVar(&options.MetricsAddress, "metrics-bind-address", ":8080", "where to serve /metrics, or 0 for nowhere")
	flag.StringVar(&options.ProbeAddress, "health-probe-bind-address", ":8081", "where to serve /readyz, or 0 for nowhere")
	flag.Parse()
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil)))
	ctrl.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))

	// One client serves every tenant: its cache answers only a login that the registry has accepted.
	registry, err := registryclient.New(registryclient.WithObserver(metrics.NewObserver(ctrlmetrics.Registry)))
	if err != nil {
		return err
	}
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	manager, err := controller.NewManager(ctx, config, registry, options)
	if err != nil {
		return err
	}
	return manager.Start(ctx)
}
