package preflight_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/releasemeta/releasemeta/cluster"
	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/demosite"
	"github.com/releasemeta/releasemeta/preflight"
	"github.com/releasemeta/releasemeta/release"
	"github.com/releasemeta/releasemeta/signature"
)

// BenchmarkPreflight checks three releases of 190 components and 30 operators, 50 ms from the mirror. The floor is one
// request for each manifest and blob, 64 at a time, and the round trips that must follow one another: the challenge, the
// token, the tags, a release's manifest, config and payload, and then a component's manifest and blobs.
func BenchmarkPreflight(b *testing.B) {
	const roundTrip, inSequence, inFlight = 50 * time.Millisecond, 8, 64
	registry, signer := fake.NewRegistry(), fake.NewSigner("vendor")
	var components []string
	for i := range 190 {
		components = append(components, fmt.Sprint("component-", i))
	}
	objects := []string{
		"{kind: ImageDigestMirrorSet, spec: {imageDigestMirrors: [{source: quay.io, mirrors: [mirror.lab], mirrorSourcePolicy: NeverContactSource}]}}",
		"{kind: CatalogSource, metadata: {name: c}, spec: {image: mirror.lab/index}}", "{kind: Node, status: {nodeInfo: {architecture: amd64}}}",
	}
	for i, version := range []string{"4.18.1", "4.18.2", "4.18.3"} {
		d := registry.AddRelease(demosite.Release(version), fake.Release{Version: version, Components: components, ComponentRepository: demosite.ComponentRepository, UpgradesFrom: []string{fmt.Sprint("4.18.", i)}})
		objects = append(objects, fmt.Sprintf(`{kind: ConfigMap, metadata: {namespace: openshift-config-managed, labels: {release.openshift.io/verification-signatures: ""}}, binaryData: {sha256-%s: %s}}`,
			d.Encoded(), base64.StdEncoding.EncodeToString(signer.OpenPGPSignature(demosite.Release(version), d))))
		if i == 0 {
			objects = append(objects, fmt.Sprintf("{kind: ClusterVersion, status: {desired: {version: %s, image: '%s@%s'}}}", version, release.Repository, d))
		}
	}
	for _, repository := range []string{release.Repository, demosite.ComponentRepository} {
		registry.Copy(repository, strings.Replace(repository, "quay.io", host, 1))
	}
	var packages []fake.Package
	for i := range 30 {
		packages = append(packages, fake.Package{Name: fmt.Sprint("p", i), Bundles: []fake.Bundle{{Version: "1.0.0"}, {Version: "1.1.0"}}})
		objects = append(objects, fmt.Sprintf("{kind: Subscription, spec: {name: p%[1]d, source: c}, status: {installedCSV: p%[1]d.v1.0.0}}", i), fmt.Sprintf(
			"{kind: ClusterServiceVersion, metadata: {name: p%[1]d.v1.0.0}, spec: {install: {spec: {deployments: [{spec: {template: {spec: {containers: [{image: 'mirror.lab/p%[1]d/operator:1.0.0'}]}}}}]}}}}", i))
	}
	registry.AddCatalog(host+"/index:latest", fake.Catalog{Packages: packages})
	key := filepath.Join(b.TempDir(), "key")
	must(0, os.WriteFile(key, signer.OpenPGPKey(), 0o600))
	options := preflight.Options{Cluster: must(cluster.Read(strings.NewReader(strings.Join(objects, "\n---\n")))), Keys: must(signature.LoadKeys(key)), PullSecret: registry.RequireBasicLogin(host)}
	registry.Delay(host, roundTrip)
	for b.Loop() {
		registry.TakeRequests()
		if report := must(preflight.Check(b.Context(), registry.Client(), "4.18.3", options)); report.Status() != preflight.Ready {
			b.Fatal(report.Findings)
		}
	}
	requests, distinct := registry.Requests(), map[[2]string]bool{}
	for _, r := range requests {
		distinct[[2]string{r.Repository, r.Name}] = true
	}
	floor := roundTrip * time.Duration(len(distinct)+inSequence*inFlight) / inFlight
	b.ReportMetric(float64(len(requests)), "requests")
	b.ReportMetric(float64(len(distinct)), "distinct")
	b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(floor), "x-floor")
}
