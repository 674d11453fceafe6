package release

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
)

// ErrNoBootImages means that a release has no boot images for a stream or an architecture.
var ErrNoBootImages = errclass.New("NoBootImages", "no boot images")

// BootImages are the CoreOS images that one architecture's machines boot from. Any part may be empty.
type BootImages struct {
	// Artifacts are the files to download, by platform: "metal", "openstack", "qemu" and so on.
	Artifacts map[string]BootArtifacts
	// AWS has the AMIs, by region.
	AWS map[string]AWSImage
	// GCP is the Compute Engine image.
	GCP GCPImage
	// KubeVirt is the container disk.
	KubeVirt KubeVirtImage
	// AzureDiskURL is the address of the VHD.
	AzureDiskURL string
	// Raw is the stream's JSON for this architecture, including what the other fields leave out.
	Raw json.RawMessage
}

// BootArtifacts are one platform's files.
type BootArtifacts struct {
	// Release is the CoreOS build.
	Release string `json:"release"`
	// Formats has each format, such as "qcow2.gz" or "pxe", and in it each file by its role:
	// "disk", "kernel", "initramfs" or "rootfs".
	Formats map[string]map[string]BootFile `json:"formats"`
}

// BootFile is a file to download.
type BootFile struct {
	// Location is its URL.
	Location string `json:"location"`
	// SHA256 is its hash in hex.
	SHA256 string `json:"sha256"`
	// UncompressedSHA256 is the hash after decompression, if the file is compressed.
	UncompressedSHA256 string `json:"uncompressed-sha256"`
}

// AWSImage is one region's AMI.
type AWSImage struct {
	// Release is the CoreOS build.
	Release string `json:"release"`
	// Image is the AMI's ID.
	Image string `json:"image"`
}

// GCPImage is a Compute Engine image.
type GCPImage struct {
	// Project owns the image.
	Project string `json:"project"`
	// Name is the image's name there.
	Name string `json:"name"`
}

// KubeVirtImage is a container disk.
type KubeVirtImage struct {
	// Image is its reference by tag.
	Image string `json:"image"`
	// DigestRef is its reference by digest.
	DigestRef string `json:"digest-ref"`
}

// BootImageStreams returns the names that [Release.BootImages] takes, sorted: such as "rhel-9" and
// "rhel-10" from release 5.0 on, and the default stream's own name, such as "rhcos-4.18".
func (r *Release) BootImageStreams() []string { return slices.Sorted(maps.Keys(r.streams())) }

func (r *Release) streams() map[string]*payload.Stream {
	streams := map[string]*payload.Stream{}
	if single := r.contents.bootImages.Default; single != nil {
		streams[single.Name] = single
	}
	for name, stream := range r.contents.bootImages.Named {
		if stream != nil {
			streams[name] = stream
		}
	}
	return streams
}

// BootImageStream is one stream of boot images, for all its architectures.
type BootImageStream struct {
	// Name is one of [Release.BootImageStreams].
	Name string
	// Architectures are spelt as the stream spells them, such as "x86_64", and sorted.
	Architectures []string
	// Raw is the stream's JSON, as CoreOS's stream-metadata-go reads it.
	Raw json.RawMessage
}

// BootImageStream returns a stream by its name. An empty name means the payload's default stream, or its
// only one, and the result says which that is.
func (r *Release) BootImageStream(name string) (*BootImageStream, error) {
	name, stream, err := r.stream(name)
	if err != nil {
		return nil, err
	}
	return &BootImageStream{name, slices.Sorted(maps.Keys(stream.Architectures)), slices.Clone(stream.Raw)}, nil
}

// stream returns a stream, and its name.
func (r *Release) stream(name string) (string, *payload.Stream, error) {
	streams := r.streams()
	switch single := r.contents.bootImages.Default; {
	case len(streams) == 0:
		return "", nil, r.errorf(ErrNoBootImages, "the payload has none")
	case name == "" && single != nil:
		return r.nameOf(single), single, nil
	case name == "" && len(streams) == 1:
		name = r.BootImageStreams()[0]
	}
	if streams[name] == nil {
		return "", nil, r.errorf(ErrNoBootImages, "want the stream %s, have %s", printable.Quote(name), listKeys(streams))
	}
	return name, streams[name], nil
}

// nameOf returns the default stream's name. From release 5.0 on it is also among the named ones, as rhel-9.
func (r *Release) nameOf(single *payload.Stream) string {
	named := r.contents.bootImages.Named
	for _, name := range slices.Sorted(maps.Keys(named)) {
		if named[name] != nil && named[name].Name == single.Name && single.Name != "" {
			return name
		}
	}
	return single.Name
}

// BootImages returns a stream's boot images for an architecture, which may be spelt "arm64" or
// "aarch64". An empty stream means the payload's default one, or its only one.
func (r *Release) BootImages(stream, architecture string) (*BootImages, error) {
	_, chosen, err := r.stream(stream)
	if err != nil {
		return nil, err
	}
	if name, ok := payload.FindArchitecture(slices.Sorted(maps.Keys(chosen.Architectures)), architecture); ok {
		return r.parseBootImages(chosen.Architectures[name])
	}
	return nil, r.errorf(ErrNoBootImages, "want the architecture %s, have %s", printable.Quote(architecture), listKeys(chosen.Architectures))
}

func (r *Release) parseBootImages(raw json.RawMessage) (*BootImages, error) {
	var parsed struct {
		Artifacts map[string]BootArtifacts
		Images    struct {
			AWS      struct{ Regions map[string]AWSImage }
			GCP      GCPImage
			KubeVirt KubeVirtImage
		}
		Extensions struct {
			AzureDisk struct{ URL string } `json:"azure-disk"`
		} `json:"rhel-coreos-extensions"`
	}
	if err := json.Unmarshal(raw, &parsed); err != nil {
		return nil, r.errorf(metadata.ErrInvalidContent, "its boot images do not parse: %s", printable.Short(err.Error()))
	}
	return &BootImages{
		Artifacts: parsed.Artifacts, AWS: parsed.Images.AWS.Regions, GCP: parsed.Images.GCP, KubeVirt: parsed.Images.KubeVirt,
		AzureDiskURL: parsed.Extensions.AzureDisk.URL, Raw: slices.Clone(raw),
	}, nil
}

func listKeys[V any](m map[string]V) string {
	return printable.Short(strings.Join(slices.Sorted(maps.Keys(m)), ", "))
}
