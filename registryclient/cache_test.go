package registryclient_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/format"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
)

func TestTenants(t *testing.T) {
	const private = "registry.example/a/app"

	inBubble(t, "what one tenant has read is refused to others", func(t *testing.T, g *WithT) {
		r := fake.NewRegistry()
		index := r.AddIndex(private+":v1", multiArch("1")...)
		r.AddImage("registry.example/b/app:v1", fake.Image{})
		a, b := r.RequireLogin("registry.example/a"), r.RequireLogin("registry.example/b")
		client := r.Client()
		child := must(client.GetMetadata(t.Context(), private+":v1", a)).Manifest.Ref.Digest
		g.Expect(client.GetMetadata(t.Context(), "registry.example/b/app:v1", b)).NotTo(BeNil())

		for _, name := range []string{":v1", "@" + string(index), "@" + string(child)} {
			for _, stranger := range [][]byte{nil, []byte("{}"), b} {
				g.Expect(errorOf(client.GetMetadata(t.Context(), private+name, stranger))).To(MatchError(metadata.ErrUnauthorized))
			}
		}
		g.Expect(r.Requests()).To(ContainElement(And(HaveField("Kind", fake.TokenRequest), HaveField("HasLogin", false), HaveField("Status", 200))),
			"the strangers were given tokens")
		g.Expect(errorOf(client.GetMetadata(t.Context(), "registry.example/b/app@"+string(child), b))).To(MatchError(metadata.ErrNotFound))
		r.TakeRequests()
		g.Expect(client.GetMetadata(t.Context(), private+":v1", a)).NotTo(BeNil())
		g.Expect(r.Requests()).To(BeEmpty(), "the owner's answer is untouched")
	})

	inBubble(t, "listing another tenant's digests in a repository of one's own gives nothing", func(t *testing.T, g *WithT) {
		r := fake.NewRegistry()
		r.AddImage(private+":v1", fake.Image{Labels: map[string]string{"secret": "a's"}})
		a, b := r.RequireLogin("registry.example/a"), r.RequireLogin("registry.example/b")
		client := r.Client()
		manifest := must(client.GetMetadata(t.Context(), private+":v1", a)).Manifest

		addIndexOf(r, "registry.example/b/index:v1", manifest.Descriptor)
		r.AddManifest("registry.example/b/manifest:v1", manifest.Descriptor.MediaType, manifest.Raw)
		for _, name := range []string{"index", "manifest"} {
			g.Expect(errorOf(client.ImageMetadata(t.Context(), "registry.example/b/"+name+":v1", b))).To(MatchError(metadata.ErrNotFound))
		}
	})

	inBubble(t, "a refusal ends all of a tenant's answers from that repository", func(t *testing.T, g *WithT) {
		r := fake.NewRegistry()
		r.AddIndex(private+":v1", multiArch("1")...)
		a := r.RequireLogin("registry.example")
		client := r.Client()
		child := must(client.GetMetadata(t.Context(), private+":v1", a)).Manifest.Ref.String()

		r.RevokeLogin(a)
		g.Expect(errorOf(client.GetManifest(t.Context(), private+":v1", a, metadata.Fresh()))).To(MatchError(metadata.ErrUnauthorized))
		g.Expect(errorOf(client.GetManifest(t.Context(), child, a))).To(MatchError(metadata.ErrUnauthorized))
	})

	inBubble(t, "a secret's buffer may be reused for another", func(t *testing.T, g *WithT) {
		r := fake.NewRegistry()
		r.AddImage(private+":v1", fake.Image{})
		buffer := r.RequireLogin("registry.example/a")
		client := r.Client()
		g.Expect(client.GetManifest(t.Context(), private+":v1", buffer)).NotTo(BeNil())
		g.Expect(copy(buffer, r.RequireLogin("registry.example/b"))).To(Equal(len(buffer)))
		g.Expect(errorOf(client.GetManifest(t.Context(), private+":v1", buffer))).To(MatchError(metadata.ErrUnauthorized))
	})

	inBubble(t, "a result never shows its credentials", func(t *testing.T, g *WithT) {
		s := newSite()
		secret := s.RequireLogin(m1Host)
		image := must(s.client.GetMetadata(t.Context(), tagged, secret))
		blobs := image.Manifest.Blobs
		for _, shown := range []string{fmt.Sprintf("%+v %#v %+v %#v", image.Manifest, image.Manifest, blobs, blobs), string(must(json.Marshal(image))), format.Object(blobs, 0)} {
			g.Expect(shown).NotTo(Or(ContainSubstring("password"), ContainSubstring("auths"), ContainSubstring("token-")))
		}
	})
}

