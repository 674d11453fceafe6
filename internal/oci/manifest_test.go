package oci_test

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/internal/oci"
)

func FuzzParseManifest(f *testing.F) {
	const descriptor = `{"digest":"sha256:44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a","size":2,"platform":{"os":"linux"}}`
	f.Add([]byte(`{"schemaVersion":2,"manifests":[`+descriptor+`]}`), "text/plain")
	f.Add([]byte(`{"schemaVersion":2,"config":`+descriptor+`,"layers":[`+descriptor+`]}`), oci.DockerManifest)
	f.Add([]byte(`{"schemaVersion":2,"manifests":[{"size":-1}]}`), oci.DockerList)
	f.Fuzz(func(t *testing.T, raw []byte, contentType string) {
		m, err := oci.ParseManifest(raw, contentType)
		if err != nil {
			return
		}
		g := NewWithT(t)
		g.Expect(oci.IsManifest(m.MediaType)).To(BeTrue())
		g.Expect(m.Config == nil).To(Equal(oci.IsIndex(m.MediaType)))
		for _, d := range oci.RunnableEntries(m.Manifests) {
			g.Expect(d.Digest.Validate()).To(Succeed())
		}
		for _, d := range m.Layers {
			g.Expect(d.Digest.Validate()).To(Succeed())
		}
		g.Expect(slices.Concat(m.Manifests, m.Layers)).NotTo(ContainElement(HaveField("Size", BeNumerically("<", 0))))
		g.Expect(oci.CloneDescriptors(m.Manifests)).To(Equal(m.Manifests))
	})
}
