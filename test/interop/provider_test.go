//go:build interop

package interop_test

import (
	"context"
	"net"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
)

// The rules forbid this source, so it is never dialled.
const source = "source.invalid/ocp/release"

var (
	amd64 = fake.Image{Platform: "linux/amd64", Labels: map[string]string{"arch": "amd64"}, Files: map[string]string{"etc/arch": "amd64"}}
	arm64 = fake.Image{Platform: "linux/arm64", Labels: map[string]string{"arch": "arm64"}, Files: map[string]string{"etc/arch": "arm64"}}
	tags  = []string{"mirror/release:oci", "mirror/release:docker", "mirror/release:single"}

	absentNames = []string{":absent", "@" + string(digest.FromString("absent")), "/deeper:oci"}
)

// contents are the digests of what addContents adds, which are the same on any registry.
type contents struct{ index, list, arm64 digest.Digest }

func addContents(r *fake.Registry, host string) contents {
	return contents{
		index: r.AddIndex(host+"/"+tags[0], amd64, arm64),
		list:  r.AddIndex(host+"/"+tags[1], fake.Image{Platform: "s390x", Docker: true}, fake.Image{Platform: "ppc64le", Docker: true}),
		arm64: r.AddImage(host+"/"+tags[2], arm64),
	}
}

func mirroredAt(host string) registryclient.Option {
	return registryclient.WithMirrors(must(mirror.New(mirror.Rule{
		Source: source, NeverContactSource: true, Mirrors: []mirror.Mirror{{Location: host + "/empty"}, {Location: host + "/mirror/release"}},
	})))
}

func on(platform string) metadata.Option {
	return metadata.ForPlatform(must(metadata.ParsePlatform(platform)))
}

// testAnyProvider is the table that every provider must pass. servedAt is the repository that serves source.
func testAnyProvider(t *testing.T, servedAt string, want contents, secret []byte, newProvider func(*testing.T) metadata.ImageMetadataProvider) {
	for name, test := range map[string]func(context.Context, *WithT, metadata.ImageMetadataProvider){
		"a tag is pinned under its own name, and located where it is served": func(ctx context.Context, g *WithT, c metadata.ImageMetadataProvider) {
			for tag, d := range map[string]digest.Digest{":oci": want.index, ":docker": want.list, ":single": want.arm64} {
				g.Expect(metadata.Pin(ctx, c, source+tag, secret)).To(HaveField("String()", source+"@"+string(d)))
				got, location, err := c.GetDigest(ctx, source+tag, secret, metadata.Fresh())
				g.Expect(got, err).To(Equal(d))
				g.Expect(location.String()).To(Equal(servedAt + "@" + string(d)))
				g.Expect(c.GetOverride(ctx, source+tag, secret)).To(HaveField("String()", servedAt+tag))
			}
		},
		"a platform is picked, by tag and by digest": func(ctx context.Context, g *WithT, c metadata.ImageMetadataProvider) {
			for _, name := range []string{":oci", "@" + string(want.index), ":gone@" + string(want.index)} {
				g.Expect(registryclient.GetCorrectArchImage(ctx, "c", source+name, secret, c, on("aarch64"))).To(Equal(source + "@" + string(want.arm64)))
				g.Expect(c.ImageMetadata(ctx, source+name, secret, on("x86_64"), metadata.Fresh())).To(HaveField("Config.Labels", amd64.Labels))
			}
			g.Expect(c.ImageMetadata(ctx, source+":docker", secret, on("s390x"))).To(HaveField("Architecture", "s390x"))
			g.Expect(errorOf(c.ImageMetadata(ctx, source+":single", secret, on("s390x")))).To(MatchError(metadata.ErrNoMatchingPlatform))
		},
		"platforms are listed": func(ctx context.Context, g *WithT, c metadata.ImageMetadataProvider) {
			g.Expect(metadata.Platforms(ctx, c, source+":docker", secret)).To(HaveExactElements(HaveField("Architecture", "s390x"), HaveField("Architecture", "ppc64le")))
			g.Expect(registryclient.IsMultiArchManifestList(ctx, source+":oci", secret, c)).To(BeTrue())
			g.Expect(registryclient.IsMultiArchManifestList(ctx, source+":single", secret, c)).To(BeFalse())
		},
		"blobs are read": func(ctx context.Context, g *WithT, c metadata.ImageMetadataProvider) {
			image := must(c.GetMetadata(ctx, source+":oci", secret, on("arm64")))
			g.Expect(registryclient.ExtractImageFiles(ctx, image, "etc/arch")).To(HaveKeyWithValue("etc/arch", []byte("arm64")))
			g.Expect(image.Manifest.Blobs.Stat(ctx, image.Manifest.Layers[0])).To(Succeed())
			g.Expect(image.Manifest.Blobs.Stat(ctx, ocispec.Descriptor{Digest: digest.FromString("absent")})).To(MatchError(metadata.ErrNotFound))
		},
		"what is absent is not found": func(ctx context.Context, g *WithT, c metadata.ImageMetadataProvider) {
			for _, name := range absentNames {
				g.Expect(errorOf(c.GetManifest(ctx, source+name, secret))).To(MatchError(metadata.ErrNotFound))
			}
		},
		"tags are listed": func(ctx context.Context, g *WithT, c metadata.ImageMetadataProvider) {
			g.Expect(metadata.Tags(ctx, c, source, secret)).To(Equal([]string{"docker", "oci", "single"}))
		},
	} {
		t.Run(name, func(t *testing.T) { test(t.Context(), NewWithT(t), newProvider(t)) })
	}
}

