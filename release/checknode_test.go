package release_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/release"
)

func (m *mirrored) corruptAtM1(d ocispec.Descriptor) {
	m.Fail(m1, fake.CorruptBody().When(func(r fake.Request) bool { return r.Name == string(d.Digest) }))
}

// checkCold checks with a new client, as the CLI does.
func (m *mirrored) checkCold(t *testing.T, rules *mirror.Set, options release.CheckOptions) *release.Report {
	return must(release.Check(t.Context(), m.Client(), rules, tagged, nil, options))
}

func platformsOf(names ...string) (platforms []ocispec.Platform) {
	for _, name := range names {
		platforms = append(platforms, must(metadata.ParsePlatform(name)))
	}
	return platforms
}

// checkOne returns the findings for one image at the mirror m1.
func checkOne(t *testing.T, r *fake.Registry, d digest.Digest, platforms ...string) string {
	options := release.CheckOptions{Platforms: platformsOf(platforms...)}
	return findings(must(release.CheckImages(t.Context(), r.Client(), mirrorsOf(m1), []string{source + "@" + string(d)}, nil, options)))[""]
}

func entryOf(t *testing.T, r *fake.Registry, image fake.Image) ocispec.Descriptor {
	return must(r.Client().GetManifest(t.Context(), m1+"@"+string(r.AddImage(m1, image)), nil)).Descriptor
}

func addIndexOf(r *fake.Registry, entries ...ocispec.Descriptor) digest.Digest {
	index := ocispec.Index{MediaType: ocispec.MediaTypeImageIndex, Manifests: entries}
	index.SchemaVersion = 2
	return r.AddManifest(m1, index.MediaType, must(json.Marshal(index))).Digest
}

func TestANodeStaysWithTheFirstMirrorThatServesTheManifest(t *testing.T) {
	for name, test := range map[string]struct {
		damage func(*mirrored, *metadata.Image)
		want   string
	}{
		"lacks a child":           {func(m *mirrored, i *metadata.Image) { m.remove(m1, i.Manifest.Descriptor) }, "missing, linux/arm64 manifest at m1.example"},
		"lacks a config":          {func(m *mirrored, i *metadata.Image) { m.remove(m1, i.Manifest.Config) }, "missing, linux/arm64 config at m1.example"},
		"lacks a layer":           {func(m *mirrored, i *metadata.Image) { m.remove(m1, i.Manifest.Layers[1]) }, "missing, linux/amd64 layer at m1.example, linux/arm64 layer at m1.example"},
		"serves a corrupt index":  {func(m *mirrored, i *metadata.Image) { m.corruptAtM1(i.Index.Descriptor) }, "unknown, image at m1.example"},
		"lacks the index":         {func(m *mirrored, i *metadata.Image) { m.remove(m1, i.Index.Descriptor) }, "present, image at m1.example"},
		"answers 400 to anything": {func(m *mirrored, _ *metadata.Image) { m.Fail(m1, fake.Status(400)) }, "present, image at m1.example"},
	} {
		inBubble(t, "the second mirror is whole, and the first "+name, func(t *testing.T, g *WithT) {
			m := newMirrored(t, "a")
			test.damage(m, m.arm["a"])
			g.Expect(findings(m.checkCold(t, mirrorsOf(m1, m2), release.CheckOptions{}))).To(HaveKeyWithValue("a", test.want))
		})
	}
}

func TestAReleaseIsCheckedByItsDigest(t *testing.T) {
	inBubble(t, "an earlier mirror has a partial copy without the tag", func(t *testing.T, g *WithT) {
		m := newMirrored(t, "a")
		m.Delete(m1 + ":v1")
		g.Expect(findings(m.check(t, mirrorsOf(m1, m2)))).To(HaveKeyWithValue("", "present"))
		m.remove(m1, m.arm[""].Manifest.Config)
		g.Expect(findings(m.check(t, mirrorsOf(m1, m2)))).To(HaveKeyWithValue("", "missing, linux/arm64 config at m1.example"))
	})

	inBubble(t, "only its tag has a mirror", func(t *testing.T, g *WithT) {
		m := newMirrored(t, "a")
		rules := must(mirror.New(mirror.Rule{Source: source, NeverContactSource: true, Mirrors: []mirror.Mirror{{Location: m1, Mode: mirror.TagsOnly}}}))
		g.Expect(findings(m.check(t, rules))).To(And(HaveLen(2), HaveEach("missing, image at ")))
	})
}

