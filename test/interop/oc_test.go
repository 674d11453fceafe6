//go:build interop

package interop_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/release"
)

func TestReleaseInfoEqualsOC(t *testing.T) {
	t.Parallel()
	// oc cannot parse an IPv6 literal.
	registry, origin := startRegistry(t, "127.0.0.1"), fake.NewRegistry()
	repository := registry.host + "/ocp/release"
	declaring := func(versions ...string) map[string]map[string]string {
		annotations := map[string]map[string]string{}
		for entry := range slices.Chunk(versions, 3) {
			annotations[entry[0]] = map[string]string{payload.VersionsAnnotation: entry[1], payload.DisplayNamesAnnotation: entry[2]}
		}
		return annotations
	}
	releases := map[string]fake.Release{
		"multi": {Platforms: []string{"linux/amd64", "linux/arm64"}, UpgradesFrom: []string{"4.17.9"}, Annotations: declaring(
			"cli", "kubectl=1.31.1", "", "tools", "kubectl=1.29.0", "", "hyperkube", "kubernetes=1.31.4+abc", "",
			"rhel-coreos", "machine-os=9.6.1", "machine-os=Example OS (nine)")},
		"two-systems": {Annotations: declaring(
			"cli", "", "", "rhel-coreos", "machine-os=9.6.1", "machine-os=Example OS (nine)", "rhel-coreos-10", "machine-os=10.2.1", "machine-os=Example OS (ten)")},
		"warnings": {Annotations: declaring(
			"cli", "aa=1.0.0,bb=1.0.0", "", "conflict", "aa=2.0.0, bb=1.0.0", "bb=Named", "no-pair", "x", "", "short-name", "x=1.0.0", "", "bad-name", "X_=1.0.0", "",
			"bad-version", "cc=1.0", "", "no-display-pair", "dd=1.0.0", "x", "bad-display", "ee=1.0.0", "ee=a/b")},
		"sparse": {Components: []string{}, Files: map[string]string{
			payload.MetadataPath: `{"kind":"cincinnati-metadata-v0","version":"4.18.4","unknown":1,"next":["4.19.0"],"metadata":{"url":"https://errata.example/<1>","n":[1]}}`,
			payload.ReferencesPath: fmt.Sprintf(`{kind: ImageStream, apiVersion: image.openshift.io/v1, metadata: {name: 4.18.3, annotations: {a: b}},
				spec: {tags: [{name: cli, unknown: 1, from: {kind: DockerImage, name: "%s:multi"}}, {name: bare}]}}`, repository),
		}},
	}
	for tag, r := range releases {
		r.Version = "4.18.3"
		for name := range r.Annotations {
			r.Components = append(r.Components, name)
		}
		slices.Sort(r.Components)
		origin.AddRelease(repository+":"+tag, r)
		registry.push(origin, "ocp/release:"+tag)
		for _, name := range r.Components {
			registry.push(origin, "ocp/release:4.18.3-"+name)
		}
	}
	tools := newTools(t, secretFor(registry.host, password), registry.ca)

	for _, test := range [][2]string{{"multi", "linux/amd64"}, {"multi", "linux/arm64"}, {"warnings", "linux/amd64"}, {"sparse", "linux/amd64"}, {"two-systems", "linux/amd64"}} {
		t.Run(strings.Join(test[:], " "), func(t *testing.T) {
			g, imageRef := NewWithT(t), repository+":"+test[0]
			both := func(args ...string) (theirs, ours string) {
				return tools.run(tools.oc, append([]string{"adm", "release", "info", imageRef, "--filter-by-os", test[1]}, args...)...),
					tools.run(tools.releasemeta, append([]string{"release", "info", imageRef, "--platform", test[1]}, args...)...)
			}
			theirs, ours := both("--image-for", "cli")
			g.Expect(ours).To(And(Equal(theirs), HavePrefix(repository)))

			theirs, ours = both("-o", "json")
			var want, got map[string]json.RawMessage
			g.Expect(json.Unmarshal([]byte(theirs), &want)).To(Succeed())
			g.Expect(json.Unmarshal([]byte(ours), &got)).To(Succeed())
			if test[0] == "two-systems" {
				// oc 4.20 is older than the releases that ship two, and still calls that a conflict.
				g.Expect(string(want["warnings"])).To(MatchRegexp(`^null$|^\[\s*"multiple versions [^"]*: machine-os"\s*\]$`))
				want["warnings"] = []byte("null")
			}
			for _, key := range []string{"image", "digest", "listDigest", "metadata", "references", "displayVersions", "warnings"} {
				g.Expect(got[key]).To(MatchJSON(want[key]), key)
			}
		})
	}
	NewWithT(t).Expect(tools.run(tools.releasemeta, "release", "check", repository+":multi")).To(HaveSuffix("5 of 5 images present, 0 missing, 0 unknown\n"))
}

// BenchmarkCheck times both programs, start-up included, against the fake on loopback TLS with
// 20 ms added to each request.
func BenchmarkCheck(b *testing.B) {
	registry := fake.NewRegistry()
	server := must(registry.Listen("127.0.0.1:0"))
	defer server.Close()
	registry.Delay(server.Host, 20*time.Millisecond)
	tools := newTools(b, registry.RequireLogin(server.Host), server.CABundle)

	for _, count := range []int{190, 1900} {
		components, imageRef := make([]string, count), fmt.Sprintf("%s/ocp/release:%d", server.Host, count)
		for i := range components {
			components[i] = fmt.Sprint("component-", i)
		}
		registry.AddRelease(imageRef, fake.Release{Version: "4.18.3", Components: components})
		measure := func(name, path string, args ...string) {
			b.Run(fmt.Sprint(count, "/", name), func(b *testing.B) {
				registry.TakeRequests()
				for b.Loop() {
					tools.run(path, args...)
				}
				b.ReportMetric(float64(len(registry.Requests()))/float64(b.N), "requests/op")
			})
		}
		measure("releasemeta", tools.releasemeta, "release", "check", imageRef)
		if count == 190 {
			measure("oc", tools.oc, "adm", "release", "info", "--verify", imageRef)
		}
	}
}

// BenchmarkMultiArchCheck compares the check with its floor: one request for each manifest and blob, 64 at
// a time, and the eight round trips that must follow one another. The registry is in memory,
// with 20 ms added to each request.
func BenchmarkMultiArchCheck(b *testing.B) {
	const imageRef, latency, count = "mirror.invalid/ocp/release:multi", 20 * time.Millisecond, 190
	registry, components, platforms := fake.NewRegistry(), make([]string, count), []string{"amd64", "arm64", "ppc64le", "s390x"}
	for i := range components {
		components[i] = fmt.Sprint("component-", i)
	}
	registry.AddRelease(imageRef, fake.Release{Version: "4.18.3", Platforms: platforms, Components: components})
	secret := registry.RequireLogin("mirror.invalid")
	registry.Delay("mirror.invalid", latency)
	for b.Loop() {
		report := must(release.Check(b.Context(), registry.Client(), nil, imageRef, secret, release.CheckOptions{}))
		NewWithT(b).Expect(report.Status()).To(Equal(release.Present))
	}
	// Each image has an index and a layer, and a manifest and a config for each platform. All share a base.
	distinct := (count+1)*(2+2*len(platforms)) + 1
	floor := time.Duration((distinct+63)/64+8) * latency
	b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(floor), "floors")
	b.ReportMetric(float64(len(registry.Requests()))/float64(b.N), "requests/op")
}
