package registryclient_test

import (
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
)

const app = "registry.example:5000/any/name"

// foreign is a platform that this machine is not.
const foreign = "linux/mips64"

func labelled(platforms ...string) []fake.Image {
	images := make([]fake.Image, len(platforms))
	for i, p := range platforms {
		images[i] = fake.Image{Platform: p, Labels: map[string]string{"is": p}}
	}
	return images
}

func TestPlatformSelection(t *testing.T) {
	for _, test := range []struct {
		have      []string
		ask, want string // An empty want is a miss.
	}{
		{[]string{"linux/amd64/v3", "linux/amd64", "linux/arm64"}, "linux/amd64", "linux/amd64"},
		{[]string{"linux/amd64/v3", "linux/amd64", "linux/arm64"}, "linux/arm64/v8", "linux/arm64"},
		{[]string{"linux/amd64/v3", "linux/amd64", "linux/arm64"}, "aarch64", "linux/arm64"},
		{[]string{"linux/amd64", "linux/amd64/v2", "linux/amd64/v4"}, "linux/amd64/v3", "linux/amd64/v2"},
		{[]string{"linux/amd64/v3"}, "x86_64", ""},
		{[]string{"linux/386", "linux/arm64"}, "linux/amd64", ""},
		{[]string{"linux/arm/v7", "linux/amd64"}, "linux/arm64", ""},
		{[]string{"linux/arm/v5", "linux/arm/v6", "linux/arm/v8"}, "linux/arm", "linux/arm/v6"},
		{[]string{"linux/arm64", "linux/arm64/v8.6", "linux/arm64/v8.7"}, "linux/arm64/v9.1", "linux/arm64/v8.6"},
		{[]string{"linux/arm64/v8.5", "linux/arm64/v9"}, "linux/arm64/v9.0", "linux/arm64/v9"},
		{[]string{"windows/amd64", "linux/amd64"}, "amd64", "linux/amd64"},
		{[]string{"windows(10.0.17763.1)/amd64", "windows(10.0.20348.1)/amd64"}, "windows(10.0.17763.9)/amd64", "windows(10.0.17763.1)/amd64"},
		{[]string{"windows(10.0.20348.1)/amd64", "windows(10.0.26100.1)/amd64"}, "windows(10.0.26100.9)/amd64", "windows(10.0.26100.1)/amd64"},
		{[]string{"windows(10.0.17763.1)/amd64", "windows(10.0.20348.1)/amd64"}, "windows(10.0.26100.9)/amd64", "windows(10.0.20348.1)/amd64"},
		{[]string{"windows(10.0.17763.1)/amd64"}, "windows(10.0.20348.1)/amd64", ""},
		{nil, "linux/amd64", ""},
	} {
		t.Run(fmt.Sprintf("%s from %v", test.ask, test.have), func(t *testing.T) {
			g, r := NewWithT(t), fake.NewRegistry()
			r.AddIndex(app+":v1", labelled(test.have...)...)
			config, err := r.Client().ImageMetadata(t.Context(), app+":v1", nil, forPlatform(test.ask))
			if test.want != "" {
				g.Expect(config, err).To(HaveField("Config.Labels", HaveKeyWithValue("is", test.want)))
				return
			}
			g.Expect(err).To(MatchError(metadata.ErrNoMatchingPlatform))
			for _, listed := range test.have {
				g.Expect(err.Error()).To(ContainSubstring(listed))
			}
		})
	}
}

