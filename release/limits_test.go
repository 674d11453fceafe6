package release_test

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
	"github.com/releasemeta/releasemeta/release"
)

// brokenBlobs fails to open any blob while it has an error.
type brokenBlobs struct {
	metadata.Blobs
	err *error
}

func (b brokenBlobs) Open(ctx context.Context, d ocispec.Descriptor) (io.ReadCloser, error) {
	if *b.err != nil {
		return nil, *b.err
	}
	return b.Blobs.Open(ctx, d)
}

func TestAProvidersOwnPathErrorIsNotTakenForAMissingFile(t *testing.T) {
	g, registry := NewWithT(t), fake.NewRegistry()
	registry.AddRelease(tagged, fake.Release{Version: "4.18.3"})
	var onDisk error = &fs.PathError{Op: "open", Path: "blobs/sha256/0", Err: fs.ErrNotExist}
	releases := release.New(&fake.Provider{GetMetadataFunc: func(ctx context.Context, imageRef string, _ []byte, _ ...metadata.Option) (*metadata.Image, error) {
		image := must(registry.Client().GetMetadata(ctx, imageRef, nil))
		image.Manifest.Blobs = brokenBlobs{image.Manifest.Blobs, &onDisk}
		return image, nil
	}})
	_, err := releases.Lookup(t.Context(), tagged, nil)
	g.Expect(err).To(And(MatchError(onDisk), BeAssignableToTypeOf(&metadata.Error{}), Not(MatchError(release.ErrNotRelease))))
	onDisk = nil
	g.Expect(releases.Lookup(t.Context(), tagged, nil)).To(HaveField("Version()", "4.18.3"))
}

func TestInputThatExpandsIsRefusedQuickly(t *testing.T) {
	const header = "kind: ImageStream\napiVersion: image.openshift.io/v1\n"
	var versions strings.Builder
	for i := range 100_000 {
		fmt.Fprintf(&versions, "v%d=1.0.0,", i)
	}
	for name, test := range map[string]struct{ references, want string }{
		"2,000 aliases of one long string": {header + "a: &a " + strings.Repeat("x", 50_000) + "\nb: [" + strings.Repeat("*a,", 2000) + "]", "aliases expand to more than the limit of 1 MiB"},
		"aliases of aliases": {
			header + "a: &a " + strings.Repeat("x", 500) + "\nb: &b [" + strings.Repeat("*a,", 100) + "]\nc: &c [" + strings.Repeat("*b,", 100) + "]\nd: [*c]",
			"aliases expand to more than the limit of 1 MiB",
		},
		"merges of one long mapping": {header + "a: &a {k: " + strings.Repeat("x", 50_000) + "}\nb: [" + strings.Repeat("{<<: *a},", 2000) + "]", "aliases expand to more than the limit of 1 MiB"},
		"an alias within itself":     {header + "a: &a [*a]", "contains itself"},
		"100,000 versions in one annotation": {
			strings.TrimSuffix(references, "}") + `,"spec":{"tags":[{"annotations":{"io.openshift.build.versions":"` + versions.String() + `"}}]}}`, "limit of 256 KiB of version annotations",
		},
	} {
		t.Run(name, func(t *testing.T) {
			g, registry := NewWithT(t), fake.NewRegistry()
			registry.AddImage(tagged, fake.Image{Files: map[string]string{"release-manifests/image-references": test.references}})
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := release.New(registry.Client()).Lookup(t.Context(), tagged, nil)
			runtime.ReadMemStats(&after)
			g.Expect(err).To(And(MatchError(metadata.ErrInvalidContent), MatchError(ContainSubstring(test.want))))
			g.Expect(after.TotalAlloc - before.TotalAlloc).To(BeNumerically("<", 16<<20))
		})
	}

	t.Run("10,000 layers", func(t *testing.T) {
		g, registry := NewWithT(t), fake.NewRegistry()
		registry.AddImage(tagged, fake.Image{Layers: slices.Repeat([][]byte{archiveOf("a", "")}, 10_000)})
		g.Expect(errorOf(release.New(registry.Client()).Lookup(t.Context(), tagged, nil))).To(
			And(MatchError(metadata.ErrInvalidContent), MatchError(HaveSuffix("more than the limit of 1000 layers"))))
		g.Expect(registry.Requests()).To(HaveLen(2), "no layer is read")
	})

	t.Run("a few aliases are read", func(t *testing.T) {
		r := lookUp(t, fake.Release{Version: "4.18.3", Files: map[string]string{
			"release-manifests/image-references": header + "metadata: {name: 4.18.3}\nspec: {tags: [{name: a, from: &from {kind: DockerImage, name: r.io/a}}, {name: b, from: *from}]}",
		}})
		NewWithT(t).Expect(r.ComponentImages()).To(Equal(map[string]string{"a": "r.io/a", "b": "r.io/a"}))
	})
}

func TestAPanicReachesTheCaller(t *testing.T) {
	registry := fake.NewRegistry()
	registry.AddRelease(tagged, fake.Release{Version: "4.18.3"})
	onBlobs := registry.Client(registryclient.WithObserver(registryclient.Observer{Request: func(_ context.Context, e registryclient.RequestEvent) {
		if e.Operation == "blob" {
			panic("boom")
		}
	}}))
	onLookups := registry.Client(registryclient.WithObserver(registryclient.Observer{Lookup: func(context.Context, registryclient.LookupEvent) { panic("boom") }}))
	var nilBlobs error
	withPanickingBlobs := &fake.Provider{GetMetadataFunc: func(ctx context.Context, imageRef string, _ []byte, _ ...metadata.Option) (*metadata.Image, error) {
		image := must(registry.Client().GetMetadata(ctx, imageRef, nil))
		image.Manifest.Blobs = brokenBlobs{nil, &nilBlobs}
		return image, nil
	}}
	for name, call := range map[string]func(context.Context){
		"Lookup": func(ctx context.Context) { _, _ = release.New(withPanickingBlobs).Lookup(ctx, tagged, nil) },
		"Check": func(ctx context.Context) {
			_, _ = release.Check(ctx, onBlobs, nil, tagged, nil, release.CheckOptions{})
		},
		"Check's progress": func(ctx context.Context) {
			_, _ = release.Check(ctx, registry.Client(), nil, tagged, nil, release.CheckOptions{Progress: func(int, int) { panic("boom") }})
		},
		"Catalogs": func(ctx context.Context) {
			_, _ = release.Catalogs(ctx, onLookups, "4.18.3", nil, release.CatalogOptions{})
		},
	} {
		inBubble(t, "of "+name, func(t *testing.T, g *WithT) { g.Expect(func() { call(t.Context()) }).To(Panic()) })
	}
}
