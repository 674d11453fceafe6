package demosite

import (
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/release"
)

// The images, by their names at the source.
const (
	ComponentRepository = "quay.io/openshift-release-dev/ocp-v4.0-art-dev"
	Catalog             = "registry.redhat.io/redhat/redhat-operator-index:v4.18"
	Operators           = "registry.redhat.io/ops"
)

// Components are those of each release.
var Components = []string{"cli", "console", "coredns", "etcd", "hyperkube", "installer"}

// Release returns a version's name at the source.
func Release(version string) string { return release.Repository + ":" + version + "-x86_64" }

// GraphData blocks the update from 4.17 straight to 4.18.3.
func GraphData() map[string]string {
	const dir = "var/lib/cincinnati-graph-data/"
	return map[string]string{
		dir + "version":                   "1.1.0\n",
		dir + "channels/stable-4.18.yaml": "name: stable-4.18\nversions: [4.17.9, 4.18.2, 4.18.3]\n",
		dir + "blocked-edges/4.18.3.yaml": "to: 4.18.3\nfrom: 4[.]17[.].*\n",
	}
}

// Packages has logging, whose installed version forbids 4.18, and metrics, which is up to date.
func Packages() []fake.Package {
	return []fake.Package{
		{Name: "logging", Bundles: []fake.Bundle{{Version: "6.0.0", MaxOpenShiftVersion: "4.17"}, {Version: "6.1.0", MaxOpenShiftVersion: "4.19"}}},
		{Name: "metrics", Bundles: []fake.Bundle{{Version: "1.0.0"}}},
	}
}

// AddCatalog puts a catalog in the mirror, with its packages' images, under a tag of the catalog's repository.
func (s *Site) AddCatalog(tag string, packages []fake.Package) {
	s.Registry.AddCatalog(s.Host+"/redhat/redhat-operator-index:"+tag, fake.Catalog{Namespace: Operators, Packages: packages})
	for _, p := range packages {
		for _, repository := range []string{"/" + p.Name + "/bundle", "/" + p.Name + "/operator"} {
			s.Registry.Copy(Operators+repository, s.Host+"/ops"+repository)
		}
	}
}

// AddRelease puts a release at its source and in the mirror, and returns its signature.
func (s *Site) AddRelease(r fake.Release) []byte {
	d := s.Registry.AddRelease(Release(r.Version), r)
	s.Registry.Copy(release.Repository, s.Host+"/openshift/release-images")
	s.Registry.Copy(ComponentRepository, s.Host+"/openshift/release")
	return s.Signer.OpenPGPSignature(Release(r.Version), d)
}

func describeRelease(version, kubernetes string, upgradesFrom ...string) fake.Release {
	commit := func(seed string) string { return digest.FromString(seed).Encoded()[:40] }
	annotations := map[string]map[string]string{}
	for _, name := range Components {
		annotations[name] = map[string]string{payload.CommitAnnotation: commit(name)}
	}
	annotations["hyperkube"] = map[string]string{payload.CommitAnnotation: commit(kubernetes), payload.VersionsAnnotation: "kubernetes=" + kubernetes}
	marker := func(name string, room int) string {
		return "\x00_RELEASE_" + name + "_LOCATION_\x00" + strings.Repeat("X", room) + "\x00"
	}
	installer := marker("IMAGE", 300) + marker("VERSION", 64) + marker("ARCHITECTURE", 64)
	iso := release.BootFile{Location: "https://os.example/rhcos-418.94-live.x86_64.iso", SHA256: digest.FromString("iso").Encoded()}
	return fake.Release{
		Version: version, UpgradesFrom: upgradesFrom, ComponentRepository: ComponentRepository, Components: Components, Annotations: annotations,
		ComponentImages: map[string]fake.Image{"installer": {Files: map[string]string{"usr/bin/openshift-install": installer}}},
		BootImages: map[string]release.BootImages{"x86_64": {Artifacts: map[string]release.BootArtifacts{
			"metal": {Release: "418.94", Formats: map[string]map[string]release.BootFile{"iso": {"disk": iso}}},
		}}},
	}
}