func TestResultsBelongToTheCaller(t *testing.T) {
	g, r := NewWithT(t), fake.NewRegistry()
	const repository = "registry.example/app"
	config := r.AddBlob(repository, ocispec.MediaTypeImageConfig, []byte(`{"created":"2025-01-02T03:04:05Z","os":"linux","architecture":"arm64",
		"os.features":["f"],"config":{"Labels":{"a":"b"},"Env":["e"],"Cmd":["c"],"Entrypoint":["x"],"Volumes":{"/v":{}},"ExposedPorts":{"80":{}}},
		"rootfs":{"diff_ids":["d"]},"history":[{"created":"2025-01-02T03:04:05Z","comment":"h"}]}`))
	config.Annotations, config.URLs, config.Data = map[string]string{"a": "b"}, []string{"u"}, []byte("d")
	manifest := ocispec.Manifest{Config: config, Layers: []ocispec.Descriptor{config}, Annotations: map[string]string{"a": "b"}}
	manifest.SchemaVersion = 2
	entry := r.AddManifest(repository, ocispec.MediaTypeImageManifest, must(json.Marshal(manifest)))
	entry.Platform = &ocispec.Platform{OS: "linux", Architecture: "arm64", OSFeatures: []string{"f"}}
	addIndexOf(r, repository+":v1", entry)
	client := r.Client()

	first := must(client.GetMetadata(t.Context(), repository+":v1", nil))
	want := string(must(json.Marshal(first)))
	c, m := first.Config, first.Manifest
	*c.Created, *c.History[0].Created, c.History[0].Comment, c.OSFeatures[0], c.RootFS.DiffIDs[0] = time.Time{}, time.Time{}, "", "", ""
	c.Config.Env[0], c.Config.Cmd[0], c.Config.Entrypoint[0] = "", "", ""
	clear(c.Config.Labels)
	clear(c.Config.Volumes)
	clear(c.Config.ExposedPorts)
	for _, d := range []*ocispec.Descriptor{&m.Config, &m.Layers[0]} {
		d.Size, d.URLs[0], d.Data[0], d.Annotations["a"] = 0, "", 0, ""
	}
	m.Raw[0], first.RawConfig[0], m.Annotations["a"] = 0, 0, ""
	first.Index.Manifests[0].Platform.Architecture, first.Index.Manifests[0].Platform.OSFeatures[0] = "", ""
	must(client.ImageMetadata(t.Context(), repository+":v1", nil)).Config.Labels["a"] = ""

	g.Expect(json.Marshal(must(client.GetMetadata(t.Context(), repository+":v1", nil)))).To(MatchJSON(want))
}

