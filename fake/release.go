package fake

import (
	"cmp"
	"encoding/json"
	"maps"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/payload"
)

// Release describes an OpenShift release to add. Like an [Image], it always has the same digests.
type Release struct {
	// Version is such as "4.18.3". It is required.
	Version string
	// Platforms, if set, make a multi-architecture release, whose components are indexes too.
	// Otherwise it is a single linux/amd64 image.
	Platforms []string
	// Components are their names. The default is cli, cluster-version-operator and hyperkube.
	Components []string
	// ComponentRepository is where they go, tagged <version>-<name>. The default is the release's
	// own repository, so that one [Registry.Copy] mirrors it all.
	ComponentRepository string
	// Annotations are those of each component, by its name.
	Annotations map[string]map[string]string
	// UpgradesFrom are the versions that upgrade to it.
	UpgradesFrom []string
	// Files, by path, are added to the payload's layer or replace what it has, which is
	// release-manifests/image-references and release-manifests/release-metadata.
	Files map[string]string
}

// AddRelease adds a release and all its components, and returns the release's digest.
func (r *Registry) AddRelease(ref string, release Release) digest.Digest {
	if release.Version == "" {
		panic("fake: a release needs a version")
	}
	components := release.Components
	if components == nil {
		components = []string{"cli", "cluster-version-operator", "hyperkube"}
	}
	base := tarOf(map[string]string{"etc/os-release": "ID=fake\n"})
	add := func(ref string, image Image) digest.Digest {
		image.Layers, image.Docker = [][]byte{base}, true
		if len(release.Platforms) == 0 {
			return r.AddImage(ref, image)
		}
		images := make([]Image, len(release.Platforms))
		for i, platform := range release.Platforms {
			images[i] = image
			images[i].Platform = platform
		}
		return r.AddIndex(ref, images...)
	}

	references := payload.References{Kind: "ImageStream", APIVersion: "image.openshift.io/v1"}
	references.Metadata = map[string]json.RawMessage{"name": must(json.Marshal(release.Version))}
	repository := cmp.Or(release.ComponentRepository, parseName(ref).repository())
	for _, name := range components {
		d := add(repository+":"+release.Version+"-"+name, Image{
			Labels: map[string]string{"name": name},
			Files:  map[string]string{"usr/bin/" + name: name + " " + release.Version + "\n"},
		})
		from := map[string]string{"kind": "DockerImage", "name": repository + "@" + string(d)}
		references.Spec.Tags = append(references.Spec.Tags, payload.Tag{Name: name, Annotations: release.Annotations[name], From: from})
	}
	described := payload.Metadata{Kind: "cincinnati-metadata-v0", Version: release.Version, Previous: release.UpgradesFrom}
	if len(release.Platforms) > 0 {
		described.Metadata = map[string]json.RawMessage{payload.ArchitectureKey: json.RawMessage(`"multi"`)}
	}
	files := map[string]string{
		payload.ReferencesPath: string(must(json.Marshal(references))),
		payload.MetadataPath:   string(must(json.Marshal(described))),
	}
	maps.Copy(files, release.Files)
	return add(ref, Image{Labels: map[string]string{payload.VersionLabel: release.Version}, Files: files})
}