func TestSingleImages(t *testing.T) {
	g, r := NewWithT(t), fake.NewRegistry()
	r.AddImage(app+":single", fake.Image{Platform: foreign, Docker: true})
	r.AddIndex(app+":index", fake.Image{Platform: "unknown/unknown"}, fake.Image{Platform: foreign})
	r.AddIndex(app + ":empty")
	client, ctx := r.Client(), t.Context()

	for _, tag := range []string{":single", ":index"} {
		g.Expect(client.ImageMetadata(ctx, app+tag, nil)).To(HaveField("Architecture", "mips64"), "the only image is returned whatever it is")
		g.Expect(metadata.Platforms(ctx, client, app+tag, nil)).To(Equal([]ocispec.Platform{{OS: "linux", Architecture: "mips64"}}))
		g.Expect(registryclient.IsMultiArchManifestList(ctx, app+tag, nil, client, forPlatform("s390x"))).To(BeFalse())
		for _, err := range []error{
			errorOf(client.ImageMetadata(ctx, app+tag, nil, forPlatform("s390x"))),
			errorOf(client.GetManifest(ctx, app+tag, nil, forPlatform("s390x"))),
			errorOf(registryclient.GetCorrectArchImage(ctx, "cvo", app+tag, nil, client, forPlatform("s390x"))),
		} {
			g.Expect(err).To(And(MatchError(metadata.ErrNoMatchingPlatform), MatchError(HaveSuffix("want linux/s390x, have linux/mips64"))))
		}
	}
	g.Expect(must(client.GetMetadata(ctx, app+":single", nil)).Index).To(BeNil())
	g.Expect(registryclient.GetCorrectArchImage(ctx, "cvo", app+":single", nil, client)).To(Equal(app + ":single"))
	g.Expect(registryclient.GetCorrectArchImage(ctx, "cvo", app+":single", nil, client, forPlatform(foreign))).To(Equal(app + ":single"))
	g.Expect(errorOf(registryclient.GetCorrectArchImage(ctx, "cvo", app+":index", nil, client))).To(
		And(MatchError(metadata.ErrNoMatchingPlatform), MatchError(HavePrefix("cvo: "))), "within an index it is strict")
	g.Expect(errorOf(client.ImageMetadata(ctx, app+":empty", nil))).To(MatchError(metadata.ErrNoMatchingPlatform))
}

