package preflight_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/cluster"
	"github.com/releasemeta/releasemeta/disk"
	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/demosite"
	"github.com/releasemeta/releasemeta/internal/testdrive"
	"github.com/releasemeta/releasemeta/internal/testnet"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/preflight"
	"github.com/releasemeta/releasemeta/registryclient"
	"github.com/releasemeta/releasemeta/signature"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

const (
	host          = "mirror.lab"
	clusterFile   = "cluster.yaml"
	rulesFile     = "cluster-resources/idms-oc-mirror.yaml"
	sourceFile    = "cluster-resources/cs-redhat-operator-index-v4-18.yaml"
	signatureFile = "cluster-resources/signature-configmap.yaml"
)

type site struct {
	*demosite.Site
	t *testing.T
	// onDrive has it judge the drive.
	onDrive bool
	target  string
}

func newSite(t *testing.T) *site {
	return &site{Site: demosite.New(fake.NewRegistry(), host, must(testnet.SelfSigned(host)).CertPEM), t: t, target: "4.18.3"}
}

func (s *site) edit(file, old, replacement string) {
	NewWithT(s.t).Expect(s.Files[file]).To(ContainSubstring(old))
	s.Files[file] = strings.ReplaceAll(s.Files[file], old, replacement)
}

func (s *site) delete(repository, imageRef string) {
	s.Registry.Delete(host + "/" + repository + "@" + string(s.Pin(imageRef).Digest))
}

func (s *site) pushReleases() {
	s.Registry.Copy(demosite.ComponentRepository, host+"/openshift/release")
}

func (s *site) setGraphData(name, content string) {
	files := demosite.GraphData()
	files["var/lib/cincinnati-graph-data/blocked-edges/"+name] = content
	s.Registry.AddImage(host+"/openshift/graph-image:latest", fake.Image{Files: files})
}

// applyCatalog has cluster-resources name a new catalog.
func (s *site) applyCatalog(packages []fake.Package) {
	s.AddCatalog("new", packages)
	s.Files[sourceFile] = strings.Replace(s.Files[sourceFile], ":v4.18", ":new", 1)
}

// sendReleaseEarlier has it judge a drive that leaves a release's own image to an earlier run.
func (s *site) sendReleaseEarlier(version string) {
	earlier := testdrive.New(s.Registry.Client(), "")
	earlier.AddImage(demosite.Release(version), "openshift/release-images:"+version+"-x86_64")
	s.Drive.After(earlier)
	s.onDrive = true
}

// useOlderCatalog has the Subscriptions use a catalog of another name and tag, in which logging has no way up.
func (s *site) useOlderCatalog() {
	s.AddCatalog("v4.17", []fake.Package{{Name: "logging", Bundles: demosite.Packages()[0].Bundles[:1]}, demosite.Packages()[1]})
	s.edit(clusterFile, "index-v4-18", "index-v4-17")
	s.edit(clusterFile, "index:v4.18", "index:v4.17")
}

// startReplacing has logging's Subscription name the new version, while the old one is still there.
func (s *site) startReplacing(phase string) {
	s.edit(clusterFile, "installedCSV: logging.v6.0.0", "installedCSV: logging.v6.1.0")
	s.Files[clusterFile] += "---\n{kind: ClusterServiceVersion, metadata: {name: logging.v6.1.0, namespace: logging}, spec: {replaces: logging.v6.0.0}, status: {phase: " + phase + "}}\n"
}

// addNeighbour subscribes to metrics in logging's namespace, from a catalog of its own.
func (s *site) addNeighbour(image string) {
	s.Files[clusterFile] += subscription("metrics", "other") + "---\n{kind: CatalogSource, metadata: {name: other, namespace: openshift-marketplace}, spec: {image: '" + image + "'}}\n"
}

// subscription returns one more in the namespace logging.
func subscription(name, source string) string {
	return fmt.Sprintf("---\n{kind: Subscription, metadata: {name: %[1]s, namespace: logging}, spec: {name: %[1]s, source: %[2]s, sourceNamespace: openshift-marketplace}}\n", name, source)
}

func (s *site) check() *preflight.Report {
	dir := s.t.TempDir()
	must(0, s.Write(dir))
	options := preflight.Options{
		Cluster: must(cluster.Load(filepath.Join(dir, clusterFile))), Apply: must(cluster.Load(filepath.Join(dir, "cluster-resources"))),
		Keys: must(signature.LoadKeys(filepath.Join(dir, "release-key.asc"))),
	}
	var p metadata.ImageMetadataProvider = s.Registry.Client(registryclient.WithTries(1))
	if s.onDrive {
		drive := must(disk.Open(s.Drive.Write(s.t.TempDir())))
		defer drive.Close()
		p = drive
	}
	s.Registry.TakeRequests()
	report := must(preflight.Check(s.t.Context(), p, s.target, options))
	NewWithT(s.t).Expect(s.Registry.Requests()).NotTo(ContainElement(Not(HaveField("Host", host))), "only the mirror is asked")
	return report
}

func told(r *preflight.Report, severity preflight.Severity) (lines []string) {
	for _, f := range r.Findings {
		if f.Severity == severity {
			lines = append(lines, f.Subject+": "+f.Message+" | "+f.Advice)
		}
	}
	return lines
}
