//go:build interop

package interop_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/registryclient"
	"github.com/releasemeta/releasemeta/release"
)

// The cases share one Gitea, which is slow to start. Each leaves the mirror whole.
func TestGiteaAsAMirror(t *testing.T) {
	t.Parallel()
	source, server := startRegistry(t, "127.0.0.1"), startGitea(t)
	m := newMirroredRelease(t, slices.Concat(source.ca, server.ca), source.host, server.host, "cut", "removed", "flipped", "config", "manifest")
	source.push(m.origin, m.tags...)
	m.fillMirror(t)
	releasemeta, storage := newTools(t, m.secret, m.ca).releasemeta, filepath.Join(server.dir, "data")
	client := must(registryclient.New(registryclient.WithCABundle(m.ca)))
	defer client.CloseIdleConnections()
	const rangeWarning = "ignores Range, so it was only asked whether it lists each blob: only a deep check (--deep)"

	t.Run("a login lists the tags", func(t *testing.T) {
		var want []string
		for _, tag := range m.tags {
			want = append(want, strings.TrimPrefix(tag, releaseRepository+":"))
		}
		NewWithT(t).Expect(client.Tags(t.Context(), m.mirror, m.secret)).To(ConsistOf(want))
	})

	for name, secret := range map[string][]byte{"a wrong password": secretFor(server.host, "wrong"), "no login": []byte(`{"auths":{}}`)} {
		t.Run(name+" is refused, and makes nothing missing", func(t *testing.T) {
			g, imageRef, stranger := NewWithT(t), m.atMirror(t, "cut"), newWorkstation(t, m.ca, server.host)
			writeFile(t, stranger.home, "secret.json", secret)
			g.Expect(stranger.pull(t, imageRef)).NotTo(Succeed())
			g.Expect(errorOf(client.GetManifest(t.Context(), imageRef, m.secret))).To(Succeed())
			g.Expect(errorOf(client.GetManifest(t.Context(), imageRef, secret))).To(MatchError(metadata.ErrUnauthorized))
			report, status := stranger.run(t, releasemeta, "check", imageRef, "-a", "secret.json")
			g.Expect(status).To(Equal(1), report)
			g.Expect(report).To(ContainSubstring("0 missing, 1 unknown"))
		})
	}

	t.Run("a release that skopeo pushed is present", func(t *testing.T) {
		g, plain, deep := NewWithT(t), m.check(t, release.CheckOptions{}), m.check(t, release.CheckOptions{Deep: true})
		g.Expect(m.pull(t, m.mirror+":"+releaseVersion)).To(Succeed())
		g.Expect([]release.Status{plain.Status(), deep.Status()}).To(HaveEach(release.Present), "%+v\n%+v", plain, deep)
		g.Expect(plain.Warnings).To(ConsistOf(ContainSubstring(rangeWarning)))
		g.Expect(deep.Warnings).To(BeEmpty())
	})

	t.Run("a file that is gone is missing, and oc alone mends it", func(t *testing.T) {
		g := NewWithT(t)
		must(0, os.Remove(server.blobFile(m.manifestOf(t, "removed").Layers[1].Digest)))
		g.Expect(m.pull(t, m.atMirror(t, "removed"))).NotTo(Succeed())
		report, status := m.checkWith(t, releasemeta, "--deep")
		g.Expect(status).To(Equal(exitMissing), report)
		g.Expect(report).NotTo(ContainSubstring("corrupt"))
		g.Expect(m.repairLines()).To(ConsistOf(m.repairLineFor(t, "removed")))
		m.mirrorAsAdvised(t, report)
		m.expectMended(t, releasemeta, "removed")
	})

	t.Run("only a deep check finds a file that is cut short, and the advice mends it", func(t *testing.T) {
		g, layer := NewWithT(t), m.manifestOf(t, "cut").Layers[1]
		must(0, os.Truncate(server.blobFile(layer.Digest), layer.Size/2))
		g.Expect(m.pull(t, m.atMirror(t, "cut"))).NotTo(Succeed())
		report, status := m.checkWith(t, releasemeta)
		g.Expect(status).To(BeZero(), report)
		g.Expect(report).To(ContainSubstring(rangeWarning))

		report, status = m.checkWith(t, releasemeta, "--deep")
		g.Expect(status).To(Equal(exitMissing), report)
		g.Expect(m.repairLines()).To(ConsistOf(m.repairLineFor(t, "cut")))
		removeAsAdvised(t, report, "Gitea", storage)
		m.mirrorAsAdvised(t, report)
		m.expectMended(t, releasemeta, "cut")
	})

	t.Run("the advice mends wrong bytes, which oc alone leaves", func(t *testing.T) {
		g := NewWithT(t)
		for _, file := range []string{
			server.blobFile(m.manifestOf(t, "flipped").Layers[1].Digest),
			server.blobFile(m.manifestOf(t, "config").Config.Digest),
			server.blobFile(m.manifestOf(t, "manifest").Descriptor.Digest),
		} {
			must(0, os.WriteFile(file, flipDigit(must(os.ReadFile(file))), 0o600))
		}
		report, _ := m.checkWith(t, releasemeta, "--deep")
		m.mirrorAsAdvised(t, report)
		report, _ = m.checkWith(t, releasemeta, "--deep")
		g.Expect(corruptParts(t, report)).To(HaveLen(3))

		removeAsAdvised(t, report, "Gitea", storage)
		m.mirrorAsAdvised(t, report)
		m.expectMended(t, releasemeta, "flipped", "config", "manifest")
	})
}