func TestWhatANodeCannotPullIsNotPresent(t *testing.T) {
	amd64 := &platformsOf("amd64")[0]
	inBubble(t, "an index within an index", func(t *testing.T, g *WithT) {
		r := fake.NewRegistry()
		inner := must(r.Client().GetManifest(t.Context(), m1+"@"+string(r.AddIndex(m1, fake.Image{})), nil)).Descriptor
		g.Expect(checkOne(t, r, addIndexOf(r, inner))).To(Equal("missing, index at m1.example"))
	})

	for name, test := range map[string]struct {
		entry ocispec.Descriptor
		want  string
	}{
		"an artifact for a real platform":    {ocispec.Descriptor{Platform: amd64, ArtifactType: "text/plain"}, "missing"},
		"an attestation for a real platform": {ocispec.Descriptor{Platform: amd64, Annotations: map[string]string{"vnd.docker.reference.type": "x"}}, "missing"},
		"an attestation":                     {ocispec.Descriptor{Platform: &ocispec.Platform{OS: "unknown", Architecture: "unknown"}}, "present"},
	} {
		inBubble(t, "an index whose first entry is absent, and is "+name+", is "+test.want, func(t *testing.T, g *WithT) {
			r, absent := fake.NewRegistry(), test.entry
			whole := entryOf(t, r, fake.Image{})
			whole.Platform, absent.MediaType, absent.Digest = amd64, whole.MediaType, digest.FromString("absent")
			g.Expect(checkOne(t, r, addIndexOf(r, absent, whole), "amd64")).To(HavePrefix(test.want))
		})
	}

	inBubble(t, "an image that lists a shared layer with a wrong size, which leaves the other alone", func(t *testing.T, g *WithT) {
		r := fake.NewRegistry()
		r.AddImage(m1+":right", fake.Image{})
		var manifest ocispec.Manifest
		must(0, json.Unmarshal(must(r.Client().GetManifest(t.Context(), m1+":right", nil)).Raw, &manifest))
		manifest.Layers[0].Size++
		r.AddManifest(m1+":wrong", manifest.MediaType, must(json.Marshal(manifest)))
		report := must(release.CheckImages(t.Context(), r.Client(), nil, []string{m1 + ":wrong", m1 + ":right"}, nil, release.CheckOptions{}))
		g.Expect(report.Components).To(HaveExactElements(HaveField("Status", release.Missing), HaveField("Status", release.Present)))
	})

	for _, deep := range []bool{false, true} {
		inBubble(t, fmt.Sprint("a layer with no size is missing but not corrupt, unless it is empty, with Deep ", deep), func(t *testing.T, g *WithT) {
			r := fake.NewRegistry()
			r.AddImage(m1+":right", fake.Image{})
			var manifest ocispec.Manifest
			must(0, json.Unmarshal(must(r.Client().GetManifest(t.Context(), m1+":right", nil)).Raw, &manifest))
			manifest.Config.Size, manifest.Layers[0].Size = -1, -1
			manifest.Layers = append(manifest.Layers, r.AddBlob(m1, ocispec.MediaTypeImageLayer, nil))
			r.AddManifest(m1+":unsized", manifest.MediaType, must(json.Marshal(manifest)))
			report := must(release.CheckImages(t.Context(), r.Client(), nil, []string{m1 + ":unsized"}, nil, release.CheckOptions{Deep: deep}))
			g.Expect(report.Components[0].Status).To(Equal(release.Missing))
			g.Expect(report.Components[0].Problems).To(HaveExactElements(And(
				HaveField("Location.Digest", manifest.Layers[0].Digest), HaveField("Corrupt()", false), HaveField("Err", MatchError(ContainSubstring("lists no size"))))))
		})
	}
}

