package disk_test

import (
	"context"
	"crypto/md5" //nolint:gosec // It is a name, and guards nothing.
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/disk"
	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/testdrive"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/release"
)

const (
	catalogRef = "registry.example/redhat/index:v4.18"
	catalogTag = "redhat/index:v4.18"
	// operatorEntry is what oc-mirror hashes to name the filtered catalog.
	operatorEntry = `{"packages":[{"name":"foo"}],"catalog":"registry.example/redhat/index@%s"}`
	wholeMirror   = `
  platform:
    graph: true
    kubeVirtContainer: true
    channels: [{name: stable-4.18, minVersion: 4.17.9, maxVersion: 4.18.3, shortestPath: true}]
  operators: [{catalog: ` + catalogRef + `, packages: [{name: foo}]}]
  additionalImages:
  - name: quay.io/team/app:v2
  - {name: "quay.io/team/tool:v1", targetRepo: tools/renamed, targetTag: v9}`
)

// wholeDrive is an archive with one of everything, and the registry that it was made from.
type wholeDrive struct {
	*testdrive.Archive
	origin *fake.Registry
	// filteredDir has the filtered catalog's files.
	filteredDir string
}

func bundleOf(origin *fake.Registry, name string) string {
	pin := func(role string) string {
		repository := "registry.example/" + name + "/" + role
		return repository + "@" + string(origin.AddImage(repository+":v1", fake.Image{Files: map[string]string{role: name}}))
	}
	return fmt.Sprintf(`{"schema":"olm.package","name":%[1]q,"defaultChannel":"stable"}
{"schema":"olm.channel","package":%[1]q,"name":"stable","entries":[{"name":"%[1]s.v1"}]}
{"schema":"olm.bundle","package":%[1]q,"name":"%[1]s.v1","image":%[2]q,"relatedImages":[{"name":"operator","image":%[3]q}],
 "properties":[{"type":"olm.package","value":{"packageName":%[1]q,"version":"1.0.0"}}]}`, name, pin("bundle"), pin("operator"))
}

// addRelease returns the release's name and its signature.
func addRelease(origin *fake.Registry, r fake.Release) (string, []byte) {
	r.Components, r.ComponentRepository = []string{"cli", "etcd"}, components
	name := releases + ":" + r.Version + map[bool]string{false: "-x86_64", true: "-multi"}[len(r.Platforms) > 0]
	return name, fake.NewSigner("vendor").OpenPGPSignature(name, origin.AddRelease(name, r))
}

func newWholeDrive() *wholeDrive {
	origin := fake.NewRegistry()
	d := &wholeDrive{Archive: testdrive.New(origin.Client(), wholeMirror), origin: origin}
	var names []string
	for _, version := range []string{"4.17.9", "4.18.3"} {
		kubeVirt := components + "@" + string(origin.AddImage(components+":disk-"+version, fake.Image{Files: map[string]string{"disk": version}}))
		bootImages := release.BootImages{Raw: fmt.Appendf(nil, `{"images":{"kubevirt":{"digest-ref":%q}}}`, kubeVirt)}
		name, signature := addRelease(origin, fake.Release{Version: version, BootImages: map[string]release.BootImages{"x86_64": bootImages}})
		origin.AddSignatures(name, fake.NewSigner("vendor"))
		d.AddRelease(name, signature)
		d.AddImage(kubeVirt, "openshift/release:"+version+"-x86_64-kube-virt-container")
		names = append(names, name)
	}
	newer, _ := addRelease(origin, fake.Release{Version: "4.18.9"})
	d.AddChannel("amd64-stable-4.18", append(names, newer)...)
	for source, stored := range map[string]string{"local.example/graph:1": "openshift/graph-image:latest", "quay.io/team/app:v2": "team/app:v2", "quay.io/team/tool:v1": "tools/renamed:v9"} {
		origin.AddIndex(source, fake.Image{Files: map[string]string{"name": source}}, fake.Image{Platform: "arm64", Files: map[string]string{"name": source}})
		d.AddImage(source, stored)
	}
	foo, labels := bundleOf(origin, "foo"), map[string]string{"operators.operatorframework.io.index.configs.v1": "/configs"}
	original := origin.AddImage(catalogRef, fake.Image{Labels: labels, Files: map[string]string{"configs/foo/catalog.json": foo, "configs/bar/catalog.json": bundleOf(origin, "bar")}})
	origin.AddImage("local.example/filtered:1", fake.Image{Labels: labels, Files: map[string]string{"configs/foo/catalog.json": foo}})
	filter := fmt.Sprintf("%x", md5.Sum(fmt.Appendf(nil, operatorEntry, original))) //nolint:gosec // It is oc-mirror's choice.
	d.AddCatalog(catalogRef, "local.example/filtered:1", filter)
	d.filteredDir = "working-dir/operator-catalogs/index/" + original.Encoded() + "/filtered-catalogs/" + filter
	return d
}

func (d *wholeDrive) files() files { return d.Files }

// tars packs other files as oc-mirror would.
func tars(f files, starts ...string) files { return (&testdrive.Archive{Files: f}).Tars(starts...) }

func (d *wholeDrive) manifest(imageRef string) *metadata.Manifest {
	return must(d.origin.Client().GetManifest(context.Background(), imageRef, nil))
}

func (d *wholeDrive) lastLayer(imageRef string) digest.Digest {
	layers := d.manifest(imageRef).Layers
	return layers[len(layers)-1].Digest
}

// inThree returns the links, the blobs and the rest, each in a tar of their own.
func inThree(f files) files {
	first := func(part string) string { return slices.Min(slices.Collect(maps.Keys(f.only(part)))) }
	return tars(f, first(testdrive.Blobs), first(testdrive.WorkingDir))
}

func checkDrive(tb testing.TB, f files, deep bool) *disk.Report {
	return must(f.open(tb).Check(tb.Context(), disk.CheckOptions{Deep: deep}))
}

// told returns all that a report says is wrong, or is to be done.
func told(r *disk.Report) string {
	lines := slices.Concat(r.Warnings, r.PassedOver, r.Advice)
	for _, f := range r.Faults {
		lines = append(lines, f.Text)
	}
	for _, image := range r.Images {
		for _, p := range image.Problems {
			lines = append(lines, fmt.Sprintf("%s %s %s: %s: %v", image.Kind, image.Name, image.Image, p.Part, p.Err))
		}
	}
	return strings.Join(lines, "\n")
}
