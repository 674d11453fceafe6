//go:build unix

package disk_test

import (
	"path/filepath"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/disk"
	"github.com/releasemeta/releasemeta/release"
)

func TestAFIFOIsNamedAndNotWaitedFor(t *testing.T) {
	g, images := NewWithT(t), newRelease()
	layer := "blobs/sha256/" + images[1].layer.Encoded()
	dir := asLayout(named(releaseTag), images...).without(layer).writeTo(t.TempDir())
	for _, name := range []string{layer, "mirror_000001.tar"} {
		g.Expect(syscall.Mkfifo(filepath.Join(dir, name), 0o600)).To(Succeed())
	}
	g.Expect(errorOf(disk.Open(filepath.Join(dir, layer)))).To(MatchError(ContainSubstring("it is a pipe")))
	p := must(disk.Open(dir))
	defer p.Close()
	g.Expect(p.Warnings()).To(ConsistOf(ContainSubstring("it is a pipe")))
	g.Expect(problemOfCLI(g, check(t, p, true), release.Unknown).Err).To(MatchError(ContainSubstring("it is a pipe")))
}
