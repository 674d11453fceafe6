package fake

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/release"
)

// Release describes an OpenShift release to add. Like an [Image], it always has the same digests.
type Release struct {
	// Version is such as "4.18.3". It is required.
	Version string
	// Platforms, if set, make a multi-architecture release, whose components are indexes too.
	// Otherwise it is a single image, for Platform or by default for linux/amd64.
	Platforms []string
	Platform  string
	// Components are their names. The default is cli, cluster-version-operator and hyperkube.
	Components []string
	// ComponentImages has the labels, files and layers of some components, by name. One that is not among
	// Components is added to them.
	ComponentImages map[string]Image
	// ComponentRepository is where they go, tagged <version>-<name>. The default is the release's
	// own repository, so that one [Registry.Copy] mirrors it all.
	ComponentRepository string
	// Annotations are those of each component, by its name.
	Annotations map[string]map[string]string
	// UpgradesFrom are the versions that upgrade to it.
	UpgradesFrom []string
	// BootImages, by architecture, are in the payload's one stream, "rhcos". An entry's Raw, if it is set,
	// stands in for its other fields.
	BootImages map[string]release.BootImages
	// Files, by path, are added to the payload's layer or replace what it has, which is
	// release-manifests/image-references and release-manifests/release-metadata.
	Files map[string]string
}

// NewRelease returns a release as a look-up would, for a test that needs only that. Its name is
// quay.io/openshift-release-dev/ocp-release, and of several platforms it is the first one's.
func NewRelease(described Release) *release.Release {
	const repository = "quay.io/openshift-release-dev/ocp-release"
	r := NewRegistry()
	described.ComponentRepository = cmp.Or(described.ComponentRepository, "quay.io/openshift-release-dev/ocp-v4.0-art-dev")
	imageRef := repository + "@" + string(r.AddRelease(repository, described))
	var opts []metadata.Option
	if len(described.Platforms) > 0 {
		opts = append(opts, metadata.ForPlatform(must(metadata.ParsePlatform(described.Platforms[0]))))
	}
	return must(release.New(r.Client()).Lookup(context.Background(), imageRef, nil, opts...))
}

// AddRelease adds a release and all its components, and returns the release's digest.
func (r *Registry) AddRelease(ref string, release Release) digest.Digest {
	if release.Version == "" || release.Platform != "" && len(release.Platforms) > 0 {
		panic("fake: a release needs a version, and cannot have both Platform and Platforms")
	}
	references := payload.References{Kind: "ImageStream", APIVersion: "image.openshift.io/v1"}
	references.Metadata = map[string]json.RawMessage{"name": jsonOf(release.Version)}
	repository := cmp.Or(release.ComponentRepository, parseName(ref).repository())
	for _, name := range release.componentNames() {
		tag := strings.ReplaceAll(release.Version, "+", "_") + "-" + name // A tag cannot have a plus.
		d := r.addPart(repository+":"+tag, &release, release.componentImage(name))
		from := map[string]string{"kind": "DockerImage", "name": repository + "@" + string(d)}
		references.Spec.Tags = append(references.Spec.Tags, payload.Tag{Name: name, Annotations: release.Annotations[name], From: from})
	}
	described := payload.Metadata{Kind: "cincinnati-metadata-v0", Version: release.Version, Previous: release.UpgradesFrom}
	if len(release.Platforms) > 0 {
		described.Metadata = map[string]json.RawMessage{payload.ArchitectureKey: jsonOf("multi")}
	}
	files := map[string]string{payload.ReferencesPath: string(jsonOf(references)), payload.MetadataPath: string(jsonOf(described))}
	if release.BootImages != nil {
		files[payload.BootImagesPath] = bootImagesFile(release.BootImages)
	}
	maps.Copy(files, release.Files)
	return r.addPart(ref, &release, Image{Labels: map[string]string{payload.VersionLabel: release.Version}, Files: files})
}

func (r *Release) componentNames() []string {
	names := slices.Clone(r.Components)
	if names == nil {
		names = []string{"cli", "cluster-version-operator", "hyperkube"}
	}
	for _, name := range slices.Sorted(maps.Keys(r.ComponentImages)) {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// componentImage gives each component a label and a file of its own, beside those that were asked for.
func (r *Release) componentImage(name string) Image {
	asked := r.ComponentImages[name]
	image := Image{Labels: map[string]string{"name": name}, Files: map[string]string{"usr/bin/" + name: name + " " + r.Version + "\n"}, Layers: asked.Layers}
	maps.Copy(image.Labels, asked.Labels)
	maps.Copy(image.Files, asked.Files)
	return image
}

// addPart adds a release's own image, or a component's, for each platform and on a base that all share.
func (r *Registry) addPart(ref string, release *Release, image Image) digest.Digest {
	base := tarOf(map[string]string{"etc/os-release": "ID=fake\n"})
	image.Layers, image.Docker, image.Platform = append([][]byte{base}, image.Layers...), true, release.Platform
	return r.addForPlatforms(ref, image, release.Platforms)
}

// addForPlatforms adds an index with the image for each platform, or with none the image itself.
func (r *Registry) addForPlatforms(ref string, image Image, platforms []string) digest.Digest {
	if len(platforms) == 0 {
		return r.AddImage(ref, image)
	}
	images := make([]Image, len(platforms))
	for i, platform := range platforms {
		images[i] = image
		images[i].Platform = platform
	}
	return r.AddIndex(ref, images...)
}
