package testdrive

import (
	"archive/tar"
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Names returns the files in the order in which oc-mirror writes them.
func (a *Archive) Names() []string {
	partOf := func(name string) int {
		return slices.IndexFunc([]string{Repositories, Blobs, WorkingDir, ""}, func(part string) bool { return strings.HasPrefix(name, part) })
	}
	return slices.SortedFunc(maps.Keys(a.Files), func(a, b string) int { return cmp.Or(cmp.Compare(partOf(a), partOf(b)), cmp.Compare(a, b)) })
}

// Tars returns mirror_000001.tar and the rest. A new one starts at each of some files.
func (a *Archive) Tars(starts ...string) map[string]string {
	tars := map[string]string{}
	var packed strings.Builder
	w := tar.NewWriter(&packed)
	finish := func() {
		must(0, w.Close())
		tars[fmt.Sprintf("mirror_%06d.tar", len(tars)+1)] = packed.String()
		packed.Reset()
		w = tar.NewWriter(&packed)
	}
	for _, name := range a.Names() {
		if slices.Contains(starts, name) {
			finish()
		}
		must(0, w.WriteHeader(&tar.Header{Name: name, Size: int64(len(a.Files[name])), Mode: 0o644}))
		must(io.WriteString(w, a.Files[name]))
	}
	finish()
	return tars
}

// Write puts [Archive.Tars] in a directory, which it makes and returns.
func (a *Archive) Write(dir string, starts ...string) string {
	must(0, os.MkdirAll(dir, 0o700))
	for name, content := range a.Tars(starts...) {
		must(0, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return dir
}