// testProvider is the table that every registry must pass.
func testProvider(t *testing.T, host string, want contents, secret []byte, opts ...registryclient.Option) {
	newClient := func(t *testing.T) metadata.ImageMetadataProvider {
		client := must(registryclient.New(append(opts, mirroredAt(host))...))
		t.Cleanup(client.CloseIdleConnections)
		return client
	}
	testAnyProvider(t, host+"/mirror/release", want, secret, newClient)
	for name, test := range map[string]func(context.Context, *WithT, metadata.ImageMetadataProvider){
		"a manifest belongs to its repository": func(ctx context.Context, g *WithT, c metadata.ImageMetadataProvider) {
			must(c.GetMetadata(ctx, source+":oci", secret, on("arm64")))
			g.Expect(errorOf(c.GetManifest(ctx, host+"/empty@"+string(want.arm64), secret))).To(MatchError(metadata.ErrNotFound))
		},
		"what is absent is a 404": func(ctx context.Context, g *WithT, c metadata.ImageMetadataProvider) {
			for _, name := range absentNames {
				g.Expect(errorOf(c.GetManifest(ctx, source+name, secret))).To(MatchError(HaveSuffix("404 Not Found")))
			}
		},
		"a wrong login, or none, is refused what is cached": func(ctx context.Context, g *WithT, c metadata.ImageMetadataProvider) {
			must(c.GetManifest(ctx, source+":oci", secret))
			for _, wrong := range [][]byte{nil, secretFor(host, "wrong")} {
				g.Expect(errorOf(c.GetManifest(ctx, source+":oci", wrong))).To(And(MatchError(metadata.ErrUnauthorized), MatchError(ContainSubstring("401 Unauthorized"))))
			}
		},
	} {
		t.Run(name, func(t *testing.T) { test(t.Context(), NewWithT(t), newClient(t)) })
	}
}

// testByLiteralAndName runs the table against a server at an IPv6 literal, and under a name.
func testByLiteralAndName(t *testing.T, literal string, ca []byte, setUp func(host string) (contents, []byte)) {
	t.Run("by literal", func(t *testing.T) {
		want, secret := setUp(literal)
		testProvider(t, literal, want, secret, registryclient.WithCABundle(ca))
		NewWithT(t).Expect(errorOf(must(registryclient.New(mirroredAt(literal))).GetManifest(t.Context(), source+":oci", secret))).To(MatchError(metadata.ErrTLS))
	})
	t.Run("by name", func(t *testing.T) {
		_, port, _ := net.SplitHostPort(literal)
		want, secret := setUp(mirrorName + ":" + port)
		testProvider(t, mirrorName+":"+port, want, secret, registryclient.WithTransport(transportTo(literal, nil)), registryclient.WithCABundle(ca))
	})
}

func TestTheRealRegistry(t *testing.T) {
	t.Parallel()
	registry, origin := startRegistry(t, "::1"), fake.NewRegistry()
	want := addContents(origin, registry.host)
	registry.push(origin, tags...)
	testByLiteralAndName(t, registry.host, registry.ca, func(host string) (contents, []byte) { return want, secretFor(host, password) })
}

func TestTheFake(t *testing.T) {
	t.Parallel()
	for scheme, requireLogin := range map[string]func(*fake.Registry, string) []byte{
		"Basic": (*fake.Registry).RequireBasicLogin, "Bearer": (*fake.Registry).RequireLogin,
	} {
		t.Run(scheme, func(t *testing.T) {
			registry := fake.NewRegistry()
			server := must(registry.Listen("[::1]:0", mirrorName))
			defer server.Close()
			setUp := func(host string) (contents, []byte) { return addContents(registry, host), requireLogin(registry, host) }
			testByLiteralAndName(t, server.Host, server.CABundle, setUp)
			t.Run("in memory", func(t *testing.T) {
				want, secret := setUp("[fd00:1::5]:5000")
				testProvider(t, "[fd00:1::5]:5000", want, secret, registryclient.WithTransport(registry.Transport()))
			})
		})
	}
}

func TestTheRegistryIsKilledAndRestarted(t *testing.T) {
	t.Parallel()
	g, registry, origin := NewWithT(t), startRegistry(t, "::1"), fake.NewRegistry()
	want, secret := addContents(origin, registry.host), secretFor(registry.host, password)
	registry.push(origin, tags...)
	client := must(registryclient.New(mirroredAt(registry.host), registryclient.WithCABundle(registry.ca), registryclient.WithTTL(0), registryclient.WithPassOverFor(time.Second)))
	defer client.CloseIdleConnections()
	lookUp := func(tag string) (*metadata.Manifest, error) {
		return client.GetManifest(t.Context(), source+tag, secret)
	}
	g.Expect(lookUp(":oci")).To(HaveField("Stale", false))

	registry.kill()
	g.Expect(lookUp(":oci")).To(And(HaveField("Stale", true), HaveField("Ref.Digest", want.index)))
	_, err := lookUp(":docker")
	g.Expect(err).To(And(MatchError(metadata.ErrUnavailable), MatchError(HaveSuffix("connection refused"))))
	g.Expect(errorOf(lookUp(":docker"))).To(MatchError(err.Error()))

	registry.start()
	moved := origin.AddIndex(registry.host+"/"+tags[0], arm64)
	registry.push(origin, tags[0])
	g.Eventually(lookUp).WithArguments(":oci").WithTimeout(30 * time.Second).Should(And(HaveField("Stale", false), HaveField("Ref.Digest", moved)))
	g.Expect(lookUp(":docker")).To(HaveField("Ref.Digest", want.list))
}
