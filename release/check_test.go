package release_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
	"github.com/releasemeta/releasemeta/release"
)

// mirrored is a release that is whole at its source and on two mirrors, with a warm client.
type mirrored struct {
	*fake.Registry
	client *registryclient.Client
	// arm has each component's arm64 image, and the release's under "".
	arm map[string]*metadata.Image
}

func newMirrored(t *testing.T, components ...string) *mirrored {
	m := &mirrored{Registry: fake.NewRegistry(), arm: map[string]*metadata.Image{}}
	m.AddRelease(tagged, fake.Release{Version: "4.18.3", Platforms: bothArchitectures, Components: components})
	m.Copy(source, m1)
	m.Copy(source, m2)
	m.client = m.Client(registryclient.WithMirrors(mirrorsOf(m1)))
	images := must(release.New(m.client).Lookup(t.Context(), tagged, nil, onARM())).ComponentImages()
	images[""] = tagged
	for name, image := range images {
		m.arm[name] = must(m.client.GetMetadata(t.Context(), image, nil, onARM()))
	}
	m.TakeRequests()
	return m
}

func (m *mirrored) remove(repository string, d ocispec.Descriptor) {
	m.Delete(repository + "@" + string(d.Digest))
}

func (m *mirrored) check(t *testing.T, rules *mirror.Set, platforms ...string) *release.Report {
	var options release.CheckOptions
	for _, platform := range platforms {
		options.Platforms = append(options.Platforms, must(metadata.ParsePlatform(platform)))
	}
	return must(release.Check(t.Context(), m.client, rules, tagged, nil, options))
}

// findings gives each component as "status: part at host, …".
func findings(report *release.Report) map[string]string {
	found := map[string]string{}
	for _, image := range append(report.Components, report.Release) {
		if image.Image == "" {
			continue
		}
		found[image.Name] = string(image.Status)
		for _, problem := range image.Problems {
			found[image.Name] += fmt.Sprintf(", %s at %s", problem.Part, problem.Location.Registry)
		}
	}
	return found
}

