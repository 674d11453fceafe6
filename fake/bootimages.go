package fake

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/release"
)

// streamArchitectures has the names that CoreOS streams use, where they are not Go's.
var streamArchitectures = map[string]string{"amd64": "x86_64", "arm64": "aarch64"}

// bootImagesFile returns the ConfigMap with a payload's one stream.
func bootImagesFile(byArchitecture map[string]release.BootImages) string {
	architectures := map[string]json.RawMessage{}
	for name, images := range byArchitecture {
		architecture := must(metadata.ParsePlatform(name)).Architecture
		raw := images.Raw
		if raw == nil {
			raw = fmt.Appendf(nil, `{"artifacts":%s,"images":{"aws":{"regions":%s},"gcp":%s,"kubevirt":%s},"rhel-coreos-extensions":{"azure-disk":{"url":%s}}}`,
				jsonOf(images.Artifacts), jsonOf(images.AWS), jsonOf(images.GCP), jsonOf(images.KubeVirt), jsonOf(images.AzureDiskURL))
		}
		architectures[cmp.Or(streamArchitectures[architecture], architecture)] = raw
	}
	stream := fmt.Sprintf(`{"stream":"rhcos","architectures":%s}`, jsonOf(architectures))
	return fmt.Sprintf(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"coreos-bootimages"},"data":{"stream":%s}}`, jsonOf(stream))
}

func jsonOf[T any](value T) []byte { return must(json.Marshal(value)) }
