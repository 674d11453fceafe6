package release_test

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/klauspost/compress/zstd"
	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
	"github.com/releasemeta/releasemeta/release"
)

// Every host here is only a value, for a transport in memory.
const (
	source = "source.example/ocp"
	m1     = "m1.example/ocp"
	m2     = "m2.example/ocp"
	tagged = source + ":v1"

	references = `{"kind":"ImageStream","apiVersion":"image.openshift.io/v1","metadata":{"name":"4.18.3"}}`
)

var bothArchitectures = []string{"linux/amd64", "linux/arm64"}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func errorOf[T any](_ T, err error) error { return err }

func inBubble(t *testing.T, name string, test func(t *testing.T, g *WithT)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(t, NewWithT(t)) })
	})
}

func mirrorsOf(locations ...string) *mirror.Set {
	return must(mirror.New(mirror.FromMap(map[string][]string{source: locations})...))
}

func onARM() metadata.Option { return metadata.ForPlatform(must(metadata.ParsePlatform("arm64"))) }

func archiveOf(name, content string) []byte {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	must(0, w.WriteHeader(&tar.Header{Name: name, Size: int64(len(content))}))
	must(w.Write([]byte(content)))
	must(0, w.Close())
	return archive.Bytes()
}

func lookUp(t *testing.T, r fake.Release) *release.Release {
	registry := fake.NewRegistry()
	registry.AddRelease(tagged, r)
	return must(release.New(registry.Client()).Lookup(t.Context(), tagged, nil))
}

func TestLookup(t *testing.T) {
	g, registry := NewWithT(t), fake.NewRegistry()
	index := registry.AddRelease(tagged, fake.Release{
		Version: "5.0.0-ec.1", Platforms: bothArchitectures, Components: []string{"hyperkube", "cli"}, UpgradesFrom: []string{"4.22.1"},
		Annotations: map[string]map[string]string{"hyperkube": {payload.VersionsAnnotation: "kubernetes=1.35.0"}},
	})
	registry.Copy(source, m1)
	secret := registry.RequireLogin("m1.example")
	releases := release.New(registry.Client(registryclient.WithMirrors(mirrorsOf(m1))))

	r := must(releases.Lookup(t.Context(), tagged, secret, onARM()))
	g.Expect(registry.Requests()).To(And(HaveLen(6), HaveEach(HaveField("Host", "m1.example"))))
	g.Expect(registry.TakeRequests()[5].Name).To(BeEquivalentTo(r.Image.Manifest.Layers[1].Digest), "only the payload's layer")

	check := func(r *release.Release) {
		g.Expect(r.Version()).To(Equal("5.0.0-ec.1"))
		g.Expect([]digest.Digest{r.IndexDigest(), r.Digest()}).To(Equal([]digest.Digest{index, r.Image.Index.Manifests[1].Digest}))
		g.Expect(r.Ref().String()).To(Equal(source + "@" + string(index)))
		g.Expect(r.DeclaresMulti()).To(BeTrue())
		g.Expect(r.UpgradesFrom()).To(Equal([]string{"4.22.1"}))
		g.Expect(r.ComponentImages()).To(And(HaveLen(2), HaveKeyWithValue("cli", HavePrefix(source+"@sha256:"))))
		g.Expect(r.Components()).To(HaveExactElements(HaveField("Name", "cli"), HaveField("Annotations", HaveKey(payload.VersionsAnnotation))))
		g.Expect(r.ComponentVersions()).To(Equal(map[string]release.ComponentVersion{"kubernetes": {Version: "1.35.0"}}))
		g.Expect(json.Valid(r.RawImageReferences()) && json.Valid(r.RawMetadata())).To(BeTrue())
		g.Expect(r.Warnings()).To(BeEmpty())
		g.Expect(errorOf(r.BootImages("", "arm64"))).To(MatchError(release.ErrNoBootImages))
	}
	check(r)

	clear(r.ComponentImages())
	clear(r.ComponentVersions())
	clear(r.Components()[1].Annotations)
	clear(r.UpgradesFrom())
	clear(r.RawImageReferences())
	clear(r.RawMetadata())
	r.Image.Index.Manifests[1].Digest = ""
	check(must(releases.Lookup(t.Context(), tagged, secret, onARM())))
	g.Expect(registry.Requests()).To(BeEmpty())
}