func TestMultiArchImages(t *testing.T) {
	t.Run("GetCorrectArchImage keeps the name, and gives this machine's child", func(t *testing.T) {
		g, r := NewWithT(t), fake.NewRegistry()
		images := labelled(foreign, "linux/"+runtime.GOARCH)
		r.AddIndex(app+":v1", images...)
		g.Expect(registryclient.GetCorrectArchImage(t.Context(), "cvo", app+":v1", nil, r.Client())).To(Equal(app + "@" + string(r.AddImage(app, images[1]))))
		g.Expect(registryclient.IsMultiArchManifestList(t.Context(), app+":v1", nil, r.Client())).To(BeTrue())
	})

	t.Run("variants and repeats are not more architectures", func(t *testing.T) {
		g, r := NewWithT(t), fake.NewRegistry()
		r.AddIndex(app+":v1", labelled("linux/amd64", "linux/amd64/v3", "x86_64")...)
		g.Expect(metadata.Platforms(t.Context(), r.Client(), app+":v1", nil)).To(HaveLen(2))
		g.Expect(registryclient.IsMultiArchManifestList(t.Context(), app+":v1", nil, r.Client())).To(BeFalse())
	})

	t.Run("with only arm64 mirrored, it works and touches no other child", func(t *testing.T) {
		g, s := NewWithT(t), newSite(registryclient.WithMirrors(mirrorsOf(m1)))
		for _, image := range multiArch("1") {
			if image.Platform != "linux/arm64" {
				s.Delete(m1 + "@" + string(s.AddImage(m1, image)))
			}
		}
		g.Expect(s.client.ImageMetadata(t.Context(), tagged, nil, forPlatform("arm64"))).NotTo(BeNil())
		g.Expect(s.Requests()).To(And(HaveLen(3), HaveEach(HaveField("Status", 200))))
		g.Expect(errorOf(registryclient.GetCorrectArchImage(t.Context(), "cvo", tagged, nil, s.client, forPlatform("amd64")))).To(
			And(MatchError(metadata.ErrNotFound), MatchError(MatchRegexp("the linux/amd64 manifest sha256:.* is listed, but missing"))))
	})

	t.Run("attestations and artifacts never count", func(t *testing.T) {
		g, r := NewWithT(t), fake.NewRegistry()
		amd64 := &ocispec.Platform{OS: "linux", Architecture: "amd64"}
		attestation, unknownType, artifact := entryFor(r, app, fake.Image{}, amd64), entryFor(r, app, fake.Image{}, amd64), entryFor(r, app, fake.Image{}, amd64)
		attestation.Annotations = map[string]string{"vnd.docker.reference.type": "attestation-manifest"}
		unknownType.MediaType, artifact.ArtifactType = "application/x-future", "application/spdx+json"
		unknownType.Digest = "blake3:00"
		unmirrored := ocispec.Descriptor{MediaType: ocispec.MediaTypeImageManifest, Digest: digest.FromString("absent")}
		addIndexOf(r, app+":v2", unmirrored, entryFor(r, app, fake.Image{}, amd64))
		g.Expect(metadata.Platforms(t.Context(), r.Client(), app+":v2", nil)).To(HaveLen(1), "nor does an entry that cannot tell")
		addIndexOf(r, app+":v1", attestation, unknownType, artifact, entryFor(r, app, fake.Image{Platform: "arm64"}, &ocispec.Platform{OS: "linux", Architecture: "arm64"}))
		g.Expect(metadata.Platforms(t.Context(), r.Client(), app+":v1", nil)).To(HaveExactElements(HaveField("Architecture", "arm64")))
		g.Expect(errorOf(r.Client().GetManifest(t.Context(), app+":v1", nil, forPlatform("amd64")))).To(MatchError(metadata.ErrNoMatchingPlatform))
	})

	t.Run("an entry with no platform is decided by its config, through a rule for tags alone", func(t *testing.T) {
		g, r := NewWithT(t), fake.NewRegistry()
		chart := ocispec.Manifest{Config: r.AddBlob(m1, "application/vnd.cncf.helm.config.v1+json", []byte("{}"))}
		chart.SchemaVersion = 2
		artifact := r.AddManifest(m1, ocispec.MediaTypeImageManifest, must(json.Marshal(chart)))
		nested := addIndexOf(r, m1, entryFor(r, m1, fake.Image{Platform: "s390x"}, nil))
		addIndexOf(r, m1+":v1", artifact, entryFor(r, m1, fake.Image{Platform: "windows/amd64"}, nil), entryFor(r, m1, fake.Image{Platform: "amd64"}, nil), nested)
		client := r.Client(registryclient.WithMirrors(must(mirror.New(mirror.Rule{
			Source: source, Mirrors: []mirror.Mirror{{Location: m1, Mode: mirror.TagsOnly}}, NeverContactSource: true,
		}))))

		want := []ocispec.Platform{{OS: "windows", Architecture: "amd64"}, {OS: "linux", Architecture: "amd64"}, {OS: "linux", Architecture: "s390x"}}
		g.Expect(metadata.Platforms(t.Context(), client, tagged, nil)).To(Equal(want))
		for _, p := range want {
			g.Expect(client.ImageMetadata(t.Context(), tagged, nil, metadata.ForPlatform(p))).To(HaveField("Platform", p))
		}
		g.Expect(errorOf(client.ImageMetadata(t.Context(), tagged, nil, forPlatform("arm64")))).To(MatchError(HaveSuffix("have windows/amd64, linux/amd64, linux/s390x")))
	})
}

func TestIndexLimits(t *testing.T) {
	expect := func(t *testing.T, r *fake.Registry, want OmegaMatcher) {
		g := NewWithT(t)
		g.Expect(errorOf(r.Client().ImageMetadata(t.Context(), app+":v1", nil, forPlatform("amd64")))).To(want)
		g.Expect(errorOf(metadata.Platforms(t.Context(), r.Client(), app+":v1", nil))).To(want)
	}
	for depth, want := range map[int]OmegaMatcher{4: Succeed(), 5: MatchError(metadata.ErrInvalidContent)} {
		t.Run(fmt.Sprintf("%d indexes deep", depth), func(t *testing.T) {
			r := fake.NewRegistry()
			entry := entryFor(r, app, fake.Image{}, nil)
			for range depth {
				entry = addIndexOf(r, app+":v1", entry)
			}
			expect(t, r, want)
		})
	}
	for entries, want := range map[int]OmegaMatcher{999: Succeed(), 1000: MatchError(metadata.ErrInvalidContent)} {
		t.Run(fmt.Sprintf("%d entries under one more", entries), func(t *testing.T) {
			r := fake.NewRegistry()
			entry := entryFor(r, app, fake.Image{}, &ocispec.Platform{OS: "linux", Architecture: "amd64"})
			addIndexOf(r, app+":v1", addIndexOf(r, app, slices.Repeat([]ocispec.Descriptor{entry}, entries)...))
			expect(t, r, want)
		})
	}
}
