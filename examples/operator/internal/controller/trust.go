package controller

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/releasemeta/releasemeta/registryclient"
)

// allHostsKey holds the CAs for every host. Each other key is a host, or host..port.
const allHostsKey = "ca-bundle.crt"

// readTrust returns the CAs in a ConfigMap, or none if it does not exist.
func readTrust(ctx context.Context, cluster client.Reader, name client.ObjectKey) (registryclient.Trust, error) {
	var configMap corev1.ConfigMap
	if err := cluster.Get(ctx, name, &configMap); err != nil {
		return registryclient.Trust{}, client.IgnoreNotFound(err)
	}
	byHost := maps.Clone(configMap.Data)
	delete(byHost, allHostsKey)
	return registryclient.Trust{CABundle: []byte(configMap.Data[allHostsKey]), HostCABundles: byHost}, nil
}