func TestPayloadLayers(t *testing.T) {
	base, payloadLayer := archiveOf("usr/big", strings.Repeat("x", 60<<20)), archiveOf("./"+payload.ReferencesPath, references)
	base = must(zstd.NewWriter(nil)).EncodeAll(base, nil)
	for name, test := range map[string]struct {
		layers    [][]byte
		downloads int
		want      OmegaMatcher
	}{
		"no optional files, over a 60 MB base": {[][]byte{base, payloadLayer}, 1, Succeed()},
		"a layer on top of the payload's":      {[][]byte{base, payloadLayer, archiveOf("etc/extra", "")}, 2, Succeed()},
		"zstd":                                 {[][]byte{base, must(zstd.NewWriter(nil)).EncodeAll(payloadLayer, nil)}, 1, Succeed()},
		"YAML":                                 {[][]byte{archiveOf(payload.ReferencesPath, "kind: ImageStream\napiVersion: image.openshift.io/v1\nmetadata: {name: 4.18.3}")}, 1, Succeed()},
		"a whiteout":                           {[][]byte{payloadLayer, archiveOf("release-manifests/.wh.image-references", "")}, 1, MatchError(release.ErrNotRelease)},
		"another image":                        {[][]byte{archiveOf("a", ""), archiveOf("b", "")}, 2, MatchError(release.ErrNotRelease)},
		"another kind":                         {[][]byte{archiveOf(payload.ReferencesPath, `{"kind":"Pod"}`)}, 1, MatchError(release.ErrNotRelease)},
	} {
		t.Run(name, func(t *testing.T) {
			g, registry := NewWithT(t), fake.NewRegistry()
			registry.AddImage(tagged, fake.Image{Layers: test.layers})
			releases := release.New(registry.Client())
			for range 2 {
				r, err := releases.Lookup(t.Context(), tagged, nil)
				g.Expect(err).To(test.want)
				g.Expect(registry.Requests()).To(HaveLen(2 + test.downloads))
				if err == nil {
					g.Expect(r.Version()).To(Equal("4.18.3"))
				} else {
					g.Expect(metadata.Reason(err)).To(Equal("NotRelease"))
				}
			}
		})
	}

	t.Run("broken image-references", func(t *testing.T) {
		registry := fake.NewRegistry()
		registry.AddImage(tagged, fake.Image{Files: map[string]string{payload.ReferencesPath: references[:30]}})
		NewWithT(t).Expect(errorOf(release.New(registry.Client()).Lookup(t.Context(), tagged, nil))).To(MatchError(metadata.ErrInvalidContent))
	})

	t.Run("a stub's image", func(t *testing.T) {
		NewWithT(t).Expect(errorOf(release.New(&fake.Provider{}).Lookup(t.Context(), tagged, nil))).To(MatchError(release.ErrNotRelease))
	})
}

func TestIndexAndMultiAreSeparate(t *testing.T) {
	g, registry := NewWithT(t), fake.NewRegistry()
	releases := release.New(registry.Client())
	registry.AddRelease(source+":multi", fake.Release{Version: "4.18.3", Platforms: bothArchitectures})
	child := must(releases.Lookup(t.Context(), source+":multi", nil, onARM())).Image.Manifest.Ref.String()
	g.Expect(releases.Lookup(t.Context(), child, nil)).To(And(HaveField("DeclaresMulti()", true), HaveField("IndexDigest()", BeEmpty())))

	registry.AddIndex(tagged, fake.Image{Platform: "s390x", Files: map[string]string{payload.ReferencesPath: references}})
	g.Expect(releases.Lookup(t.Context(), tagged, nil)).To(And(HaveField("DeclaresMulti()", false), HaveField("IndexDigest()", Not(BeEmpty()))))
}

