package disk_test

import (
	"archive/tar"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/disk"
	"github.com/releasemeta/releasemeta/release"
)

// writeSparseTar writes an archive of blobs and their links, with holes for the blobs' content.
func writeSparseTar(b *testing.B, entries int, blobSize int64) string {
	path := filepath.Join(b.TempDir(), "mirror_000001.tar")
	out := must(os.Create(path))
	defer out.Close()
	for i := range entries / 2 {
		d := digest.FromString(fmt.Sprint(i))
		link := linkPath(fmt.Sprint("operators/image-", i/10), []string{"_manifests/revisions", "_layers"}[min(i%5, 1)], d)
		for name, size := range map[string]int64{link: 512, blobPath(d): blobSize} {
			must(0, tar.NewWriter(out).WriteHeader(&tar.Header{Name: name, Size: size}))
			must(out.Seek(size, io.SeekCurrent))
		}
	}
	must(out.WriteString(files{configuration: ""}.tar()))
	return path
}

func BenchmarkOpen(b *testing.B) {
	for _, size := range []struct {
		name     string
		entries  int
		blobSize int64
	}{{"5000 entries", 5000, 512}, {"50000 entries", 50_000, 512}, {"5000 entries in 50 GiB", 5000, 50 << 30 / 2500 &^ 511}} {
		b.Run(size.name, func(b *testing.B) {
			path := writeSparseTar(b, size.entries, size.blobSize)
			for b.Loop() {
				p := must(disk.Open(path))
				if warnings := p.Warnings(); len(warnings) > 0 {
					b.Fatal(warnings)
				}
				must(0, p.Close())
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*size.entries), "ns/entry")
		})
	}
}

func imageOf(repository, tag string, config, layer []byte) image {
	describe := func(mediaType string, content []byte) ocispec.Descriptor {
		return ocispec.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(content), Size: int64(len(content))}
	}
	m := ocispec.Manifest{Config: describe(ocispec.MediaTypeImageConfig, config), Layers: []ocispec.Descriptor{describe(ocispec.MediaTypeImageLayer, layer)}}
	m.SchemaVersion = 2
	one := withManifest(image{repository: repository, tag: tag}, string(must(json.Marshal(m))))
	one.blobs = map[digest.Digest]string{m.Config.Digest: string(config), m.Layers[0].Digest: string(layer)}
	return one
}

// writeLargeArchive writes images of one random layer each, a tar for each, and returns their names.
func writeLargeArchive(dir string, images, layerSize int) (names []string) {
	random, layer := rand.NewChaCha8([32]byte{}), make([]byte, layerSize)
	for i := range images {
		must(random.Read(layer))
		one := imageOf("app", fmt.Sprint(i), []byte("{}"), layer)
		files{fmt.Sprintf("mirror_%06d.tar", i+1): asStorage(one).tar()}.writeTo(dir)
		names = append(names, "example.com/app@"+string(one.top))
	}
	return names
}

// heldMemory is what the Go runtime has taken from the system and not given back.
func heldMemory() uint64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64() - samples[1].Value.Uint64()
}

// BenchmarkDeepCheck times a check and sha256sum in turn, so that both meet the same load.
func BenchmarkDeepCheck(b *testing.B) {
	const images, layerSize = 64, 16 << 20
	dir := b.TempDir()
	names, tars := writeLargeArchive(dir, images, layerSize), must(filepath.Glob(filepath.Join(dir, "*.tar")))
	for _, cores := range []int{1, runtime.NumCPU()} {
		b.Run(fmt.Sprint(cores, " cores"), func(b *testing.B) {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
			debug.FreeOSMemory()
			b.SetBytes(images * layerSize)
			var peak uint64
			var reference time.Duration
			options := release.CheckOptions{Deep: true, Progress: func(_, _ int) { peak = max(peak, heldMemory()) }}
			for b.Loop() {
				p := must(disk.Open(dir))
				if report := must(release.CheckImages(b.Context(), p, nil, names, nil, options)); report.Status() != release.Present {
					b.Fatalf("%+v", report)
				}
				must(0, p.Close())

				b.StopTimer()
				started := time.Now()
				must(0, exec.CommandContext(b.Context(), "sha256sum", tars...).Run()) //nolint:gosec // The benchmark's own files.
				reference += time.Since(started)
				b.StartTimer()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(reference), "x-sha256sum")
			b.ReportMetric(float64(peak)/(1<<20), "peak-MiB")
		})
	}
}

// BenchmarkAbsentImages asks a drive of as many repositories for images that it lacks.
func BenchmarkAbsentImages(b *testing.B) {
	for _, count := range []int{800, 8000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			all, names := files{configuration: ""}, []string{}
			for i := range count {
				maps.Copy(all, asStorage(imageOf(fmt.Sprint("app", i), "v1", []byte("{}"), []byte("layer"))))
				names = append(names, fmt.Sprint("a.example/other", i, []string{":v1", "@" + string(digest.FromString(fmt.Sprint(i)))}[i%2]))
			}
			p := numbered(all).open(b)
			for b.Loop() {
				if report := must(release.CheckImages(b.Context(), p, nil, names, nil, release.CheckOptions{})); report.Status() != release.Missing {
					b.Fatal(report.Status())
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*count), "ns/image")
		})
	}
}
