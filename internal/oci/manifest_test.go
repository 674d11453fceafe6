package oci_test

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/oci"
)

func FuzzParseManifest(f *testing.F) {
	const descriptor = `{"digest":"sha256:44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a","size":2,"platform":{"os":"linux"}}`
	f.Add([]byte(`{"schemaVersion":2,"manifests":[`+descriptor+`]}`), "text/plain")
	f.Add([]byte(`{"schemaVersion":2,"config":`+descriptor+`,"layers":[`+descriptor+`]}`), oci.DockerManifest)
	f.Fuzz(func(t *testing.T, raw []byte, contentType string) {
		m, err := oci.ParseManifest(raw, contentType)
		if err != nil {
			return
		}
		g := NewWithT(t)
		g.Expect(oci.IsManifest(m.MediaType)).To(BeTrue())
		g.Expect(m.Config == nil).To(Equal(oci.IsIndex(m.MediaType)))
		runnable := slices.DeleteFunc(slices.Clone(m.Manifests), func(d ocispec.Descriptor) bool { return !oci.Runnable(&d) })
		for _, d := range slices.Concat(runnable, m.Layers) {
			g.Expect(d.Digest.Validate()).To(Succeed())
		}
		g.Expect(oci.CloneDescriptors(m.Manifests)).To(Equal(m.Manifests))
	})
}
