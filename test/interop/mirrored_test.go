//go:build interop

package interop_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
	"github.com/releasemeta/releasemeta/release"
)

const (
	// releaseRepository starts with the user's name, since Gitea takes that for the owner.
	releaseRepository = user + "/release"
	releaseVersion    = "4.18.3"
	repairList        = "to-mend.txt"
)

// mirroredRelease is a release that a rule leads from a source to a mirror, and a workstation to check it from.
// Neither registry has it until it is pushed.
type mirroredRelease struct {
	*workstation
	origin *fake.Registry
	// source and mirror are repositories, and imageRef is the release's pinned name at the source.
	source, mirror, imageRef string
	// tags are the components' and then the release's, as [pushThrough] takes them.
	tags  []string
	rules []byte
}

func newMirroredRelease(t *testing.T, ca []byte, sourceHost, mirrorHost string, components ...string) *mirroredRelease {
	m := &mirroredRelease{
		workstation: newWorkstation(t, ca, sourceHost, mirrorHost), origin: fake.NewRegistry(),
		source: sourceHost + "/" + releaseRepository, mirror: mirrorHost + "/" + releaseRepository,
	}
	m.imageRef = m.source + "@" + string(m.origin.AddRelease(m.source+":"+releaseVersion, fake.Release{Version: releaseVersion, Components: components}))
	m.origin.Copy(m.source, m.mirror)
	for _, component := range components {
		m.tags = append(m.tags, releaseRepository+":"+releaseVersion+"-"+component)
	}
	m.tags = append(m.tags, releaseRepository+":"+releaseVersion)
	m.rules = fmt.Appendf(nil, "imageDigestSources: [{source: %q, mirrors: [%q]}]", m.source, m.mirror)
	writeFile(t, m.home, "rules.yaml", m.rules)
	return m
}

// fillMirror has skopeo copy each tag from the source.
func (m *mirroredRelease) fillMirror(t *testing.T) {
	for _, tag := range m.tags {
		tag = strings.TrimPrefix(tag, releaseRepository)
		must(0, m.skopeoCopy(t, "docker://"+m.source+tag, "docker://"+m.mirror+tag))
	}
}

func dozenComponents() (names []string) {
	for i := range 12 {
		names = append(names, fmt.Sprint("component-", i))
	}
	return names
}

func (m *mirroredRelease) manifestOf(t *testing.T, component string) *metadata.Manifest {
	return must(m.origin.Client().GetManifest(t.Context(), m.source+":"+releaseVersion+"-"+component, nil))
}

// atMirror returns the name that a node would pull a component by.
func (m *mirroredRelease) atMirror(t *testing.T, component string) string {
	return m.mirror + "@" + string(m.manifestOf(t, component).Descriptor.Digest)
}

// check calls the library, with a new client.
func (m *mirroredRelease) check(t *testing.T, options release.CheckOptions) *release.Report {
	rules := must(mirror.New(must(mirror.Parse(m.rules))...))
	client := must(registryclient.New(registryclient.WithCABundle(m.ca)))
	defer client.CloseIdleConnections()
	return must(release.Check(t.Context(), client.ForMirrors(rules), rules, m.imageRef, m.secret, options))
}

// checkWith runs the command.
func (m *mirroredRelease) checkWith(t *testing.T, releasemeta string, flags ...string) (report string, status int) {
	args := []string{"release", "check", m.imageRef, "--mirrors", "rules.yaml", "-a", "secret.json", "--repair-list", repairList}
	return m.run(t, releasemeta, append(args, flags...)...)
}

func (m *mirroredRelease) repairLineFor(t *testing.T, component string) string {
	d := m.manifestOf(t, component).Descriptor.Digest
	return fmt.Sprintf("%s@%s=%s:repair-%s", m.source, d, m.mirror, d.Encoded())
}

func (m *mirroredRelease) repairLines() []string {
	return strings.Fields(string(must(os.ReadFile(filepath.Join(m.home, repairList)))))
}

func (m *mirroredRelease) blob(t *testing.T, component string, listed ocispec.Descriptor) []byte {
	reader := must(m.manifestOf(t, component).Blobs.Open(t.Context(), listed))
	defer reader.Close()
	return must(io.ReadAll(reader))
}

// expectMended has a deep check pass the release, and skopeo pull the components that were damaged.
func (m *mirroredRelease) expectMended(t *testing.T, releasemeta string, components ...string) {
	g := NewWithT(t)
	report, status := m.checkWith(t, releasemeta, "--deep")
	g.Expect(status).To(BeZero(), report)
	for _, component := range components {
		g.Expect(m.pull(t, m.atMirror(t, component))).To(Succeed())
	}
}