func TestCheckingPlatforms(t *testing.T) {
	inBubble(t, "a single image's architecture counts only where platforms are asked for", func(t *testing.T, g *WithT) {
		r := fake.NewRegistry()
		d := r.AddImage(m1, fake.Image{Platform: "amd64"})
		g.Expect(checkOne(t, r, d)).To(Equal("present"))
		g.Expect(checkOne(t, r, d, "amd64")).To(Equal("present"))
		g.Expect(checkOne(t, r, d, "arm64")).To(Equal("missing, linux/arm64 manifest at m1.example"))
		g.Expect(checkOne(t, r, d, "amd64", "arm64")).To(Equal("missing, linux/arm64 manifest at m1.example"))
	})

	inBubble(t, "an entry that states no platform counts for the one in its config", func(t *testing.T, g *WithT) {
		r := fake.NewRegistry()
		index := addIndexOf(r, entryOf(t, r, fake.Image{Platform: "amd64"}), entryOf(t, r, fake.Image{Platform: "s390x"}))
		g.Expect(checkOne(t, r, index, "s390x", "amd64")).To(Equal("present"))
		g.Expect(checkOne(t, r, index, "arm64")).To(Equal("missing, linux/arm64 manifest at m1.example"))
	})

	for lacking, want := range map[string]string{"zstd": "missing, linux/amd64 manifest at m1.example", "gzip": "present"} {
		inBubble(t, "nodes prefer a zstd variant, and the mirror lacks the "+lacking+" one", func(t *testing.T, g *WithT) {
			r, entries := fake.NewRegistry(), map[string]ocispec.Descriptor{}
			for _, name := range []string{"gzip", "zstd"} {
				entry := entryOf(t, r, fake.Image{Labels: map[string]string{"name": name}})
				entry.Platform, entry.Annotations = &platformsOf("amd64")[0], map[string]string{"io.github.containers.compression." + name: "true"}
				entries[name] = entry
			}
			index := addIndexOf(r, entries["gzip"], entries["zstd"])
			r.Delete(m1 + "@" + string(entries[lacking].Digest))
			g.Expect(checkOne(t, r, index, "amd64")).To(Equal(want))
			g.Expect(checkOne(t, r, index)).To(HavePrefix("missing"), "with no platforms, all that is listed")
		})
	}
}

func TestCheckingThePayload(t *testing.T) {
	inBubble(t, "a release whose own layer is corrupt is unknown, even if another place can list its components", func(t *testing.T, g *WithT) {
		m := newMirrored(t, "a")
		m.corruptAtM1(m.arm[""].Manifest.Layers[1])
		g.Expect(findings(m.check(t, mirrorsOf(m1, m2)))).To(Equal(map[string]string{"": "unknown, payload at m1.example", "a": "present"}))
		g.Expect(m.checkCold(t, mirrorsOf(m1, m2), release.CheckOptions{Deep: true}).Release.Status).To(Equal(release.Missing))
		m.Delete(source)
		g.Expect(m.check(t, mirrorsOf(m1))).To(And(HaveField("Release.Status", release.Unknown), HaveField("PayloadErr", HaveOccurred())))
	})

	inBubble(t, "so is one whose config is", func(t *testing.T, g *WithT) {
		m := newMirrored(t, "a")
		m.AddRelease(m1+":v1", fake.Release{Version: "4.18.4"})
		m.corruptAtM1(must(m.Client().GetManifest(t.Context(), m1+":v1", nil)).Config)
		g.Expect(m.checkCold(t, mirrorsOf(m1), release.CheckOptions{}).Release.Status).To(Equal(release.Unknown))
	})

	inBubble(t, "a payload that names no image, or a report of nothing, is not present", func(t *testing.T, g *WithT) {
		m := newMirrored(t, "a")
		m.AddImage(m1+":v1", fake.Image{Files: map[string]string{payload.ReferencesPath: references}})
		g.Expect(m.checkCold(t, mirrorsOf(m1), release.CheckOptions{})).To(And(
			HaveField("Status()", release.Unknown), HaveField("PayloadErr", MatchError(HaveSuffix("names no image")))))
		g.Expect(new(release.Report).Status()).To(Equal(release.Unknown))
		g.Expect(release.CheckImages(t.Context(), m.client, nil, nil, nil, release.CheckOptions{})).To(HaveField("Status()", release.Unknown))
	})

	inBubble(t, "a release of another version is missing", func(t *testing.T, g *WithT) {
		m := newMirrored(t, "a")
		g.Expect(m.checkCold(t, mirrorsOf(m1), release.CheckOptions{Version: "4.18.3"}).Status()).To(Equal(release.Present))
		report := m.checkCold(t, mirrorsOf(m1), release.CheckOptions{Version: "4.18.30"})
		g.Expect(findings(report)).To(Equal(map[string]string{"": "missing, release at m1.example"}))
		g.Expect(report.Release.Problems[0].Err).To(MatchError(HaveSuffix(`the payload has the version "4.18.3", and not "4.18.30"`)))
	})

	inBubble(t, "the report names the digest and the platforms", func(t *testing.T, g *WithT) {
		m := newMirrored(t, "a")
		g.Expect(m.check(t, mirrorsOf(m1))).To(And(
			HaveField("Digest", m.arm[""].Index.Descriptor.Digest), HaveField("Platforms", platformsOf(bothArchitectures...)), HaveField("Warnings", BeEmpty())))
		g.Expect(m.check(t, mirrorsOf(m1), "aarch64").Platforms).To(Equal(platformsOf("arm64")))
	})
}

