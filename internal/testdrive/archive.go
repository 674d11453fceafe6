// Package testdrive writes archives as oc-mirror does, for tests and examples.
package testdrive

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/fbc"
	"github.com/releasemeta/releasemeta/internal/layers"
	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/internal/signing"
	"github.com/releasemeta/releasemeta/metadata"
)

// Archive is the files of one run of oc-mirror. Its methods panic if an image cannot be read.
type Archive struct {
	// Files are contents by their paths in the tars.
	Files  map[string]string
	source metadata.ImageMetadataProvider
}

// The parts of an archive, in the order in which oc-mirror writes them.
const (
	Repositories  = "docker/registry/v2/repositories/"
	Blobs         = "docker/registry/v2/blobs/"
	WorkingDir    = "working-dir/"
	Configuration = "isc_2026-01-02T03:04:05Z"
)

// New returns an archive of nothing yet. mirror is that key's value in the ImageSetConfiguration.
func New(source metadata.ImageMetadataProvider, mirror string) *Archive {
	configuration := "kind: ImageSetConfiguration\napiVersion: mirror.openshift.io/v2alpha1\nmirror: " + mirror + "\n"
	return &Archive{map[string]string{Configuration: configuration}, source}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// BlobPath returns the file that has a digest's content.
func BlobPath(d digest.Digest) string {
	return Blobs + "sha256/" + d.Encoded()[:2] + "/" + d.Encoded() + "/data"
}

// AddImage stores an image under a name such as team/app:v1, with the sigstore signatures that it has. If
// architectures are given, the others are left out of an index.
func (a *Archive) AddImage(imageRef, storedAs string, architectures ...string) *metadata.Manifest {
	repository, tag, _ := strings.Cut(storedAs, ":")
	m := a.addManifest(imageRef, repository, architectures)
	d, dir := m.Descriptor.Digest, Repositories+repository+"/_manifests/tags/"+tag
	a.Files[dir+"/current/link"], a.Files[dir+"/index/sha256/"+d.Encoded()+"/link"] = string(d), string(d)
	return m
}

func (a *Archive) addManifest(imageRef, repository string, architectures []string) *metadata.Manifest {
	ctx := context.Background()
	m := must(a.source.GetManifest(ctx, imageRef, nil))
	a.link(repository+"/_manifests/revisions", m.Descriptor.Digest, m.Raw)
	for _, entry := range m.Manifests {
		if len(architectures) == 0 || slices.Contains(architectures, entry.Platform.Architecture) {
			a.addManifest(m.Ref.Name()+"@"+string(entry.Digest), repository, nil)
		}
	}
	if !m.IsIndex() {
		for _, d := range append(m.Layers, m.Config) {
			blob := must(m.Blobs.Open(ctx, d))
			a.link(repository+"/_layers", d.Digest, must(io.ReadAll(blob)))
			must(0, blob.Close())
		}
	}
	tag := signing.SigstoreTag(m.Descriptor.Digest)
	if _, err := a.source.GetManifest(ctx, m.Ref.Name()+":"+tag, nil); err == nil {
		a.AddImage(m.Ref.Name()+":"+tag, repository+":"+tag)
	}
	return m
}

func (a *Archive) link(dir string, d digest.Digest, content []byte) {
	a.Files[BlobPath(d)], a.Files[Repositories+dir+"/sha256/"+d.Encoded()+"/link"] = string(content), string(d)
}

// AddRelease stores a release that is named by its tag, its components, its payload's files and its OpenPGP signature,
// which may be nil.
func (a *Archive) AddRelease(imageRef string, signature []byte, architectures ...string) {
	ctx, tag := context.Background(), must(metadata.ParseReference(imageRef)).Tag
	d := a.AddImage(imageRef, "openshift/release-images:"+tag, architectures...).Descriptor.Digest
	if signature != nil {
		a.Files[WorkingDir+"signatures/"+tag+"-"+signing.DigestKey(d)] = string(signature)
	}
	image := must(a.source.GetMetadata(ctx, imageRef, nil, metadata.ForPlatform(ocispec.Platform{OS: "linux", Architecture: "amd64"})))
	files := must(layers.Read(ctx, image, []string{payload.ReferencesPath}, []string{payload.MetadataPath, payload.BootImagesPath}))
	for name, content := range files {
		a.Files[WorkingDir+"hold-release/ocp-release/"+tag+"/"+name] = string(content)
	}
	for _, component := range must(payload.ParseReferences(files[payload.ReferencesPath])).Spec.Tags {
		a.AddImage(component.Image(), "openshift/release:"+tag+"-"+component.Name, architectures...)
	}
}

// AddChannel saves the update service's answer for a name such as amd64-stable-4.18. Each release is named by its
// tag, and has an edge to the next.
func (a *Archive) AddChannel(name string, imageRefs ...string) {
	var nodes, edges []string
	for i, imageRef := range imageRefs {
		tag, _ := payload.ParseReleaseTag(must(metadata.ParseReference(imageRef)).Tag)
		m := must(a.source.GetManifest(context.Background(), imageRef, nil))
		nodes = append(nodes, fmt.Sprintf(`{"version":"%s","payload":"%s@%s"}`, tag.Version, m.Ref.Name(), m.Descriptor.Digest))
		edges = append(edges, fmt.Sprintf("[%d,%d]", i-1, i))
	}
	a.Files[WorkingDir+"hold-release/cincinnati-graph-data/"+name+".json"] = fmt.Sprintf(`{"nodes":[%s],"edges":[%s]}`, strings.Join(nodes, ","), strings.Join(edges[1:], ","))
}

// AddCatalog stores a catalog that is named by its tag, and a filtered copy with the images of its bundles. filter is
// oc-mirror's name for the copy, which is 32 hex digits.
func (a *Archive) AddCatalog(imageRef, filteredRef, filter string) {
	ref := must(metadata.ParseReference(imageRef))
	original := a.AddImage(imageRef, ref.Repository+":"+ref.Tag).Descriptor.Digest
	dir := path.Join(WorkingDir, "operator-catalogs", path.Base(ref.Repository), original.Encoded(), "filtered-catalogs", filter)
	a.Files[dir+"/digest"] = a.AddImage(filteredRef, ref.Repository+":"+filter).Descriptor.Digest.Encoded()
	ctx, files := context.Background(), map[string]*fbc.File{}
	readAll := func(_ string, content io.Reader) ([]byte, error) { return io.ReadAll(content) }
	for name, content := range must(layers.ParseDirectory(ctx, must(a.source.GetMetadata(ctx, filteredRef, nil)), "configs", readAll)) {
		a.Files[dir+"/catalog-config/"+name] = string(content)
		files[name] = must(new(fbc.Reader).ReadFile(name, bytes.NewReader(content)))
	}
	for _, document := range must(fbc.Documents(files)) {
		for _, name := range document.Images() {
			at := must(metadata.ParseReference(name))
			a.AddImage(name, at.Repository+":"+cmp.Or(at.Tag, signing.DigestKey(at.Digest)))
		}
	}
}

// After makes it an incremental archive: it has the links of the earlier run's cache, and none of its blobs.
func (a *Archive) After(earlier *Archive) {
	var history []string
	for name, content := range earlier.Files {
		if strings.HasPrefix(name, Blobs) {
			delete(a.Files, name)
			history = append(history, "sha256:"+path.Base(path.Dir(name)))
		} else if _, isNewer := a.Files[name]; !isNewer {
			a.Files[name] = content
		}
	}
	a.Files[WorkingDir+".history/.history-2026-01-01T00:00:00Z"] = strings.Join(slices.Sorted(slices.Values(history)), "\n") + "\n"
}
