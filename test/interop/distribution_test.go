//go:build interop

package interop_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/fake"
)

const (
	allowDeletes     = "REGISTRY_STORAGE_DELETE_ENABLED=true"
	cacheDescriptors = "REGISTRY_STORAGE_CACHE_BLOBDESCRIPTOR=inmemory"
	exitMissing      = 3
)

// startEmptyMirror returns a release that only its source has, and the mirror's registry.
func startEmptyMirror(t *testing.T, env []string, components ...string) (*mirroredRelease, *realRegistry) {
	source, mirrored := startRegistry(t, "127.0.0.1"), startRegistry(t, "127.0.0.1", env...)
	m := newMirroredRelease(t, slices.Concat(source.ca, mirrored.ca), source.host, mirrored.host, components...)
	source.push(m.origin, m.tags...)
	return m, mirrored
}

func TestALayerThatOnlyTheRegistrysCacheListsIsMissing(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	m, registry := startEmptyMirror(t, []string{allowDeletes, cacheDescriptors}, "whole", "lost")
	releasemeta, layer := newTools(t, m.secret, m.ca).releasemeta, m.manifestOf(t, "lost").Layers[1]

	old := m.origin.AddImage(m.mirror+":old", fake.Image{Layers: [][]byte{m.blob(t, "lost", layer)}})
	registry.push(m.origin, releaseRepository+":old")
	status, _ := registry.ask(http.MethodDelete, "manifests", old, nil)
	g.Expect(status).To(Equal(http.StatusAccepted))
	output, err := registry.command("garbage-collect").CombinedOutput()
	g.Expect(err).To(Succeed(), "%s", output)
	registry.push(m.origin, m.tags...) // The registry says that it has the layer, so that is not sent.

	g.Expect(registry.blobFile(layer.Digest)).NotTo(BeAnExistingFile())
	status, _ = registry.ask(http.MethodHead, "blobs", layer.Digest, nil)
	g.Expect(status).To(Equal(http.StatusOK))
	status, body := registry.ask(http.MethodGet, "blobs", layer.Digest, http.Header{"Range": {fmt.Sprintf("bytes=%d-", layer.Size-1)}})
	g.Expect(status).To(Equal(http.StatusPartialContent))
	g.Expect(body).To(BeEmpty())
	g.Expect(m.pull(t, m.atMirror(t, "whole"))).To(Succeed())
	g.Expect(m.pull(t, m.atMirror(t, "lost"))).NotTo(Succeed())

	var report string
	for _, flag := range []string{"--deep=true", "--deep=false"} {
		report, status = m.checkWith(t, releasemeta, flag)
		g.Expect(status).To(Equal(exitMissing), report)
		g.Expect(report).To(HaveSuffix("2 of 3 images present, 1 missing, 0 unknown\n"))
		g.Expect(m.repairLines()).To(ConsistOf(m.repairLineFor(t, "lost")))
		g.Expect(corruptParts(t, report)).To(ConsistOf(layer.Digest.Encoded()))
	}

	removeAsAdvised(t, report, "distribution", registry.storage())
	registry.restart()
	m.mirrorAsAdvised(t, report)
	m.expectMended(t, releasemeta, "lost")
}

func TestTheAdviceMendsCorruptionInDistribution(t *testing.T) {
	t.Parallel()
	for name, cached := range map[string]bool{"with no cache, and no restart": false, "with a cache, and a restart": true} {
		t.Run(name, func(t *testing.T) {
			g, env, damaged := NewWithT(t), []string{allowDeletes}, []string{"flipped", "cut", "config", "manifest"}
			if cached {
				env = append(env, cacheDescriptors)
			}
			m, registry := startEmptyMirror(t, env, damaged...)
			registry.push(m.origin, m.tags...)
			releasemeta := newTools(t, m.secret, m.ca).releasemeta
			registry.rewrite(m.manifestOf(t, "flipped").Layers[1].Digest, flipDigit)
			registry.rewrite(m.manifestOf(t, "cut").Layers[1].Digest, func(data []byte) []byte { return data[:len(data)/2] })
			registry.rewrite(m.manifestOf(t, "config").Config.Digest, flipDigit)
			registry.rewrite(m.manifestOf(t, "manifest").Descriptor.Digest, flipDigit)
			report, status := m.checkWith(t, releasemeta, "--deep")
			g.Expect(status).To(Equal(exitMissing), report)
			g.Expect(corruptParts(t, report)).To(HaveLen(len(damaged)))

			for _, hash := range corruptParts(t, report) {
				for _, kind := range []string{"blobs", "manifests"} {
					registry.ask(http.MethodDelete, kind, digest.NewDigestFromEncoded(digest.SHA256, hash), nil)
				}
			}
			m.mirrorAsAdvised(t, report)
			report, status = m.checkWith(t, releasemeta, "--deep")
			g.Expect(status).To(Equal(exitMissing), "a DELETE request leaves the file: %s", report)

			removeAsAdvised(t, report, "distribution", registry.storage())
			if cached {
				registry.restart()
			}
			m.mirrorAsAdvised(t, report)
			m.expectMended(t, releasemeta, damaged...)
		})
	}
}