func TestComponentVersions(t *testing.T) {
	declared := map[string][2]string{
		"cli":            {"kubectl=1.31.1", ""},
		"tools":          {"kubectl=1.29.0", ""},
		"rhel-coreos":    {"machine-os=9.8.20260403-0", "machine-os=Example OS 9.8 (beta)"},
		"rhel-coreos-10": {" machine-os=10.2.1+build , kernel=6.12.0", "machine-os=Example OS Ten"},
		"a":              {"twice=2.0.0", ""},
		"b":              {"twice=1.0.0", ""},
		"bad-version":    {"fine=1.0.0,short=1.0", ""},
		"bad-name":       {"voided=1.0.0", "voided=\x1b[2J"},
	}
	spec := fake.Release{Version: "4.18.3", Annotations: map[string]map[string]string{}}
	for name, values := range declared {
		spec.Components = append(spec.Components, name)
		spec.Annotations[name] = map[string]string{payload.VersionsAnnotation: values[0], payload.DisplayNamesAnnotation: values[1]}
	}
	g, r := NewWithT(t), lookUp(t, spec)
	g.Expect(r.ComponentVersions()).To(Equal(map[string]release.ComponentVersion{
		"kubectl": {Version: "1.31.1"}, "kernel": {Version: "6.12.0"}, "twice": {Version: "1.0.0"},
		"machine-os": {Version: "10.2.1", DisplayName: "Example OS 9.8 (beta)"},
	}))
	g.Expect(r.Components()).To(ContainElement(HaveField("Versions", HaveKeyWithValue("machine-os", HaveField("Version", "9.8.20260403-0")))))
	g.Expect(r.Warnings()).To(HaveExactElements(HaveSuffix("component(s): twice"), ContainSubstring(`"\x1b[2J"`), ContainSubstring(`"short=1.0"`)))
}

func TestOdditiesAreWarnings(t *testing.T) {
	tag := func(name, image string) string {
		return fmt.Sprintf(`{"name":%q,"from":{"kind":"DockerImage","name":%q}}`, name, image)
	}
	withTags := func(tags ...string) string {
		return strings.TrimSuffix(references, "}") + `,"spec":{"tags":[{"name":"skipped"},` + strings.Join(tags, ",") + `]}}`
	}
	for want, files := range map[string]map[string]string{
		"release-metadata does not parse":       {payload.MetadataPath: "{"},
		`but image-references has "4.18.3"`:     {payload.MetadataPath: `{"version":"4.18.4"}`},
		"is not a semantic version":             {payload.MetadataPath: "{}", payload.ReferencesPath: strings.Replace(references, "4.18.3", "next", 1)},
		"the boot images file does not parse":   {payload.BootImagesPath: "data: ["},
		"limit of 2048 keys":                    {payload.BootImagesPath: strings.Repeat("a: 1\n", 50000)},
		"limit of 131072 JSON values":           {payload.MetadataPath: `{"previous":[""` + strings.Repeat(`,""`, 1<<17) + `]}`},
		"has neither stream nor streams":        {payload.BootImagesPath: "data: {}"},
		"the boot images file's streams does":   {payload.BootImagesPath: "data: {streams: '[]'}"},
		`"a" is listed twice`:                   {payload.ReferencesPath: withTags(tag("a", "r.io/a"), tag("a", "r.io/b"))},
		`"a": r.io/A: invalid image reference:`: {payload.ReferencesPath: withTags(tag("a", "r.io/A"))},
	} {
		NewWithT(t).Expect(lookUp(t, fake.Release{Version: "4.18.3", Files: files}).Warnings()).To(HaveExactElements(ContainSubstring(want)))
	}

	r := lookUp(t, fake.Release{Version: "4.18.3", Files: map[string]string{payload.MetadataPath: `{"version":"4.18.3","metadata":{"url":"https://errata.example/1","n":[1]}}`}})
	NewWithT(t).Expect(r.ErrataURL()).To(Equal("https://errata.example/1"))
}

