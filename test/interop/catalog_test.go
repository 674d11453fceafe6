//go:build interop

package interop_test

import (
	"archive/tar"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/klauspost/compress/gzip"
	"go.yaml.in/yaml/v3"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/fbc"
)

// catalogFiles returns about 200 MB for 250 packages. Half the bundles have their manifests in base64, and half have
// metadata with many small values, as real ones do.
func catalogFiles(packages int, asYAML bool) iter.Seq2[string, []byte] {
	random := rand.New(rand.NewPCG(21, 0))
	words := func(count int) string {
		var text strings.Builder
		for range count {
			text.WriteString(strconv.FormatUint(random.Uint64N(3000)*7919, 36) + " ")
		}
		return text.String()
	}
	var descriptors []string
	for range 250 {
		descriptors = append(descriptors, fmt.Sprintf(`{"path":%q,"displayName":%q,"description":%q,"x-descriptors":[%q]}`, words(2), words(2), words(20), words(3)))
	}
	bulks := []string{
		fmt.Sprintf(`{"type":"olm.bundle.object","value":{"data":%q}}`, base64.StdEncoding.EncodeToString([]byte(words(13_000)))),
		fmt.Sprintf(`{"type":"olm.csv.metadata","value":{"description":%q,"specDescriptors":[%s]}}`, words(1500), strings.Join(descriptors, ",")),
	}
	var documents, entries []string
	for version := range 9 {
		image := func(role int) string {
			return fmt.Sprintf("registry.example/PACKAGE/image-%d@%s", role, digest.FromString(fmt.Sprint(version, role)))
		}
		entries = append(entries, fmt.Sprintf(`{"name":"v%d","replaces":"v%d"}`, version, version-1))
		documents = append(documents, fmt.Sprintf(`{"schema":"olm.bundle","package":"PACKAGE","name":"v%d","image":%q,"relatedImages":[{"image":%q},{"image":%q},{"image":%q}],
			"properties":[{"type":"olm.package","value":{"packageName":"PACKAGE","version":"%[1]d.0.0"}},%[6]s]}`, version, image(0), image(1), image(2), image(3), bulks[version%2]))
	}
	documents = append(documents, `{"schema":"olm.package","name":"PACKAGE","defaultChannel":"stable"}`, `{"schema":"olm.channel","package":"PACKAGE","name":"stable","entries":[`+strings.Join(entries, ",")+`]}`)
	var template []byte
	for _, document := range documents {
		var value map[string]any
		must(0, json.Unmarshal([]byte(document), &value))
		if asYAML {
			template = append(append(template, "---\n"...), must(yaml.Marshal(value))...)
		} else {
			template = append(append(template, must(json.MarshalIndent(value, "", "    "))...), '\n')
		}
	}
	return func(yield func(string, []byte) bool) {
		for i := 0; i < packages && yield(fmt.Sprint("configs/package-", i, "/catalog"), bytes.ReplaceAll(template, []byte("PACKAGE"), fmt.Append(nil, "package-", i))); i++ {
		}
	}
}

func catalogLayer(files iter.Seq2[string, []byte]) (layer []byte, size int64) {
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	w := tar.NewWriter(compressor)
	for name, content := range files {
		must(0, w.WriteHeader(&tar.Header{Name: name, Size: int64(len(content)), Mode: 0o644}))
		size += int64(must(w.Write(content)))
	}
	must(0, errors.Join(w.Close(), compressor.Close()))
	return packed.Bytes(), size
}

// BenchmarkCatalogImages runs the CLI, which downloads the layer from loopback, and a pipeline that has it on disk.
func BenchmarkCatalogImages(b *testing.B) {
	for _, size := range []struct {
		name     string
		packages int
		asYAML   bool
	}{{"JSON", 250, false}, {"ten times the JSON", 2500, false}, {"YAML", 250, true}} {
		b.Run(size.name, func(b *testing.B) {
			registry := fake.NewRegistry()
			server := must(registry.Listen("127.0.0.1:0"))
			defer server.Close()
			layer, unpacked := catalogLayer(catalogFiles(size.packages, size.asYAML))
			registry.AddImage(server.Host+"/index:v1", fake.Image{Labels: map[string]string{fbc.ConfigsLabel: "/configs"}, Layers: [][]byte{layer}})
			t, args := newTools(b, []byte("{}"), server.CABundle), []string{"catalog", "images", server.Host + "/index:v1"}
			var listed string
			b.SetBytes(unpacked)
			for b.Loop() {
				listed = t.run(t.releasemeta, args...)
			}
			b.ReportMetric(float64(unpacked)/1e6, "MB")
			if size.packages > 250 {
				return
			}
			b.ReportMetric(t.peakMemory(t.releasemeta, args...), "peak-MiB")
			if size.asYAML {
				return
			}
			const pipeline = `tar xzOf "$0" | "$1" -r 'select(.schema == "olm.bundle") | .image, .relatedImages[].image' | LC_ALL=C sort -u`
			command, started := exec.CommandContext(b.Context(), "sh", "-c", pipeline, writeFile(b, b.TempDir(), "layer", layer), program(b, "jq")), time.Now() //nolint:gosec // The benchmark's own file.
			if string(must(command.Output())) != listed {
				b.Fatal("jq lists other images")
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(time.Since(started)), "x-jq")
		})
	}
}
