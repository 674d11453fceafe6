package payload

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/printable"
)

// Stream is one CoreOS stream, with each architecture's part left unparsed.
type Stream struct {
	Name          string                     `json:"stream"`
	Architectures map[string]json.RawMessage `json:"architectures"`
	// Raw is all of it.
	Raw []byte `json:"-"`
}

// UnmarshalJSON keeps the stream's text too.
func (s *Stream) UnmarshalJSON(data []byte) error {
	type fields Stream
	s.Raw = slices.Clone(data)
	return json.Unmarshal(data, (*fields)(s))
}

// BootImages is the coreos-bootimages ConfigMap.
type BootImages struct {
	// Default is its "stream", or nil, and Named its "streams".
	Default *Stream
	Named   map[string]*Stream
}

// ParseBootImages returns as much as can be read, along with an error for the rest.
func ParseBootImages(data []byte) (BootImages, error) {
	configMap, err := decodeYAML[struct {
		Data struct{ Stream, Streams string }
	}](data)
	if err != nil {
		return BootImages{}, fmt.Errorf("the boot images file does not parse: %s", printable.Short(err.Error()))
	}
	if configMap.Data.Stream == "" && configMap.Data.Streams == "" {
		return BootImages{}, errors.New("the boot images file has neither stream nor streams")
	}
	single, singleErr := parseEmbedded[*Stream]("stream", configMap.Data.Stream)
	named, namedErr := parseEmbedded[map[string]*Stream]("streams", configMap.Data.Streams)
	if singleErr != nil {
		return BootImages{Named: named}, singleErr
	}
	return BootImages{single, named}, namedErr
}

func parseEmbedded[T any](key, text string) (value T, err error) {
	if text == "" {
		return value, nil
	}
	var parsed T
	if err := decodeJSON([]byte(text), &parsed); err != nil {
		return value, fmt.Errorf("the boot images file's %s does not parse: %s", key, printable.Short(err.Error()))
	}
	return parsed, nil
}

// Size estimates the heap that b takes.
func (b BootImages) Size() int {
	const entryBytes = 128
	size := b.Default.size(entryBytes)
	for name, stream := range b.Named {
		size += entryBytes + len(name) + stream.size(entryBytes)
	}
	return size
}

func (s *Stream) size(entryBytes int) (size int) {
	if s == nil {
		return 0
	}
	for name, raw := range s.Architectures {
		size += entryBytes + len(name) + cap(raw)
	}
	return size + len(s.Name) + cap(s.Raw)
}

// FindArchitecture returns the spelling that names has for an architecture, such as aarch64 for arm64.
func FindArchitecture(names []string, architecture string) (spelling string, ok bool) {
	normal := func(name string) string {
		return oci.NormalizePlatform(ocispec.Platform{Architecture: name}).Architecture
	}
	for _, name := range names {
		if normal(name) == normal(architecture) {
			return name, true
		}
	}
	return "", false
}

// KubeVirtDisk is one architecture's container disk.
type KubeVirtDisk struct{ Architecture, Image string }

// KubeVirtDisks returns the stream's disks by digest, sorted by architecture. The stream may be nil.
func (s *Stream) KubeVirtDisks() (disks []KubeVirtDisk) {
	if s == nil {
		return nil
	}
	for _, architecture := range slices.Sorted(maps.Keys(s.Architectures)) {
		var parsed struct {
			Images struct {
				KubeVirt struct {
					DigestRef string `json:"digest-ref"`
				}
			}
		}
		if json.Unmarshal(s.Architectures[architecture], &parsed) == nil && parsed.Images.KubeVirt.DigestRef != "" {
			disks = append(disks, KubeVirtDisk{architecture, parsed.Images.KubeVirt.DigestRef})
		}
	}
	return disks
}
