package disk_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/releasemeta/releasemeta/disk"
	"github.com/releasemeta/releasemeta/internal/testdrive"
)

// writeDrive writes an archive of images with one random layer each, and returns its size.
func writeDrive(dir string, images, layerSize int) int64 {
	random, layer, all := rand.NewChaCha8([32]byte{}), make([]byte, layerSize), files{}
	var configured strings.Builder
	for i := range images {
		must(random.Read(layer))
		maps.Copy(all, asStorage(imageOf(fmt.Sprint("team/app", i/10), fmt.Sprint(i), fmt.Appendf(nil, `{"author":"%d"}`, i), layer)))
		fmt.Fprintf(&configured, "\n  - name: a.example/team/app%d:%d", i/10, i)
	}
	all[configuration] = "mirror:\n  additionalImages:" + configured.String()
	(&testdrive.Archive{Files: all}).Write(dir)
	return must(os.Stat(filepath.Join(dir, "mirror_000001.tar"))).Size()
}

// BenchmarkWholeDrive counts the bytes that opening and a deep check read, as the kernel does.
func BenchmarkWholeDrive(b *testing.B) {
	const entriesPerImage = 7
	for _, size := range []struct {
		name              string
		images, layerSize int
	}{{"1 GiB", 64, 16 << 20}, {"200000 entries", 200_000 / entriesPerImage, 16 << 10}} {
		dir := b.TempDir()
		bytes := writeDrive(dir, size.images, size.layerSize)
		for _, cores := range []int{1, runtime.NumCPU()} {
			b.Run(fmt.Sprint(size.name, ", ", cores, " cores"), func(b *testing.B) {
				defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
				debug.FreeOSMemory()
				b.SetBytes(bytes)
				var peak uint64
				before := bytesRead()
				for b.Loop() {
					p := must(disk.Open(dir))
					if report := must(p.Check(b.Context(), disk.CheckOptions{Deep: true})); report.Status() != disk.Present || len(report.Images) != size.images {
						b.Fatal(told(report))
					}
					peak = max(peak, heldMemory())
					must(0, p.Close())
				}
				b.ReportMetric(float64(bytesRead()-before)/float64(bytes)/float64(b.N), "x-bytes")
				b.ReportMetric(float64(peak)/(1<<20), "peak-MiB")
			})
		}
	}
}