func TestMovingTags(t *testing.T) {
	version := func(t *testing.T, s *site, opts ...metadata.Option) string {
		return must(s.client.ImageMetadata(t.Context(), tagged, nil, opts...)).Config.Labels["version"]
	}

	inBubble(t, "the old digest holds until the TTL ends, or Fresh", func(t *testing.T, g *WithT) {
		s := newSite()
		g.Expect(version(t, s)).To(Equal("1"))
		s.AddIndex(m1+":v1", multiArch("2")...)
		time.Sleep(ttl - time.Second)
		g.Expect(version(t, s)).To(Equal("1"))
		time.Sleep(time.Second)
		g.Expect(version(t, s)).To(Equal("2"))

		s.Tag(m1+":v1", s.index)
		g.Expect(version(t, s, metadata.Fresh())).To(Equal("1"))
		g.Expect(version(t, s)).To(Equal("1"), "what Fresh learnt is kept")
	})

	inBubble(t, "index, child and config belong together", func(t *testing.T, g *WithT) {
		s := newSite()
		s.Fail(m1Host, fake.Status(500).When(func(r fake.Request) bool {
			if r.Name != "v1" {
				s.AddIndex(m1+":v1", multiArch("2")...)
			}
			return false
		}))
		image := must(s.client.GetMetadata(t.Context(), tagged, nil))
		g.Expect(image.Index.Ref.Digest).To(Equal(s.index))
		g.Expect(image.Index.Manifests).To(ContainElement(HaveField("Digest", image.Manifest.Ref.Digest)))
		g.Expect(image.Config.Config.Labels).To(HaveKeyWithValue("version", "1"))
	})

	inBubble(t, "Fresh does not share a read that began before it", func(t *testing.T, g *WithT) {
		s := newSite()
		s.Fail(m1Host, fake.StallBody().Times(1))
		go func() { _, _ = s.servedBy(t, tagged, nil) }()
		synctest.Wait()
		moved := s.AddIndex(m1+":v1", multiArch("2")...)
		time.AfterFunc(time.Millisecond, func() { s.Heal(m1Host) })
		g.Expect(metadata.Pin(t.Context(), s.client, tagged, nil, metadata.Fresh())).To(HaveField("Digest", moved))
	})

	inBubble(t, "Fresh asks about every part, and what it finds missing stays so", func(t *testing.T, g *WithT) {
		s := newSite(registryclient.WithMirrors(mirrorsOf(m1)))
		child := must(s.client.GetMetadata(t.Context(), tagged, nil)).Manifest.Location
		s.TakeRequests()
		version(t, s, metadata.Fresh())
		g.Expect(summaryOf(s.Requests())).To(Equal([]string{"HEAD manifest 200", "HEAD manifest 200", "HEAD blob 200"}))

		s.Delete(child.String())
		g.Expect(errorOf(s.client.ImageMetadata(t.Context(), tagged, nil, metadata.Fresh()))).To(MatchError(metadata.ErrNotFound))
		g.Expect(errorOf(s.client.ImageMetadata(t.Context(), tagged, nil))).To(MatchError(metadata.ErrNotFound))
	})
}

func TestChangingRules(t *testing.T) {
	inBubble(t, "the next call follows them", func(t *testing.T, g *WithT) {
		s := newSite(registryclient.WithMirrors(nil))
		s.Copy(m1, source)
		g.Expect(s.servedBy(t, tagged, nil)).To(Equal(sourceHost))
		s.client.SetMirrors(mirrorsOf(m2))
		g.Expect(s.servedBy(t, tagged, nil)).To(Equal(m2Host))
		s.client.SetMirrors(mirrorsOf(m1, m2))
		g.Expect(s.servedBy(t, tagged, nil)).To(Equal(m1Host))
		g.Expect(s.servedBy(t, tagged, nil, metadata.Direct())).To(Equal(sourceHost))
	})

	inBubble(t, "equal rules keep their answers, and a tenant's rules are its own", func(t *testing.T, g *WithT) {
		s := newSite()
		g.Expect(s.servedBy(t, tagged, nil)).To(Equal(m1Host))
		s.TakeRequests()
		g.Expect(s.client.ForMirrors(mirrorsOf(m1, m2)).GetManifest(t.Context(), tagged, nil)).NotTo(BeNil())
		g.Expect(s.Requests()).To(BeEmpty())

		g.Expect(s.client.ForMirrors(mirrorsOf(m2)).GetManifest(t.Context(), tagged, nil)).To(HaveField("Location.Registry", m2Host))
		g.Expect(s.servedBy(t, tagged, nil)).To(Equal(m1Host))
	})
}

func TestCacheSize(t *testing.T) {
	inBubble(t, "the least recently used image goes", func(t *testing.T, g *WithT) {
		r := fake.NewRegistry()
		client := r.Client(registryclient.WithCacheSize(64 << 10))
		name := func(i int) string { return fmt.Sprintf("registry.example/app:v%d", i) }
		for i := range 100 {
			r.AddImage(name(i), fake.Image{Labels: map[string]string{"n": name(i)}})
			must(client.ImageMetadata(t.Context(), name(i), nil))
			must(client.ImageMetadata(t.Context(), name(0), nil))
		}
		g.Expect(r.TakeRequests()).To(HaveLen(200), "the image in constant use stayed")
		must(client.ImageMetadata(t.Context(), name(1), nil))
		g.Expect(r.Requests()).To(HaveLen(2))
	})

	inBubble(t, "a client with no cache still answers", func(t *testing.T, g *WithT) {
		s := newSite(registryclient.WithCacheSize(0))
		secret := s.RequireLogin(m1Host)
		g.Expect(reconcile(t.Context(), s.client, tagged, secret)).To(Succeed())
		first := s.TakeRequests()
		g.Expect(reconcile(t.Context(), s.client, tagged, secret)).To(Succeed())
		g.Expect(slices.Equal(first, s.Requests())).To(BeTrue())
	})
}