func TestCheck(t *testing.T) {
	inBubble(t, "neither the cache nor the source makes a component pass", func(t *testing.T, g *WithT) {
		m := newMirrored(t, "whole", "absent", "childless", "blobless", "failing")
		m.remove(m1, m.arm["absent"].Index.Descriptor)
		m.remove(m1, m.arm["childless"].Manifest.Descriptor)
		m.remove(m1, m.arm["blobless"].Manifest.Config)
		m.Fail(m1, fake.Status(503).When(func(r fake.Request) bool { return r.Name == string(m.arm["failing"].Index.Ref.Digest) }))

		report := m.check(t, mirrorsOf(m1))
		g.Expect(findings(report)).To(Equal(map[string]string{
			"": "present", "whole": "present",
			"absent":    "missing, image at m1.example",
			"childless": "missing, linux/arm64 manifest at m1.example",
			"blobless":  "missing, linux/arm64 config at m1.example",
			"failing":   "unknown, image at m1.example",
		}))
		g.Expect(report).To(And(HaveField("Status()", release.Missing), HaveField("Version", "4.18.3")))
		g.Expect(m.Requests()).To(HaveEach(HaveField("Host", "m1.example")))
		g.Expect(findings(m.check(t, mirrorsOf(m1), "amd64"))).To(And(HaveKeyWithValue("childless", "present"), HaveKeyWithValue("blobless", "present")))
	})

	inBubble(t, "one mirror must hold all of an image", func(t *testing.T, g *WithT) {
		m := newMirrored(t, "split", "second")
		m.remove(m1, m.arm["split"].Manifest.Layers[1])
		m.remove(m2, m.arm["split"].Manifest.Descriptor)
		m.remove(m1, m.arm["second"].Index.Descriptor)
		report := m.check(t, mirrorsOf(m1, m2))
		g.Expect(findings(report)).To(And(
			HaveKeyWithValue("split", "missing, linux/amd64 layer at m1.example, linux/arm64 layer at m1.example"),
			HaveKeyWithValue("second", "present, image at m1.example")))
		g.Expect(report.Components[0].Location.Registry).To(Equal("m2.example"))

		m.Fail(m2, fake.Status(401))
		g.Expect(findings(m.check(t, mirrorsOf(m1, m2)))).To(And(
			HaveKeyWithValue("split", HavePrefix("missing")), HaveKeyWithValue("second", HavePrefix("unknown"))), "only one of them would reach the other mirror")
	})

	inBubble(t, "blobs are asked for by their last byte, each once", func(t *testing.T, g *WithT) {
		m := newMirrored(t, "a", "b", "c")
		g.Expect(m.check(t, mirrorsOf(m2)).Status()).To(Equal(release.Present))
		byStatus := map[int]map[string]int{http.StatusPartialContent: {}, http.StatusOK: {}}
		for _, r := range m.Requests() {
			if r.Kind == fake.BlobRequest {
				g.Expect(r.Method).To(Equal(http.MethodGet))
				byStatus[r.Status][r.Name]++
			}
		}
		g.Expect(byStatus[http.StatusPartialContent]).To(And(HaveLen(1+4*3), HaveEach(1)), "a shared base, and for four images a layer and two configs")
		g.Expect(byStatus[http.StatusOK]).To(HaveLen(3), "the release's two configs, and its payload")
	})

	for mediaType, want := range map[string]release.Status{
		"application/vnd.docker.image.rootfs.foreign.diff.tar.gzip":    release.Present,
		"application/vnd.oci.image.layer.nondistributable.v1.tar+gzip": release.Present,
		ocispec.MediaTypeImageLayerGzip:                                release.Missing,
	} {
		inBubble(t, "a component that lacks a layer of type "+mediaType+" is "+string(want), func(t *testing.T, g *WithT) {
			m := newMirrored(t, "a")
			absent := ocispec.Descriptor{MediaType: mediaType, Digest: digest.FromString("absent"), Size: 6}
			manifest := ocispec.Manifest{Config: m.arm["a"].Manifest.Config, Layers: []ocispec.Descriptor{absent}}
			manifest.SchemaVersion = 2
			component := m.AddManifest(m1, ocispec.MediaTypeImageManifest, must(json.Marshal(manifest)))
			tags := fmt.Sprintf(`,"spec":{"tags":[{"name":"a","from":{"kind":"DockerImage","name":"%s@%s"}}]}}`, source, component.Digest)
			m.AddImage(m1+":v1", fake.Image{Files: map[string]string{payload.ReferencesPath: strings.TrimSuffix(references, "}") + tags}})
			g.Expect(m.check(t, mirrorsOf(m1)).Components).To(HaveExactElements(HaveField("Status", want)))
		})
	}

	inBubble(t, "an image that no rule covers is missing, and with no rules it is checked where it is named", func(t *testing.T, g *WithT) {
		m := newMirrored(t, "a")
		elsewhere := must(mirror.New(mirror.FromMap(map[string][]string{"other.example": {"m1.example/other"}})...))
		report := m.check(t, elsewhere)
		g.Expect(findings(report)).To(HaveEach("missing, image at "))
		g.Expect(report.Components[0].Problems[0].Err).To(MatchError(HaveSuffix("no mirror rule covers it")))

		m.TakeRequests()
		g.Expect(m.check(t, nil).Status()).To(Equal(release.Present))
		g.Expect(m.Requests()).To(HaveEach(HaveField("Host", "source.example")))
	})

	inBubble(t, "under digest-only rules the release's tag is a finding, unless it is the mirror's own", func(t *testing.T, g *WithT) {
		m := newMirrored(t, "a")
		idms := must(mirror.New(mirror.Rule{Source: source, NeverContactSource: true, Mirrors: []mirror.Mirror{{Location: m1, Mode: mirror.DigestsOnly}}}))
		report := m.check(t, idms)
		g.Expect(report).To(And(HaveField("Status()", release.Missing), HaveField("PayloadErr", HaveOccurred())))
		g.Expect(report.Release.Problems[0].Err).To(HaveField("DigestOnlyRule", source))
		g.Expect(m.Requests()).To(BeEmpty())

		g.Expect(m.check(t, idms.WithTags()).Status()).To(Equal(release.Present))
		g.Expect(release.Check(t.Context(), m.client, idms, m1+":v1", nil, release.CheckOptions{})).To(HaveField("Status()", release.Present))
	})

	inBubble(t, "an insecure mirror in the rules is reached by a client without them", func(t *testing.T, g *WithT) {
		m := newMirrored(t, "a")
		m.client = m.Client(registryclient.WithTransport(roundTripFunc(func(req *http.Request) (*http.Response, error) {
			if req.URL.Scheme == "https" {
				return nil, http.ErrSchemeMismatch
			}
			req.URL.Scheme = "https"
			return m.Transport().RoundTrip(req)
		})))
		insecure := must(mirror.New(mirror.Rule{Source: source, Mirrors: []mirror.Mirror{{Location: m1, Insecure: true}}}, mirror.Rule{Source: "m1.example", Insecure: true}))
		g.Expect(m.check(t, insecure).Status()).To(Equal(release.Present))
		g.Expect(release.Check(t.Context(), m.client, insecure, m1+":v1", nil, release.CheckOptions{})).To(HaveField("Status()", release.Present))
		g.Expect(m.check(t, mirrorsOf(m1)).Release.Problems).To(HaveExactElements(HaveField("Err", MatchError(metadata.ErrTLS))), "no other call is insecure")
	})

	inBubble(t, "a source does not pass for being another rule's mirror", func(t *testing.T, g *WithT) {
		m := newMirrored(t, "a")
		m.Delete(m2)
		rules := must(mirror.New(mirror.FromMap(map[string][]string{source: {m2}, "other.example": {"source.example"}})...))
		g.Expect(findings(m.check(t, rules))).To(HaveEach("missing, image at m2.example"))
	})

	inBubble(t, "a release's tag does not pass if its digest leads to a mirror that lacks it", func(t *testing.T, g *WithT) {
		m := newMirrored(t, "a")
		m.remove(m2, m.arm[""].Index.Descriptor)
		rules := must(mirror.New(mirror.Rule{Source: source, Mirrors: []mirror.Mirror{{Location: m1, Mode: mirror.TagsOnly}, {Location: m2, Mode: mirror.DigestsOnly}}}))
		g.Expect(findings(m.check(t, rules))).To(Equal(map[string]string{"": "missing, image at m2.example", "a": "present"}))
	})

	inBubble(t, "components are still checked when the release is not in the mirror", func(t *testing.T, g *WithT) {
		m := newMirrored(t, "a")
		m.remove(m2, m.arm[""].Index.Descriptor)
		g.Expect(findings(m.check(t, mirrorsOf(m2)))).To(Equal(map[string]string{"": "missing, image at m2.example", "a": "present"}))
	})

	inBubble(t, "a platform that the release lacks is missing", func(t *testing.T, g *WithT) {
		m := newMirrored(t, "a")
		g.Expect(findings(m.check(t, mirrorsOf(m1), "arm64", "s390x"))).To(HaveEach("missing, linux/s390x manifest at m1.example"))
		m.AddRelease(m2+":v1", fake.Release{Version: "4.18.3"})
		g.Expect(m.check(t, mirrorsOf(m2), "s390x").Status()).To(Equal(release.Missing))
	})

	inBubble(t, "a mirror that hangs is unknown after one timeout", func(t *testing.T, g *WithT) {
		m, started := newMirrored(t, numbered(200)...), time.Now()
		m.Fail(m2, fake.Hang())
		g.Expect(findings(m.check(t, mirrorsOf(m2)))).To(And(HaveLen(201), HaveEach("unknown, image at m2.example")))
		g.Expect(time.Since(started)).To(BeNumerically("<", 32*time.Second))
	})

	inBubble(t, "about 64 requests are in flight, and progress reaches the end", func(t *testing.T, g *WithT) {
		m, started := newMirrored(t, numbered(128)...), time.Now()
		m.Delay("m2.example", 100*time.Millisecond)
		var progress []string
		must(release.Check(t.Context(), m.Client(registryclient.WithMaxRequestsPerHost(1000)), mirrorsOf(m2), tagged, nil, release.CheckOptions{
			Progress: func(done, total int) { progress = append(progress, fmt.Sprint(done, "/", total)) },
		}))
		inFlight := float64(len(m.Requests())) * 0.1 / time.Since(started).Seconds()
		g.Expect(inFlight).To(BeNumerically("~", 48, 16), "on average, with the release's own steps")
		g.Expect(progress).To(And(HaveLen(128), ContainElements("1/128", "128/128")))
	})

	inBubble(t, "a check that cannot be made is an error", func(t *testing.T, g *WithT) {
		m := newMirrored(t, "a")
		check := func(ctx context.Context, imageRef, secret string) (*release.Report, error) {
			return release.Check(ctx, m.client, nil, imageRef, []byte(secret), release.CheckOptions{})
		}
		g.Expect(errorOf(check(t.Context(), "NOT VALID", ""))).To(MatchError(metadata.ErrInvalidReference))
		g.Expect(errorOf(check(t.Context(), tagged, "junk"))).To(MatchError(metadata.ErrInvalidPullSecret))
		g.Expect(errorOf(check(t.Context(), source+":4.18.3-a", ""))).To(MatchError(release.ErrNotRelease))
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		report, err := check(ended, tagged, "")
		g.Expect(err).To(MatchError(context.Canceled))
		g.Expect(report.Status()).To(Equal(release.Unknown))
	})
}

func numbered(n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprint("component-", i)
	}
	return names
}
