//go:build interop

package interop_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/internal/sitefile"
)

// withMarkers is a program that has every marker twice, after some that only look like one.
func withMarkers(name string) string {
	var program bytes.Buffer
	program.WriteString(name)
	for _, marker := range []struct {
		name string
		room int
	}{{"VERSION", 64}, {"ARCHITECTURE", 64}, {"IMAGE", 300}} {
		whole := "\x00_RELEASE_" + marker.name + "_LOCATION_\x00" + strings.Repeat("X", marker.room) + "\x00"
		fmt.Fprintf(&program, "!%s-%s-%s%s-%[4]s", whole[1:], whole[:30], strings.Repeat("-", 3900), whole)
	}
	return program.String()
}

// programFiles are the paths of the programs in each component.
var programFiles = map[string][]string{
	"cli": {"usr/bin/oc"}, "installer": {"usr/bin/openshift-install"}, "baremetal-installer": {"usr/bin/openshift-install"},
	"cloud-credential-operator": {"usr/bin/ccoctl", "usr/bin/ccoctl.rhel8", "usr/bin/ccoctl.rhel9"},
	"cli-artifacts": strings.Fields(`usr/share/openshift/linux_amd64/oc usr/share/openshift/linux_arm64/oc usr/share/openshift/linux_ppc64le/oc
		usr/share/openshift/linux_amd64/oc.rhel8 usr/share/openshift/linux_amd64/oc.rhel9 usr/share/openshift/linux_s390x/oc.rhel9
		usr/share/openshift/mac/oc usr/share/openshift/mac_arm64/oc usr/share/openshift/windows/oc.exe`),
	"installer-artifacts": strings.Fields(`usr/share/openshift/linux_amd64/openshift-install usr/share/openshift/linux_arm64/openshift-install
		usr/share/openshift/mac/openshift-install usr/share/openshift/mac_arm64/openshift-install`),
}

// addReleaseOf adds a release of some components, each given by its image for an architecture. It
// returns the tags that it has set.
func addReleaseOf(r *fake.Registry, repository, tag string, release fake.Release, components map[string]func(architecture string) fake.Image) []string {
	_, path, _ := strings.Cut(repository, "/")
	tags, entries := []string{path + ":" + tag}, []string{}
	for _, name := range slices.Sorted(maps.Keys(components)) {
		imageRef := repository + ":" + tag + "-" + name
		d := r.AddImage(imageRef, components[name]("amd64"))
		if len(release.Platforms) > 0 {
			var images []fake.Image
			for _, architecture := range release.Platforms {
				images = append(images, components[name](architecture))
			}
			d = r.AddIndex(imageRef, images...)
		}
		tags = append(tags, path+":"+tag+"-"+name)
		entries = append(entries, fmt.Sprintf(`{"name":%q,"annotations":%s,"from":{"kind":"DockerImage","name":"%s@%s"}}`,
			name, must(json.Marshal(release.Annotations[name])), repository, d))
	}
	release.Components, release.Files = []string{}, maps.Collect(maps.All(release.Files))
	release.Files[payload.ReferencesPath] = fmt.Sprintf(`{"kind":"ImageStream","apiVersion":"image.openshift.io/v1","metadata":{"name":%q},"spec":{"tags":[%s]}}`,
		release.Version, strings.Join(entries, ","))
	r.AddRelease(repository+":"+tag, release)
	return tags
}

func filesUnder(dir string) map[string][]byte {
	files := map[string][]byte{}
	must(0, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name] = must(os.ReadFile(filepath.Join(dir, name)))
		}
		return err
	}))
	return files
}

// documentsIn returns a file's documents as JSON, without the empty ones.
func documentsIn(file []byte) (documents []string) {
	stream, _ := must(sitefile.Parse(file, 0, nil)).List()
	for _, document := range stream {
		if document.IsSet() {
			documents = append(documents, string(must(sitefile.Decode[json.RawMessage](document))))
		}
	}
	return documents
}

const configMap = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\n"

