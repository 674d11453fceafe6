package disk_test

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/disk"
	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/release"
)

const (
	releases   = "quay.io/openshift-release-dev/ocp-release"
	components = "quay.io/openshift-release-dev/ocp-v4.0-art-dev"
	releaseTag = "4.18.3-x86_64"
	releaseRef = releases + ":" + releaseTag

	storageTop    = "docker/registry/v2/"
	configuration = "isc_2026-01-02T03:04:05Z"
	// A file whose content starts with one of these is written as a link.
	symlinkTo, hardLinkTo = "symlink to ", "hard link to "
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

// image is the content of an image or an index, and where oc-mirror would put it.
type image struct {
	repository, tag  string
	top              digest.Digest
	manifests, blobs map[digest.Digest]string
	// config and layer are those of its last platform, and layer is that platform's own.
	config, layer digest.Digest
}

func pull(origin *fake.Registry, imageRef, repository, tag string) image {
	ctx, client := context.Background(), origin.Client()
	i := image{repository: repository, tag: tag, manifests: map[digest.Digest]string{}, blobs: map[digest.Digest]string{}}
	var add func(imageRef string) digest.Digest
	add = func(imageRef string) digest.Digest {
		m := must(client.GetManifest(ctx, imageRef, nil))
		i.manifests[m.Ref.Digest] = string(m.Raw)
		for _, entry := range m.Manifests {
			add(m.Ref.Registry + "/" + m.Ref.Repository + "@" + string(entry.Digest))
		}
		if !m.IsIndex() {
			for _, d := range append(m.Layers, m.Config) {
				i.blobs[d.Digest] = string(must(readBlob(ctx, m, d)))
			}
			i.config, i.layer = m.Config.Digest, m.Layers[len(m.Layers)-1].Digest
		}
		return m.Ref.Digest
	}
	i.top = add(imageRef)
	return i
}

func readBlob(ctx context.Context, m *metadata.Manifest, d ocispec.Descriptor) ([]byte, error) {
	blob, err := m.Blobs.Open(ctx, d)
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	return io.ReadAll(blob)
}

// pullRelease returns the release image, and then its components cli and hyperkube.
func pullRelease(origin *fake.Registry, r fake.Release) []image {
	r.Components, r.ComponentRepository = []string{"cli", "hyperkube"}, components
	tag := r.Version + "-x86_64"
	origin.AddRelease(releases+":"+tag, r)
	images := []image{pull(origin, releases+":"+tag, "openshift/release-images", tag)}
	for _, name := range r.Components {
		images = append(images, pull(origin, components+":"+r.Version+"-"+name, "openshift/release", tag+"-"+name))
	}
	return images
}

func newRelease() []image { return pullRelease(fake.NewRegistry(), fake.Release{Version: "4.18.3"}) }

// files are contents by their paths.
type files map[string]string

func blobPath(d digest.Digest) string {
	return storageTop + "blobs/sha256/" + d.Encoded()[:2] + "/" + d.Encoded() + "/data"
}

func linkPath(repository, kind string, d digest.Digest) string {
	return storageTop + "repositories/" + repository + "/" + kind + "/sha256/" + d.Encoded() + "/link"
}

func tagPath(repository, tag string) string {
	return storageTop + "repositories/" + repository + "/_manifests/tags/" + tag + "/current/link"
}

func asStorage(images ...image) files {
	f := files{}
	for _, i := range images {
		f[tagPath(i.repository, i.tag)] = string(i.top)
		for kind, contents := range map[string]map[digest.Digest]string{"_manifests/revisions": i.manifests, "_layers": i.blobs} {
			for d, content := range contents {
				f[blobPath(d)], f[linkPath(i.repository, kind, d)] = content, string(d)
			}
		}
	}
	return f
}

func asArchive(images ...image) files {
	return asStorage(images...).with(files{configuration: "kind: x"})
}

const toDirTop = "v2/openshift/release/"

func asToDir(images ...image) files {
	f := files{}
	for _, i := range images {
		f[toDirTop+"manifests/"+i.tag] = symlinkTo + string(i.top)
		for d, content := range i.blobs {
			f[toDirTop+"blobs/"+string(d)] = content
		}
		for d, content := range i.manifests {
			f[toDirTop+"blobs/"+string(d)], f[toDirTop+"manifests/"+string(d)] = content, hardLinkTo+toDirTop+"blobs/"+string(d)
		}
	}
	return f
}

// asLayout gives the first image some annotations, and leaves the others unnamed.
func asLayout(annotations map[string]string, images ...image) files {
	f, index := files{"oci-layout": `{"imageLayoutVersion":"1.0.0"}`}, ocispec.Index{}
	for _, i := range images {
		index.Manifests = append(index.Manifests, ocispec.Descriptor{Digest: i.top})
		for _, contents := range []map[digest.Digest]string{i.manifests, i.blobs} {
			for d, content := range contents {
				f["blobs/sha256/"+d.Encoded()] = content
			}
		}
	}
	index.SchemaVersion, index.Manifests[0].Annotations = 2, annotations
	return f.with(files{"index.json": string(must(json.Marshal(index)))})
}

func named(name string) map[string]string { return map[string]string{ocispec.AnnotationRefName: name} }

func (f files) with(more files) files {
	all := maps.Clone(f)
	maps.Copy(all, more)
	return all
}

// without leaves out the files whose paths contain any of some texts.
func (f files) without(texts ...string) files {
	rest := maps.Clone(f)
	maps.DeleteFunc(rest, func(name, _ string) bool { return containsAny(name, texts) })
	return rest
}

func (f files) only(texts ...string) files {
	rest := maps.Clone(f)
	maps.DeleteFunc(rest, func(name, _ string) bool { return !containsAny(name, texts) })
	return rest
}

func containsAny(name string, texts []string) bool {
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(name, text) })
}

