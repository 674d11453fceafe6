package disk_test

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"

	"math/rand/v2"

	"github.com/releasemeta/releasemeta/disk"
	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/release"
)

// asNobody makes the test's own goroutine meet the files' modes, which root does not.
func asNobody(t *testing.T) {
	const nobody = 65534
	if os.Geteuid() == 0 {
		runtime.LockOSThread()
		must(0, syscall.Setfsuid(nobody))
		t.Cleanup(func() {
			must(0, syscall.Setfsuid(0))
			runtime.UnlockOSThread()
		})
	}
}

func TestWhatMayNotBeReadIsUnknown(t *testing.T) {
	for _, closed := range []string{"ocp/mirror_000001.tar", "ocp/mirror_000002.tar", "ocp/mirror_000003.tar", "ocp"} {
		t.Run(closed, func(t *testing.T) {
			g, dir := NewWithT(t), inThree(newWholeDrive().Files).under("ocp").writeTo(t.TempDir())
			g.Expect(filepath.WalkDir(filepath.Dir(dir), func(path string, _ fs.DirEntry, err error) error {
				return errors.Join(err, os.Chmod(path, 0o755)) //nolint:gosec // Another user must get this far.
			})).To(Succeed())
			g.Expect(os.Chmod(filepath.Join(dir, closed), 0)).To(Succeed())
			t.Cleanup(func() { must(0, os.Chmod(filepath.Join(dir, closed), 0o700)) }) //nolint:gosec // It may be a directory.
			asNobody(t)
			expectUnknown(t, must(disk.Open(dir)), "permission denied")
		})
	}
}

func TestMoreTarsThanMayBeOpenAreUnknown(t *testing.T) {
	d := newWholeDrive()
	dir := tars(d.Files, d.Names()[1:]...).writeTo(t.TempDir())
	var limit syscall.Rlimit
	must(0, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	must(0, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 64, Max: limit.Max}))
	p, err := disk.Open(dir)
	must(0, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))
	expectUnknown(t, must(p, err), "too many open files")
}

func expectUnknown(t *testing.T, p *disk.Provider, cause string) {
	defer p.Close()
	g, report := NewWithT(t), must(p.Check(t.Context(), disk.CheckOptions{Deep: true}))
	g.Expect(told(report)).To(And(ContainSubstring(cause), Not(ContainSubstring("again, with --since"))))
	g.Expect(report.Status()).To(Equal(disk.Unknown))
	g.Expect(check(t, p, true).Status()).NotTo(Equal(release.Missing))
}

// bytesRead returns what the process has read from files so far.
func bytesRead() (n int64) {
	must(fmt.Sscanf(string(must(os.ReadFile("/proc/self/io"))), "rchar: %d", &n))
	return n
}

func TestADeepCheckReadsTheDriveOnce(t *testing.T) {
	origin, layer := fake.NewRegistry(), make([]byte, 1<<20)
	must(rand.NewChaCha8([32]byte{}).Read(layer))
	base := files{"random": string(layer)}.tar()
	var images []image
	var names []string
	copies := files{}
	for i := range 20 {
		name := fmt.Sprint("a.example/app", i, ":v1")
		origin.AddImage(name, fake.Image{Layers: [][]byte{[]byte(base)}, Files: files{"name": name}})
		images, names = append(images, pull(origin, name, fmt.Sprint("app", i), "v1")), append(names, name)
		copies[fmt.Sprint(i, ".tar")] = asLayout(named(name), images[i]).tar()
	}
	for name, f := range map[string]files{"repositories share a layer": {"storage.tar": asStorage(images...).tar()}, "each tar has a copy of it": copies} {
		t.Run(name, func(t *testing.T) {
			g, p := NewWithT(t), f.open(t)
			once, before := BeNumerically("<", 1.05*float64(len(strings.Join(slices.Collect(maps.Values(f)), "")))), bytesRead()
			g.Expect(p.Check(t.Context(), disk.CheckOptions{Deep: true})).To(HaveField("Status()", disk.Present))
			g.Expect(bytesRead() - before).To(once)
			before = bytesRead()
			g.Expect(release.CheckImages(t.Context(), p, nil, names, nil, release.CheckOptions{Deep: true})).To(HaveField("Status()", release.Present))
			g.Expect(bytesRead() - before).To(once)
		})
	}
}