func TestExtractingEqualsOC(t *testing.T) {
	t.Parallel()
	registry, origin := startRegistry(t, "127.0.0.1"), fake.NewRegistry()
	repository, tools := registry.host+"/ocp/release", newTools(t, secretFor(registry.host, password), registry.ca)
	components := map[string]func(string) fake.Image{}
	for component, paths := range programFiles {
		components[component] = func(architecture string) fake.Image {
			image := fake.Image{Platform: architecture, Docker: true, Files: map[string]string{}}
			for _, path := range paths {
				image.Files[path] = withMarkers(component + " " + path + " " + architecture)
			}
			return image
		}
	}
	manifests := map[string]string{
		"release-manifests/0000_a.yaml": "# A comment.\n---\n" + fmt.Sprintf(configMap+"---\n"+configMap, "a", "b"),
		"release-manifests/0000_b.yml":  fmt.Sprintf(configMap, "c"), "release-manifests/README.md": "No manifest.",
		"release-manifests/0000_empty.yaml": "---\n# Nothing.\n\n--- # At all.\n",
		"release-manifests/0000_c.json":     `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"d"}}`,
	}
	registry.push(origin, addReleaseOf(origin, repository, "single", fake.Release{Version: "4.18.3", Files: manifests}, components)...)
	registry.push(origin, addReleaseOf(origin, repository, "multi", fake.Release{Version: "4.18.4", Files: manifests, Platforms: []string{"amd64", "arm64", "s390x"}}, components)...)

	everywhere := []string{
		"oc linux/amd64", "oc linux/arm64", "oc linux/ppc64le", "oc mac", "oc windows", "oc.rhel8 linux", "oc.rhel9 linux/s390x", "openshift-install linux/amd64",
		"openshift-install linux/arm64", "openshift-install mac", "openshift-baremetal-install linux", "openshift-install-fips linux", "ccoctl linux", "ccoctl.rhel9 linux",
	}
	for _, release := range []struct {
		tag, platform string
		commands      []string
	}{
		{"single", "linux/amd64", everywhere},
		{"multi", "linux/amd64", everywhere},
		{"multi", "linux/s390x", []string{"oc linux/s390x", "oc linux/amd64", "openshift-install linux/s390x", "ccoctl linux/s390x"}},
	} {
		both := func(t *testing.T, args ...string) (theirs, ours map[string][]byte) {
			theirDir, ourDir, imageRef := t.TempDir(), t.TempDir(), repository+":"+release.tag
			tools.run(tools.oc, append([]string{"adm", "release", "extract", imageRef, "--filter-by-os", release.platform, "--to", theirDir}, args...)...)
			tools.run(tools.releasemeta, append([]string{"release", "extract", imageRef, "--platform", release.platform, "--to", ourDir}, args...)...)
			return filesUnder(theirDir), filesUnder(ourDir)
		}
		t.Run(release.tag+" "+release.platform+" manifests", func(t *testing.T) {
			g := NewWithT(t)
			theirs, ours := both(t)
			g.Expect(slices.Sorted(maps.Keys(ours))).To(And(Equal(slices.Sorted(maps.Keys(theirs))), HaveLen(5)))
			for name := range theirs {
				g.Expect(documentsIn(ours[name])).To(Equal(documentsIn(theirs[name])), name)
			}
		})
		for _, command := range release.commands {
			t.Run(release.tag+" "+release.platform+" "+command, func(t *testing.T) {
				name, commandOS, _ := strings.Cut(command, " ")
				theirs, ours := both(t, "--command", name, "--command-os", commandOS)
				NewWithT(t).Expect(slices.Collect(maps.Keys(ours))).To(And(HaveLen(1), Equal(slices.Collect(maps.Keys(theirs)))))
				for name := range theirs {
					NewWithT(t).Expect(string(ours[name])).To(Equal(string(theirs[name])))
				}
			})
		}
	}
}