func (f files) renamed(rename func(string) string) files {
	moved := files{}
	for name, content := range f {
		moved[rename(name)] = content
	}
	return moved
}

func (f files) under(dir string) files {
	return f.renamed(func(name string) string { return dir + "/" + name })
}

// changed changes the file that holds a digest's content, in any format.
func (f files) changed(d digest.Digest, change func(string) string) files {
	all := maps.Clone(f)
	for name, content := range f {
		if digest.FromString(content) == d {
			all[name] = change(content)
		}
	}
	return all
}

func flipped(content string) string { return string([]byte{content[0] ^ 1}) + content[1:] }

func halved(content string) string { return content[:len(content)/2] }

func (f files) tar() string {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		header, content := &tar.Header{Name: name, Mode: 0o600}, f[name]
		for prefix, kind := range map[string]byte{symlinkTo: tar.TypeSymlink, hardLinkTo: tar.TypeLink} {
			if target, ok := strings.CutPrefix(content, prefix); ok {
				header.Typeflag, header.Linkname, content = kind, target, ""
			}
		}
		header.Size = int64(len(content))
		must(0, w.WriteHeader(header))
		must(io.WriteString(w, content))
	}
	must(0, w.Close())
	return packed.String()
}

func numbered(parts ...files) files {
	f := files{}
	for i, part := range parts {
		f[fmt.Sprintf("mirror_%06d.tar", i+1)] = part.tar()
	}
	return f
}

// split returns three tars: the links and most blobs, the blob of one digest, and the configuration.
func split(archive files, alone digest.Digest) files {
	return numbered(archive.without(blobPath(alone), configuration), archive.only(blobPath(alone)), archive.only(configuration))
}

func (f files) writeTo(dir string) string {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		path := filepath.Join(dir, name)
		must(0, os.MkdirAll(filepath.Dir(path), 0o700))
		if target, ok := strings.CutPrefix(f[name], symlinkTo); ok {
			must(0, os.Symlink(target, path))
		} else if target, ok := strings.CutPrefix(f[name], hardLinkTo); ok {
			must(0, os.Link(filepath.Join(filepath.Dir(path), "../blobs", filepath.Base(target)), path))
		} else {
			must(0, os.WriteFile(path, []byte(f[name]), 0o600))
		}
	}
	return dir
}

// tryOpen writes the files, and opens paths among them, or else their directory.
func (f files) tryOpen(tb testing.TB, paths ...string) (*disk.Provider, error) {
	dir := f.writeTo(tb.TempDir())
	var whole []string
	for _, path := range paths {
		whole = append(whole, filepath.Join(dir, path))
	}
	if len(paths) == 0 {
		whole = []string{dir}
	}
	p, err := disk.Open(whole...)
	if err == nil {
		tb.Cleanup(func() { must(0, p.Close()) })
	}
	return p, err
}

func (f files) open(tb testing.TB, paths ...string) *disk.Provider {
	p, err := f.tryOpen(tb, paths...)
	if err != nil {
		tb.Fatal(err)
	}
	return p
}

func check(tb testing.TB, p *disk.Provider, deep bool) *release.Report {
	return must(release.Check(tb.Context(), p, nil, releaseRef, nil, release.CheckOptions{Deep: deep}))
}
