package release

import (
	"cmp"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/metadata"
)

// Release is one platform's release image and its payload. What its methods return is the
// caller's to change.
type Release struct {
	// Image has the release's pinned names, its platform, and whether the answer is stale.
	Image *metadata.Image

	// imageRef is the name that was asked for.
	imageRef string
	contents *contents
}

// Component is one of the images that make up a release.
type Component struct {
	// Name is its name in the payload, such as "cluster-version-operator".
	Name string
	// Image is its reference as the payload names it, never a mirror's.
	Image string
	// Annotations say, among other things, which commit it was built from.
	Annotations map[string]string
	// Versions are those that this component declares.
	Versions map[string]ComponentVersion
}

// Commit returns the commit that the component was built from, or "".
func (c Component) Commit() string { return c.Annotations[payload.CommitAnnotation] }

// ComponentVersion is the version of something that a release ships, such as "kubernetes".
type ComponentVersion struct {
	// Version is a semantic version. DisplayName is for people, and may be empty.
	Version, DisplayName string
}

// Version returns the release's version, such as "4.18.3".
func (r *Release) Version() string { return r.contents.version }

// Ref returns the name that was asked for, pinned to what it named: the index, if there is one.
func (r *Release) Ref() metadata.Reference { return cmp.Or(r.Image.Index, r.Image.Manifest).Ref }

// Location returns the place that served the release, with the digest of [Release.Ref]: the name to give a node that
// knows no mirrors.
func (r *Release) Location() metadata.Reference {
	return cmp.Or(r.Image.Index, r.Image.Manifest).Location
}

// Tag returns the tag in the name that was asked for, or "" if that had only a digest.
func (r *Release) Tag() string {
	ref, _ := metadata.ParseReference(r.imageRef) // The look-up has parsed it.
	return ref.Tag
}

// Platforms returns the platforms that the release's index lists, or else that of its one image.
func (r *Release) Platforms() (platforms []ocispec.Platform) {
	if r.Image.Index != nil {
		for _, entry := range oci.RunnableEntries(r.Image.Index.Manifests) {
			if oci.DeclaresPlatform(entry) {
				platforms = append(platforms, oci.NormalizePlatform(*entry.Platform))
			}
		}
	}
	if len(platforms) == 0 {
		return []ocispec.Platform{oci.NormalizePlatform(r.Image.Config.Platform)}
	}
	return slices.CompactFunc(platforms, func(a, b ocispec.Platform) bool { return oci.FormatPlatform(a) == oci.FormatPlatform(b) })
}

// Digest returns the digest of this platform's manifest.
func (r *Release) Digest() digest.Digest { return r.Image.Manifest.Descriptor.Digest }

// IndexDigest returns the digest of the index that the release was reached through, or "".
func (r *Release) IndexDigest() digest.Digest {
	if r.Image.Index == nil {
		return ""
	}
	return r.Image.Index.Descriptor.Digest
}

// DeclaresMulti reports whether the payload says that it is part of a multi-architecture release.
// That is separate from being an index: it stays true of one child pulled by its own digest.
func (r *Release) DeclaresMulti() bool {
	return r.contents.metadata.Text(payload.ArchitectureKey) == "multi"
}

// ComponentImages returns each component's image by its name, as the payload names them: never a
// mirror's names.
func (r *Release) ComponentImages() map[string]string {
	images := make(map[string]string, len(r.contents.components))
	for i := range r.contents.components {
		tag := &r.contents.components[i]
		images[tag.Name] = tag.Image()
	}
	return images
}

// Components returns the components, sorted by name.
func (r *Release) Components() []Component {
	components := make([]Component, len(r.contents.components))
	for i := range components {
		tag := &r.contents.components[i]
		declared, _ := tag.Versions() // The error is among the warnings.
		components[i] = Component{tag.Name, tag.Image(), maps.Clone(tag.Annotations), publicVersions(declared)}
	}
	return components
}

// ComponentVersions returns the versions that the components declare, as oc combines them. kubectl
// counts only from the cli images. Of two machine-os versions it has the first in byte order;
// [Release.Components] has both.
func (r *Release) ComponentVersions() map[string]ComponentVersion {
	return publicVersions(r.contents.versions)
}

func publicVersions(versions map[string]payload.Version) map[string]ComponentVersion {
	public := make(map[string]ComponentVersion, len(versions))
	for name, version := range versions {
		public[name] = ComponentVersion(version)
	}
	return public
}

// UpgradesFrom returns the versions that may upgrade to this one.
func (r *Release) UpgradesFrom() []string { return slices.Clone(r.contents.metadata.Previous) }

// ErrataURL returns the address of the release's advisory, or "".
func (r *Release) ErrataURL() string { return r.contents.metadata.Text("url") }

// Warnings returns the oddities in the payload, sorted. None of them fails a look-up.
func (r *Release) Warnings() []string { return slices.Clone(r.contents.warnings) }

// RawImageReferences returns the file release-manifests/image-references.
func (r *Release) RawImageReferences() []byte {
	return slices.Clone(r.contents.files[payload.ReferencesPath])
}

// RawMetadata returns the file release-manifests/release-metadata, or nil if there is none.
func (r *Release) RawMetadata() []byte { return slices.Clone(r.contents.files[payload.MetadataPath]) }
