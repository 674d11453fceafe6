package oci

import (
	"encoding/json"
	"errors"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/budget"
)

// IsConfig reports whether mediaType is that of an image's config, and not, say, a Helm chart's.
// Old Docker clients pushed configs as plain bytes.
func IsConfig(mediaType string) bool {
	return mediaType == ocispec.MediaTypeImageConfig || mediaType == DockerConfig || mediaType == "application/octet-stream"
}

// IsImage reports whether a manifest is that of an image, given its type and its config's. Only OCI's
// format has other artifacts, so a node never looks at the config's type in Docker's.
func IsImage(manifestType, configType string) bool {
	return manifestType == DockerManifest || IsConfig(configType)
}

// ParseConfig parses an image's config.
func ParseConfig(raw []byte) (*ocispec.Image, error) {
	if err := budget.CheckValues("config", raw); err != nil {
		return nil, err
	}
	var config *ocispec.Image
	if json.Unmarshal(raw, &config) != nil || config == nil {
		return nil, errors.New("the config is not an image config")
	}
	return config, nil
}

// IsForeign reports whether a layer's licence keeps it out of every mirror.
func IsForeign(layer ocispec.Descriptor) bool {
	return strings.Contains(layer.MediaType, ".foreign.") || strings.Contains(layer.MediaType, ".nondistributable.")
}