func TestBootImages(t *testing.T) {
	stream := func(name string) string {
		return fmt.Sprintf(`{"stream":%[1]q,"architectures":{"aarch64":{
			"artifacts":{"metal":{"release":"9.8","formats":{"pxe":{"kernel":{"location":"https://os.example/k","sha256":"aa","uncompressed-sha256":"bb"}}}}},
			"images":{"aws":{"regions":{"us-east-1":{"release":"9.8","image":"ami-%[1]s"}}},"gcp":{"project":"p","name":"n"},"kubevirt":{"image":"i","digest-ref":"d"},"future":{}},
			"rhel-coreos-extensions":{"azure-disk":{"url":"https://os.example/vhd"}}}}}`, name)
	}
	withData := func(data map[string]string) *release.Release {
		file := must(json.Marshal(map[string]map[string]string{"data": data}))
		return lookUp(t, fake.Release{Version: "5.0.0-ec.1", Files: map[string]string{payload.BootImagesPath: string(file)}})
	}
	g, streams := NewWithT(t), `{"rhel-9":`+stream("nine")+`,"rhel-10":`+stream("ten")+`}`
	haveAMI := func(id string) OmegaMatcher {
		return HaveField("AWS", HaveKeyWithValue("us-east-1", HaveField("Image", id)))
	}

	old := withData(map[string]string{"stream": stream("rhcos")})
	images := must(old.BootImages("", "arm64"))
	g.Expect(string(images.Raw)).To(ContainSubstring(`"future"`))
	images.Raw = nil
	g.Expect(*images).To(Equal(release.BootImages{
		Artifacts: map[string]release.BootArtifacts{"metal": {Release: "9.8", Formats: map[string]map[string]release.BootFile{
			"pxe": {"kernel": {Location: "https://os.example/k", SHA256: "aa", UncompressedSHA256: "bb"}},
		}}},
		AWS: map[string]release.AWSImage{"us-east-1": {Release: "9.8", Image: "ami-rhcos"}}, GCP: release.GCPImage{Project: "p", Name: "n"},
		KubeVirt: release.KubeVirtImage{Image: "i", DigestRef: "d"}, AzureDiskURL: "https://os.example/vhd",
	}))
	g.Expect(errorOf(old.BootImages("", "s390x"))).To(And(MatchError(release.ErrNoBootImages), MatchError(HaveSuffix("have aarch64"))))

	both := withData(map[string]string{"stream": stream("rhcos"), "streams": streams})
	g.Expect(both.BootImageStreams()).To(Equal([]string{"rhcos", "rhel-10", "rhel-9"}))
	g.Expect(both.BootImages("", "aarch64")).To(haveAMI("ami-rhcos"))
	g.Expect(both.BootImages("rhel-10", "aarch64")).To(haveAMI("ami-ten"))

	g.Expect(errorOf(withData(map[string]string{"streams": streams}).BootImages("", "arm64"))).To(MatchError(HaveSuffix("have rhel-10, rhel-9")))
	g.Expect(withData(map[string]string{"streams": `{"rhel-10":` + stream("ten") + `}`}).BootImages("", "arm64")).To(haveAMI("ami-ten"))
}