func TestTheDiffEqualsOCs(t *testing.T) {
	t.Parallel()
	g, registry, origin := NewWithT(t), startRegistry(t, "127.0.0.1"), fake.NewRegistry()
	repository, tools := registry.host+"/ocp/release", newTools(t, secretFor(registry.host, password), registry.ca)
	add := func(version string, builds, manifests map[string]string) {
		release := fake.Release{Version: version, Files: map[string]string{"release-manifests/notes.txt": version}, Annotations: map[string]map[string]string{}}
		components := map[string]func(string) fake.Image{}
		for name, build := range builds {
			components[name] = func(string) fake.Image { return fake.Image{Labels: map[string]string{name: build}} }
			release.Annotations[name] = map[string]string{payload.CommitAnnotation: build[:1]}
		}
		for name, object := range manifests {
			release.Files[payload.Directory+name] = fmt.Sprintf(configMap, object)
		}
		registry.push(origin, addReleaseOf(origin, repository, version, release, components)...)
	}
	add("4.18.2", map[string]string{"same": "a1", "changed": "a1", "rebuilt": "a1", "removed": "a1"}, map[string]string{"same.yaml": "a", "changed.yml": "a", "removed.json": "a"})
	add("4.18.3", map[string]string{"same": "a1", "changed": "b1", "rebuilt": "a2", "added": "a1"}, map[string]string{"same.yaml": "a", "changed.yml": "b", "added.yaml": "a"})

	var theirs, ours map[string]json.RawMessage
	must(0, json.Unmarshal([]byte(tools.run(tools.oc, "adm", "release", "info", repository+":4.18.3", "--changes-from", repository+":4.18.2", "-o", "json")), &theirs))
	must(0, json.Unmarshal([]byte(tools.run(tools.releasemeta, "release", "diff", repository+":4.18.2", repository+":4.18.3", "-o", "json")), &ours))
	g.Expect(slices.Collect(maps.Keys(ours))).To(ContainElements(slices.Collect(maps.Keys(theirs))))
	for _, key := range []string{"changedImages", "changedManifests"} {
		g.Expect(ours[key]).To(And(MatchJSON(theirs[key]), ContainSubstring("removed")), key)
	}

	g.Expect(strings.Fields(tools.run(tools.releasemeta, "tags", repository))).To(And(HaveLen(10), HaveEach(HavePrefix("4.18.")), Satisfy(slices.IsSorted[[]string])))
	g.Expect(tools.run(tools.releasemeta, "release", "list", repository)).To(MatchRegexp(`^VERSION .*\n4.18.2 .*\n4.18.3 .*\n\n`))
}

// BenchmarkExtractCommand times both programs, start-up included, on a 150 MB installer that is made of
// oc's own bytes, so that it compresses as a program does. The registry is the fake, on loopback TLS.
func BenchmarkExtractCommand(b *testing.B) {
	registry := fake.NewRegistry()
	server := must(registry.Listen("127.0.0.1:0"))
	defer server.Close()
	tools := newTools(b, registry.RequireLogin(server.Host), server.CABundle)
	sample := must(os.ReadFile(tools.oc))
	installer := string(bytes.Repeat(sample, 1+150e6/len(sample))[:150e6]) + withMarkers("")

	var layer bytes.Buffer
	compressor := gzip.NewWriter(&layer)
	archive := tar.NewWriter(compressor)
	must(0, archive.WriteHeader(&tar.Header{Name: "usr/bin/openshift-install", Mode: 0o755, Size: int64(len(installer))}))
	must(io.WriteString(archive, installer))
	must(0, errors.Join(archive.Close(), compressor.Close()))
	addReleaseOf(registry, server.Host+"/ocp/release", "v1", fake.Release{Version: "4.18.3"}, map[string]func(string) fake.Image{
		"installer": func(string) fake.Image { return fake.Image{Docker: true, Layers: [][]byte{layer.Bytes()}} },
	})

	for name, command := range map[string][]string{"oc": {tools.oc, "adm"}, "releasemeta": {tools.releasemeta}} {
		b.Run(name, func(b *testing.B) {
			args := slices.Concat(command[1:], []string{"release", "extract", server.Host + "/ocp/release:v1", "--command=openshift-install", "--command-os=linux", "--to"})
			for b.Loop() {
				tools.run(command[0], append(args, b.TempDir())...)
			}
			b.ReportMetric(tools.peakMemory(command[0], append(args, b.TempDir())...), "peak-MiB")
		})
	}
}
