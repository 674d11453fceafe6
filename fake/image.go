package fake

import (
	"archive/tar"
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/layers"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/metadata"
)

// Image describes an image to add. The same Image has the same digests on every run, machine and
// Go version, so they can go in golden files.
type Image struct {
	// Platform is as for [metadata.ParsePlatform]. The default is linux/amd64.
	Platform string
	// Labels go in the config.
	Labels map[string]string
	// Layers are tar archives, the base first. Those that are already compressed, with gzip,
	// zstd or bzip2, are stored as they are.
	Layers [][]byte
	// Files, by path, make up a layer on top of those. An image with neither has an empty layer.
	Files map[string]string
	// Docker picks Docker's media types over OCI's. An index follows its first image.
	Docker bool
}

// These stand in for image-spec's types, whose JSON may change with its version.
type (
	platformJSON struct {
		Architecture string `json:"architecture"`
		OS           string `json:"os"`
		OSVersion    string `json:"os.version,omitempty"`
		Variant      string `json:"variant,omitempty"`
	}
	descriptorJSON struct {
		MediaType string        `json:"mediaType"`
		Digest    digest.Digest `json:"digest"`
		Size      int64         `json:"size"`
		Platform  *platformJSON `json:"platform,omitempty"`
	}
	configJSON struct {
		platformJSON
		Config struct {
			Labels map[string]string `json:"Labels,omitempty"`
		} `json:"config"`
		RootFS struct {
			Type    string          `json:"type"`
			DiffIDs []digest.Digest `json:"diff_ids"`
		} `json:"rootfs"`
	}
	imageJSON struct {
		SchemaVersion int              `json:"schemaVersion"`
		MediaType     string           `json:"mediaType"`
		Config        descriptorJSON   `json:"config"`
		Layers        []descriptorJSON `json:"layers"`
	}
	indexJSON struct {
		SchemaVersion int              `json:"schemaVersion"`
		MediaType     string           `json:"mediaType"`
		Manifests     []descriptorJSON `json:"manifests"`
	}
)

// AddImage adds a single image, and returns its digest. ref is a repository, with a tag to set or
// without.
func (r *Registry) AddImage(ref string, image Image) digest.Digest {
	return r.addImage(ref, image).Digest
}

// AddIndex adds images and an index of them, and returns the index's digest. To learn an image's
// own digest, pass it to [Registry.AddImage] too.
func (r *Registry) AddIndex(ref string, images ...Image) digest.Digest {
	index := indexJSON{SchemaVersion: 2, MediaType: ocispec.MediaTypeImageIndex, Manifests: []descriptorJSON{}}
	if len(images) > 0 && images[0].Docker {
		index.MediaType = oci.DockerList
	}
	for _, image := range images {
		index.Manifests = append(index.Manifests, r.addImage(parseName(ref).repository(), image))
	}
	return r.AddManifest(ref, index.MediaType, must(json.Marshal(index))).Digest
}

func (r *Registry) addImage(ref string, image Image) descriptorJSON {
	manifestType, configType, layerType := ocispec.MediaTypeImageManifest, ocispec.MediaTypeImageConfig, ocispec.MediaTypeImageLayerGzip
	if image.Docker {
		manifestType, configType, layerType = oci.DockerManifest, oci.DockerConfig, oci.DockerLayer
	}
	p := must(metadata.ParsePlatform(cmp.Or(image.Platform, "linux/amd64")))
	config := configJSON{platformJSON: platformJSON{p.Architecture, p.OS, p.OSVersion, p.Variant}}
	config.Config.Labels, config.RootFS.Type = image.Labels, "layers"
	manifest := imageJSON{SchemaVersion: 2, MediaType: manifestType}

	archives := image.Layers
	if len(image.Files) > 0 || len(archives) == 0 {
		archives = append(slices.Clip(archives), tarOf(image.Files))
	}
	for _, blob := range archives {
		unpacked := must(layers.Decompress(bytes.NewReader(blob)))
		diffID := must(digest.FromReader(unpacked))
		must(0, unpacked.Close())
		if diffID == digest.FromBytes(blob) {
			blob = storedGzip(blob)
		}
		manifest.Layers = append(manifest.Layers, describe(r.AddBlob(ref, layerType, blob)))
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, diffID)
	}
	manifest.Config = describe(r.AddBlob(ref, configType, must(json.Marshal(config))))
	entry := describe(r.AddManifest(ref, manifestType, must(json.Marshal(manifest))))
	entry.Platform = &config.platformJSON
	return entry
}

func describe(d ocispec.Descriptor) descriptorJSON {
	return descriptorJSON{MediaType: d.MediaType, Digest: d.Digest, Size: d.Size}
}

func tarOf(files map[string]string) []byte {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, path := range slices.Sorted(maps.Keys(files)) {
		header := &tar.Header{Name: path, Mode: 0o644, Size: int64(len(files[path])), ModTime: time.Unix(0, 0), Format: tar.FormatGNU}
		must(0, w.WriteHeader(header))
		must(w.Write([]byte(files[path])))
	}
	must(0, w.Close())
	return archive.Bytes()
}

// storedGzip frames data as gzip without compressing it. What compress/gzip writes, at any level,
// may change from one Go version to the next, and the digests with it.
func storedGzip(data []byte) []byte {
	out := []byte{0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff}
	appendBlock := func(final byte, block []byte) {
		size := uint16(len(block)) //nolint:gosec // Blocks are cut to fit.
		out = binary.LittleEndian.AppendUint16(append(out, final), size)
		out = append(binary.LittleEndian.AppendUint16(out, ^size), block...)
	}
	for block := range slices.Chunk(data, math.MaxUint16) {
		appendBlock(0, block)
	}
	appendBlock(1, nil)
	out = binary.LittleEndian.AppendUint32(out, crc32.ChecksumIEEE(data))
	return binary.LittleEndian.AppendUint32(out, uint32(len(data))) //nolint:gosec // gzip keeps the size modulo 2³².
}