func TestPayloadCache(t *testing.T) {
	layerDownloads := func(registry *fake.Registry, r *release.Release) (n int) {
		for _, request := range registry.Requests() {
			if request.Name == string(r.Image.Manifest.Layers[1].Digest) && request.Status == 200 {
				n++
			}
		}
		return n
	}

	inBubble(t, "callers and tenants share one download, and access is asked each time", func(t *testing.T, g *WithT) {
		registry := fake.NewRegistry()
		registry.AddRelease(tagged, fake.Release{Version: "4.18.3"})
		a, b := registry.RequireLogin(source), registry.RequireLogin(source)
		registry.Delay("source.example", time.Millisecond)
		releases := release.New(registry.Client())
		impatient, cancel := context.WithTimeout(t.Context(), 4500*time.Microsecond)
		defer cancel()
		errs := make([]error, 20)
		var callers sync.WaitGroup
		for i := range errs {
			callers.Go(func() { errs[i] = errorOf(releases.Lookup(t.Context(), tagged, a)) })
		}
		g.Expect(errorOf(releases.Lookup(impatient, tagged, a))).To(MatchError(context.DeadlineExceeded))
		callers.Wait()
		g.Expect(errs).To(HaveEach(Succeed()))
		g.Expect(layerDownloads(registry, must(releases.Lookup(t.Context(), tagged, b)))).To(Equal(1))

		g.Expect(errorOf(releases.Lookup(t.Context(), tagged, nil))).To(MatchError(metadata.ErrUnauthorized))
		registry.RevokeLogin(a)
		time.Sleep(time.Hour)
		g.Expect(errorOf(releases.Lookup(t.Context(), tagged, a))).To(MatchError(metadata.ErrUnauthorized))
	})

	inBubble(t, "a repository that lacks the payload's layer does not get it from the cache", func(t *testing.T, g *WithT) {
		registry := fake.NewRegistry()
		registry.AddRelease(m2+":v1", fake.Release{Version: "4.18.3"})
		registry.Copy(m2, m1)
		owner := registry.RequireLogin(m2)
		releases := release.New(registry.Client(registryclient.WithMirrors(mirrorsOf(m1, m2))))
		r := must(releases.Lookup(t.Context(), m2+":v1", owner))
		registry.Delete(m1 + "@" + string(r.Image.Manifest.Layers[1].Digest))

		for range 2 {
			g.Expect(releases.Lookup(t.Context(), tagged, owner)).To(HaveField("Image.Manifest.Location.Registry", "m1.example"))
		}
		g.Expect(layerDownloads(registry, r)).To(Equal(2))
		g.Expect(errorOf(releases.Lookup(t.Context(), m1+":v1", nil))).To(MatchError(metadata.ErrNotFound))
	})

	inBubble(t, "it is bounded", func(t *testing.T, g *WithT) {
		registry := fake.NewRegistry()
		registry.AddRelease(tagged, fake.Release{Version: "4.18.3"})
		releases := release.New(registry.Client(), release.WithCacheSize(1000))
		must(releases.Lookup(t.Context(), tagged, nil))
		g.Expect(layerDownloads(registry, must(releases.Lookup(t.Context(), tagged, nil)))).To(Equal(2))
	})
}

func FuzzPayload(f *testing.F) {
	f.Add(strings.TrimSuffix(references, "}")+`,"spec":{"tags":[{"name":"a","annotations":{"io.openshift.build.versions":"aa=1.0.0"},"from":{"kind":"DockerImage","name":"r.io/a"}}]}}`,
		`{"version":"4.18.3","metadata":{"url":"x"}}`, `data: {stream: '{"architectures":{"x86_64":{}}}', streams: '{"a":null}'}`)
	f.Fuzz(func(t *testing.T, references, described, bootImages string) {
		registry := fake.NewRegistry()
		registry.AddImage(tagged, fake.Image{Files: map[string]string{
			payload.ReferencesPath: references, payload.MetadataPath: described, payload.BootImagesPath: bootImages,
		}})
		r, err := release.New(registry.Client()).Lookup(t.Context(), tagged, nil)
		if err == nil {
			NewWithT(t).Expect(r.Components()).To(HaveLen(len(r.ComponentImages())))
			NewWithT(t).Expect(strings.Join(r.Warnings(), "")).NotTo(MatchRegexp(`[[:cntrl:]]`))
			_, err = r.BootImages("", "amd64")
		}
		NewWithT(t).Expect(metadata.Reason(err)).To(BeElementOf("", "NotRelease", "InvalidContent", "NoBootImages"))
	})
}