func TestAPassThatMeansLessHasAWarning(t *testing.T) {
	const literal = "[2001:db8::5]:5000/ocp"
	for name, test := range map[string]struct {
		// setUp returns the release's name, and the rules.
		setUp func(*mirrored) (string, *mirror.Set)
		want  string
	}{
		"the rules were forgotten": {
			func(*mirrored) (string, *mirror.Set) { return m1 + ":v1", nil }, "components were found at " + source,
		},
		"a -multi tag is one architecture's image": {
			func(m *mirrored) (string, *mirror.Set) {
				m.Tag(m1+":4.18.3-multi", m.arm[""].Manifest.Descriptor.Digest)
				return source + ":4.18.3-multi", mirrorsOf(m1)
			}, "only the linux/arm64 image of a multi-architecture release",
		},
		"a tag names another architecture": {
			func(m *mirrored) (string, *mirror.Set) {
				m.AddRelease(m1+":4.18.3-s390x", fake.Release{Version: "4.18.3"})
				return source + ":4.18.3-s390x", mirrorsOf(m1)
			}, "the tag names linux/s390x, but the release is for linux/amd64",
		},
		"a mirror that is not even needed is an IPv6 literal": {
			func(*mirrored) (string, *mirror.Set) { return tagged, mirrorsOf(m1, literal) }, "nodes refuse IPv6 literals",
		},
		"the first mirror is down": {
			func(m *mirrored) (string, *mirror.Set) {
				m.Fail(m1, fake.Refuse())
				return tagged, mirrorsOf(m1, m2)
			}, "nodes ask m1.example first, and it gave no answer (Unavailable), so a partial copy there would go unnoticed (2 images",
		},
	} {
		inBubble(t, name, func(t *testing.T, g *WithT) {
			m := newMirrored(t, "a")
			imageRef, rules := test.setUp(m)
			g.Expect(release.Check(t.Context(), m.Client(), rules, imageRef, nil, release.CheckOptions{})).To(And(
				HaveField("Status()", release.Present), HaveField("Warnings", HaveExactElements(ContainSubstring(test.want)))))
		})
	}

	inBubble(t, "but a release that is checked at its source has none", func(t *testing.T, g *WithT) {
		g.Expect(newMirrored(t, "a").check(t, nil).Warnings).To(BeEmpty())
	})
}

func TestADeepCheck(t *testing.T) {
	inBubble(t, "finds what is corrupt, which is then missing", func(t *testing.T, g *WithT) {
		m := newMirrored(t, "whole", "layer", "config", "child")
		m.corruptAtM1(m.arm["layer"].Manifest.Layers[1])
		m.corruptAtM1(m.arm["config"].Manifest.Config)
		g.Expect(m.checkCold(t, mirrorsOf(m1, m2), release.CheckOptions{}).Status()).To(Equal(release.Present))
		m.corruptAtM1(m.arm["child"].Manifest.Descriptor)
		report := m.checkCold(t, mirrorsOf(m1, m2), release.CheckOptions{Deep: true})
		g.Expect(findings(report)).To(Equal(map[string]string{
			"": "present", "whole": "present", "layer": "missing, linux/amd64 layer at m1.example, linux/arm64 layer at m1.example",
			"config": "missing, linux/arm64 config at m1.example", "child": "missing, linux/arm64 manifest at m1.example",
		}))
		for _, component := range report.Components[:3] {
			g.Expect(component.Problems).To(HaveEach(HaveField("Corrupt()", true)))
		}
	})

	inBubble(t, "does not take a failing download, or an absent blob, for a corrupt one", func(t *testing.T, g *WithT) {
		m := newMirrored(t, "absent", "stalled")
		m.remove(m1, m.arm["absent"].Manifest.Config)
		m.Fail(m1, fake.StallBody().When(func(r fake.Request) bool { return r.Name == string(m.arm["stalled"].Manifest.Layers[1].Digest) }))
		report := m.checkCold(t, mirrorsOf(m1), release.CheckOptions{Deep: true})
		g.Expect(report.Components).To(HaveExactElements(HaveField("Status", release.Missing), HaveField("Status", release.Unknown)))
		g.Expect(report.Components).To(HaveEach(HaveField("Problems", HaveEach(HaveField("Corrupt()", false)))))
	})

	inBubble(t, "reads each layer once, and counts bytes up to a total that does not change", func(t *testing.T, g *WithT) {
		m := newMirrored(t, numbered(40)...)
		m.remove(m1, m.arm["component-7"].Manifest.Layers[1])
		var done, totals []int64
		m.checkCold(t, mirrorsOf(m1), release.CheckOptions{Deep: true, BytesProgress: func(d, total int64) { done, totals = append(done, d), append(totals, total) }})
		g.Expect(slices.IsSorted(done)).To(BeTrue())
		g.Expect(totals).To(HaveEach(done[len(done)-1]))

		reads := map[string]int{}
		for _, r := range m.Requests() {
			if r.Kind == fake.BlobRequest {
				g.Expect(r.Method).To(Equal(http.MethodGet))
				reads[r.Name]++
			}
		}
		for name, image := range m.arm {
			if name != "" {
				g.Expect(reads).To(And(HaveKeyWithValue(string(image.Manifest.Layers[0].Digest), 1), HaveKeyWithValue(string(image.Manifest.Layers[1].Digest), 1)))
			}
		}
	})
}

