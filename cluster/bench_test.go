package cluster_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/releasemeta/releasemeta/cluster"
	"github.com/releasemeta/releasemeta/internal/sitefile"
)

// BenchmarkLargeDump reads 100 MB in one list, nearly all of it copies of a CSV with many small values.
func BenchmarkLargeDump(b *testing.B) {
	var descriptors []string
	for i := range 1000 {
		descriptors = append(descriptors, fmt.Sprintf("{path: spec.field%d, displayName: Field, description: What it does., x-descriptors: [text]}", i))
	}
	copied := strings.Replace(csv("other"), "version: 1.0.0,", "version: 1.0.0, descriptors: ["+strings.Join(descriptors, ",")+"],", 1)
	one := must(sitefile.ParseObjects([]byte(copied)))
	head, item, _ := strings.Cut(strings.Split(asList(one), "kind: List")[0], "items:\n")
	indented := string(must(json.MarshalIndent(one[0], "        ", "    ")))
	for name, parts := range map[string][3]string{"YAML": {head + "items:\n", item, "kind: List\n"}, "JSON": {`{"items":[`, indented + ",", `{}],"kind":"List"}`}} {
		b.Run(name, func(b *testing.B) {
			path := filepath.Join(b.TempDir(), "dump")
			must(0, os.WriteFile(path, []byte(parts[0]+strings.Repeat(parts[1], 100e6/len(parts[1]))+parts[2]), 0o600))
			debug.FreeOSMemory()
			b.SetBytes(100e6)
			for b.Loop() {
				must(cluster.Load(path))
			}
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			b.ReportMetric(float64(memory.Sys-memory.HeapReleased)/(1<<20), "held-MiB")
		})
	}
}
