// Package demosite makes the small disconnected site of the manual, which examples/site writes out and the tests use.
package demosite

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/signing"
	"github.com/releasemeta/releasemeta/internal/testdrive"
	"github.com/releasemeta/releasemeta/metadata"
)

// Site is a cluster at 4.17.9, a drive with 4.18.2, 4.18.3 and a catalog, and a mirror that the drive has been pushed to.
type Site struct {
	Registry *fake.Registry
	// Host is the mirror's.
	Host   string
	Signer *fake.Signer
	Drive  *testdrive.Archive
	// Files are those that the administrator has, by their paths.
	Files map[string]string
}

// New fills a registry's host, whose certificate is from caBundle. It panics on a failure, as the fake does.
func New(registry *fake.Registry, host string, caBundle []byte) *Site {
	s := &Site{Registry: registry, Host: host, Signer: fake.NewSigner("vendor")}
	s.AddRelease(describeRelease("4.17.9", "1.30.7"))
	signatures := map[string][]byte{
		"4.18.2": s.AddRelease(describeRelease("4.18.2", "1.31.5", "4.17.9")),
		"4.18.3": s.AddRelease(describeRelease("4.18.3", "1.31.6", "4.17.9", "4.18.2")),
	}
	s.AddCatalog("v4.18", Packages())
	registry.AddImage(host+"/openshift/graph-image:latest", fake.Image{Files: GraphData()})
	motd := map[string]string{"etc/motd": "Welcome.\n"}
	registry.AddIndex(host+"/team/app:v2", fake.Image{Platform: "amd64", Files: motd}, fake.Image{Platform: "arm64", Files: motd})
	s.fillDrive(signatures)

	var signed strings.Builder
	for _, version := range slices.Sorted(maps.Keys(signatures)) {
		fmt.Fprintf(&signed, "  %s-1: %s\n", signing.DigestKey(s.Pin(Release(version)).Digest), base64.StdEncoding.EncodeToString(signatures[version]))
	}
	operator := func(name, version, properties string) string {
		return fmt.Sprintf(operatorObjects, name, version, s.Pin(Operators+"/"+name+"/operator:"+version), properties)
	}
	operators := operator("logging", "6.0.0", `{"type":"olm.maxOpenShiftVersion","value":"4.17"}`) + operator("metrics", "1.0.0", "")
	running, pullSecret := s.Pin(Release("4.17.9")), registry.RequireLogin(host)
	rules := fmt.Sprintf(mirrorSets, host)
	s.Files = map[string]string{
		"pull-secret.json": string(pullSecret),
		"mirror-ca.pem":    string(caBundle),
		"release-key.asc":  string(s.Signer.OpenPGPKey()),
		"images.txt":       host + "/team/app:v2\n",
		"cluster.yaml":     fmt.Sprintf(clusterObjects, running, caBundle, base64.StdEncoding.EncodeToString(pullSecret)) + rules + fmt.Sprintf(catalogSource, host) + operators,

		"cluster-resources/idms-oc-mirror.yaml":                 rules,
		"cluster-resources/cs-redhat-operator-index-v4-18.yaml": fmt.Sprintf(catalogSource, host),
		"cluster-resources/updateService.yaml":                  fmt.Sprintf(updateService, host),
		"cluster-resources/signature-configmap.yaml":            signatureConfigMap + signed.String(),
	}
	return s
}

func (s *Site) fillDrive(signatures map[string][]byte) {
	s.Drive = testdrive.New(s.Registry.Client(), fmt.Sprintf(`
  platform: {graph: true, channels: [{name: stable-4.18, minVersion: 4.18.2}]}
  operators: [{catalog: %q, packages: [{name: logging}, {name: metrics}]}]
  additionalImages: [{name: "quay.io/team/app:v2"}]`, Catalog))
	for version, signature := range signatures {
		s.Drive.AddRelease(Release(version), signature)
	}
	s.Drive.AddChannel("amd64-stable-4.18", Release("4.17.9"), Release("4.18.2"), Release("4.18.3"))
	catalog := s.Host + "/redhat/redhat-operator-index:v4.18"
	s.Drive.AddCatalog(catalog, catalog, strings.Repeat("0", 32))
	s.Drive.AddImage(s.Host+"/openshift/graph-image:latest", "openshift/graph-image:latest")
	s.Drive.AddImage(s.Host+"/team/app:v2", "team/app:v2")
}

// Pin returns the name of an image at its source, by digest.
func (s *Site) Pin(imageRef string) metadata.Reference {
	pinned, err := metadata.Pin(context.Background(), s.Registry.Client(), imageRef, nil)
	if err != nil {
		panic(err)
	}
	return pinned
}

// Write puts the files in a directory. The drive is not among them.
func (s *Site) Write(dir string) error {
	for name, content := range s.Files {
		path := filepath.Join(dir, filepath.FromSlash(name))
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			return err
		}
	}
	return nil
}
