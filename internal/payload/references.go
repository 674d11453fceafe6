// Package payload parses the files in an OpenShift release's release-manifests directory. Its
// types marshal to the JSON that oc prints for them.
package payload

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/sitefile"
)

// The files' paths in a release image.
const (
	Directory      = "release-manifests/"
	ReferencesPath = Directory + "image-references"
	MetadataPath   = Directory + "release-metadata"
	BootImagesPath = Directory + "0000_50_installer_coreos-bootimages.yaml"
)

// IsManifest reports whether a file in [Directory] has the name of one that holds objects.
func IsManifest(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(name))
}

// Keys with a meaning in a release's labels, annotations and metadata.
const (
	VersionLabel           = "io.openshift.release"
	VersionsAnnotation     = "io.openshift.build.versions"
	DisplayNamesAnnotation = "io.openshift.build.version-display-names"
	CommitAnnotation       = "io.openshift.build.commit.id"
	SourceAnnotation       = "io.openshift.build.source-location"
	ArchitectureKey        = "release.openshift.io/architecture"
)

// ErrNotImageStream means that image-references parses, but is something else.
var ErrNotImageStream = errors.New("its image-references is not an image.openshift.io/v1 ImageStream")

// References is image-references: an ImageStream with a tag for each component.
type References struct {
	Kind       string                     `json:"kind"`
	APIVersion string                     `json:"apiVersion"`
	Metadata   map[string]json.RawMessage `json:"metadata"`
	Spec       struct {
		LookupPolicy struct {
			Local bool `json:"local"`
		} `json:"lookupPolicy"`
		DockerImageRepository string `json:"dockerImageRepository,omitempty"`
		Tags                  []Tag  `json:"tags,omitempty"`
	} `json:"spec"`
	Status struct {
		DockerImageRepository       string          `json:"dockerImageRepository"`
		PublicDockerImageRepository string          `json:"publicDockerImageRepository,omitempty"`
		Tags                        json.RawMessage `json:"tags,omitempty"`
	} `json:"status"`
}

// Tag is one component.
type Tag struct {
	Name        string            `json:"name"`
	Annotations map[string]string `json:"annotations"`
	// From has a "kind" and a "name".
	From         map[string]string `json:"from,omitempty"`
	Reference    bool              `json:"reference,omitempty"`
	Generation   *int64            `json:"generation"`
	ImportPolicy struct {
		Insecure   bool   `json:"insecure,omitempty"`
		Scheduled  bool   `json:"scheduled,omitempty"`
		ImportMode string `json:"importMode,omitempty"`
	} `json:"importPolicy"`
	ReferencePolicy struct {
		Type string `json:"type"`
	} `json:"referencePolicy"`
}

// ParseReferences parses image-references, which is JSON or YAML.
func ParseReferences(data []byte) (*References, error) {
	var r References
	data, err := toJSON(data)
	if err == nil {
		err = decodeJSON(data, &r)
	}
	if err != nil {
		return nil, fmt.Errorf("its image-references does not parse: %s", printable.Short(err.Error()))
	}
	if r.Kind != "ImageStream" || r.APIVersion != "image.openshift.io/v1" {
		return nil, ErrNotImageStream
	}
	if r.versionListsSize() > maxVersionListsSize {
		return nil, fmt.Errorf("its image-references has more than the limit of %d KiB of version annotations", maxVersionListsSize>>10)
	}
	if r.Metadata == nil {
		r.Metadata = map[string]json.RawMessage{}
	}
	if r.Metadata["creationTimestamp"] == nil {
		r.Metadata["creationTimestamp"] = json.RawMessage("null")
	}
	return &r, nil
}

// Name returns the ImageStream's name, which is the release's version.
func (r *References) Name() string { return text(r.Metadata["name"]) }

// Image returns the image that the tag names, or "" if it names something else.
func (t *Tag) Image() string {
	if t.From["kind"] != "DockerImage" {
		return ""
	}
	return t.From["name"]
}

// Metadata is release-metadata.
type Metadata struct {
	Kind     string                     `json:"kind"`
	Version  string                     `json:"version"`
	Previous []string                   `json:"previous"`
	Next     []string                   `json:"next,omitempty"`
	Metadata map[string]json.RawMessage `json:"metadata,omitempty"`
}

// ParseMetadata parses release-metadata.
func ParseMetadata(data []byte) (*Metadata, error) {
	var m Metadata
	if err := decodeJSON(sitefile.TrimBOM(data), &m); err != nil {
		return nil, fmt.Errorf("release-metadata does not parse: %s", printable.Short(err.Error()))
	}
	return &m, nil
}

// Text returns the value under a key of the inner metadata, if it is a string.
func (m *Metadata) Text(key string) string { return text(m.Metadata[key]) }

func text(raw json.RawMessage) string {
	var s string
	_ = json.Unmarshal(raw, &s) // Anything else is as good as absent.
	return s
}