func BenchmarkDeepCheck(b *testing.B) {
	const size = 256 << 20
	r := fake.NewRegistry()
	d := r.AddImage(m1, fake.Image{Files: map[string]string{"large": string(bytes.Repeat([]byte{1}, size))}})
	b.SetBytes(size)
	b.ReportAllocs()
	for b.Loop() {
		report := must(release.CheckImages(b.Context(), r.Client(), nil, []string{m1 + "@" + string(d)}, nil, release.CheckOptions{Deep: true}))
		NewWithT(b).Expect(report.Status()).To(Equal(release.Present))
	}
}

func TestCheckImages(t *testing.T) {
	inBubble(t, "reports on each image once, in the order given", func(t *testing.T, g *WithT) {
		m := newMirrored(t, "a")
		names := []string{source + ":absent", m.arm["a"].Index.Ref.String(), "other.example/app:v1", m1 + ":v1", source + ":absent"}
		report := must(release.CheckImages(t.Context(), m.client, mirrorsOf(m1), names, nil, release.CheckOptions{}))
		var got []string
		for _, image := range report.Components {
			got = append(got, fmt.Sprint(image.Image, " ", image.Status))
		}
		g.Expect(got).To(Equal([]string{names[0] + " missing", names[1] + " present", names[2] + " missing", names[3] + " present"}))
		g.Expect(m.Requests()).To(HaveEach(HaveField("Host", "m1.example")))
		g.Expect(release.CheckImages(t.Context(), m.client, mirrorsOf(m1), names[1:2], nil, release.CheckOptions{})).To(HaveField("Status()", release.Present))
	})

	inBubble(t, "refuses bad input", func(t *testing.T, g *WithT) {
		m := newMirrored(t, "a")
		check := func(names, secret string, options release.CheckOptions) error {
			return errorOf(release.CheckImages(t.Context(), m.client, nil, strings.Split(names, ","), []byte(secret), options))
		}
		g.Expect(check(tagged+",NOT VALID", "", release.CheckOptions{})).To(MatchError(metadata.ErrInvalidReference))
		g.Expect(check(tagged, "junk", release.CheckOptions{})).To(MatchError(metadata.ErrInvalidPullSecret))
		g.Expect(check(tagged, "", release.CheckOptions{RequireSignatures: true})).To(MatchError(ContainSubstring("need a release")))
		g.Expect(m.Requests()).To(BeEmpty())
	})
}

func TestAnImageThatIsNamedAtAMirrorsHostIsCheckedThere(t *testing.T) {
	g, registry := NewWithT(t), fake.NewRegistry()
	rules := must(mirror.New(mirror.Rule{Source: "source.example/ocp", Mirrors: []mirror.Mirror{{Location: "mirror.example:5000/openshift/release"}}}))
	for name, want := range map[string]release.Status{
		"mirror.example:5000/openshift/graph-image:latest": release.Present,
		"MIRROR.example:5000/redhat/index:v4.18":           release.Present,
		"mirror.example:5001/redhat/index:v4.18":           release.Missing,
		"source.example/other:v1":                          release.Missing,
	} {
		registry.AddImage(name, fake.Image{})
		g.Expect(release.CheckImages(t.Context(), registry.Client(), rules, []string{name}, nil, release.CheckOptions{})).To(HaveField("Status()", want), name)
	}
}
