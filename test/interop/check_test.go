//go:build interop

package interop_test

import (
	"encoding/base64"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/fake"
	"github.com/releasemeta/releasemeta/internal/signing"
	"github.com/releasemeta/releasemeta/metadata"
	"github.com/releasemeta/releasemeta/mirror"
	"github.com/releasemeta/releasemeta/registryclient"
	"github.com/releasemeta/releasemeta/release"
)

var damageSeed = flag.Uint64("damage-seed", 1, "the seed for the damage that is done to registries")

func (r *realRegistry) storage(elements ...string) string {
	return filepath.Join(filepath.Dir(r.config), "data/docker/registry/v2", filepath.Join(elements...))
}

func (r *realRegistry) blobFile(d digest.Digest) string {
	return r.storage("blobs/sha256", d.Encoded()[:2], d.Encoded(), "data")
}

// unlink takes a manifest or a blob out of one repository.
func (r *realRegistry) unlink(repository string, d digest.Digest) {
	for _, kind := range []string{"_layers", "_manifests/revisions"} {
		must(0, os.RemoveAll(r.storage("repositories", repository, kind, "sha256", d.Encoded())))
	}
}

func (r *realRegistry) rewrite(d digest.Digest, change func([]byte) []byte) {
	must(0, os.WriteFile(r.blobFile(d), change(must(os.ReadFile(r.blobFile(d)))), 0o600))
}

// flipDigit keeps a file's length, and keeps JSON valid.
func flipDigit(data []byte) []byte {
	at := len(data) / 2
	if found := regexp.MustCompile(`sha256:\d`).FindIndex(data); found != nil {
		at = found[1] - 1
	}
	data[at] ^= 1
	return data
}

// twoRegistries have one login and one file of CAs for both.
type twoRegistries struct {
	*workstation
	both []*realRegistry
}

func startTwoRegistries(t *testing.T) *twoRegistries {
	a, b := startRegistry(t, "127.0.0.1"), startRegistry(t, "127.0.0.1")
	return &twoRegistries{newWorkstation(t, slices.Concat(a.ca, b.ca), a.host, b.host), []*realRegistry{a, b}}
}

// partsOf returns the digests of an image's manifests and blobs, the top manifest first.
func partsOf(t *testing.T, origin *fake.Registry, imageRef string) []digest.Digest {
	m := must(origin.Client().GetManifest(t.Context(), imageRef, nil))
	parts := []digest.Digest{m.Descriptor.Digest}
	for _, listed := range m.References() {
		if at := m.Ref; m.IsIndex() {
			at.Digest = listed.Digest
			parts = append(parts, partsOf(t, origin, at.String())...)
		} else {
			parts = append(parts, listed.Digest)
		}
	}
	return parts
}

func TestTheCheckAgreesWithSkopeoOnDamagedMirrors(t *testing.T) {
	t.Parallel()
	const source, images = "source.invalid/ocp", 48
	g, s, origin, random := NewWithT(t), startTwoRegistries(t), fake.NewRegistry(), rand.New(rand.NewPCG(*damageSeed, 0))
	conf := fmt.Sprintf("[[registry]]\nlocation = %q\nblocked = true\n", source)
	for _, r := range s.both {
		conf += fmt.Sprintf("[[registry.mirror]]\nlocation = '%s/ocp'\npull-from-mirror = 'digest-only'\n", r.host)
	}
	writeFile(t, s.home, ".config/containers/registries.conf", []byte(conf))

	var names []string
	// onlyHashingShows has the images with damage that leaves a blob's length as it was.
	onlyHashingShows := map[string]bool{}
	for i := range images {
		repository := fmt.Sprint("ocp/image-", i)
		imageFor := func(architecture string) fake.Image {
			return fake.Image{Platform: architecture, Docker: i%2 == 0, Files: map[string]string{"name": repository + architecture}}
		}
		var top digest.Digest
		for _, r := range s.both {
			if i%3 == 0 {
				top = origin.AddImage(r.host+"/"+repository+":v1", imageFor("arm64"))
			} else {
				top = origin.AddIndex(r.host+"/"+repository+":v1", imageFor("amd64"), imageFor("arm64"))
			}
			r.push(origin, repository+":v1")
		}
		name := fmt.Sprintf("source.invalid/%s@%s", repository, top)
		names = append(names, name)
		for _, r := range s.both {
			parts := partsOf(t, origin, r.host+"/"+repository+":v1")
			switch part := parts[random.IntN(len(parts))]; random.IntN(8) {
			case 0, 1:
				r.unlink(repository, top)
			case 2, 3:
				r.unlink(repository, part)
			case 4:
				r.rewrite(part, flipDigit)
				onlyHashingShows[name] = true
			case 5:
				r.rewrite(part, func(data []byte) []byte { return data[:len(data)/2] })
			}
		}
	}

	rules := must(mirror.New(must(mirror.Parse([]byte(conf)))...))
	modes := []struct {
		skopeo        []string
		platforms     []ocispec.Platform
		deep, shallow []release.ImageReport
	}{{skopeo: []string{"copy", "--all"}}, {skopeo: []string{"--override-arch=arm64", "copy"}, platforms: []ocispec.Platform{{Architecture: "arm64"}}}}
	check := func(options release.CheckOptions) []release.ImageReport {
		client := must(registryclient.New(registryclient.WithCABundle(s.ca)))
		defer client.CloseIdleConnections()
		return must(release.CheckImages(t.Context(), client, rules, names, s.secret, options)).Components
	}
	// The registry answers 500 for a manifest that is cut, which each check waits a minute for.
	var checks sync.WaitGroup
	for i := range modes {
		mode := &modes[i]
		checks.Go(func() { mode.deep = check(release.CheckOptions{Deep: true, Platforms: mode.platforms}) })
		checks.Go(func() { mode.shallow = check(release.CheckOptions{Platforms: mode.platforms}) })
	}
	checks.Wait()
	for _, mode := range modes {
		deep, shallow, outcomes := mode.deep, mode.shallow, map[string]int{}
		for i, name := range names {
			args := slices.Concat([]string{"--insecure-policy"}, mode.skopeo, []string{"--authfile=secret.json", "docker://" + name, "dir:" + t.TempDir()})
			output, status := s.run(t, program(t, "skopeo"), args...)
			g.Expect(deep[i].Status == release.Present).To(Equal(status == 0), "%v\n%s", deep[i], output)
			if !onlyHashingShows[name] {
				g.Expect(shallow[i].Status == release.Present).To(Equal(status == 0), "%v\n%s", shallow[i], output)
			}
			outcomes[fmt.Sprint(deep[i].Status, " ", deep[i].Location.Registry)]++
		}
		t.Log(mode.skopeo, outcomes)
		g.Expect(outcomes).To(And(HaveKey("present "+s.both[0].host), HaveKey("present "+s.both[1].host), HaveKey("missing ")))
	}
}

func TestOCMendsAMirrorWithTheRepairList(t *testing.T) {
	t.Parallel()
	const repository = "ocp/release"
	g, s, origin, signer := NewWithT(t), startTwoRegistries(t), fake.NewRegistry(), fake.NewSigner("vendor")
	source, mirrored := s.both[0], s.both[1]
	name := source.host + "/" + repository
	policy := fmt.Sprintf("{kind: ClusterImagePolicy, spec: {scopes: [%q], policy: {rootOfTrust: {policyType: PublicKey, publicKey: {keyData: %s}}}}}",
		name, base64.StdEncoding.EncodeToString(signer.PEMKey()))
	components := []string{"whole", "absent", "childless", "layerless", "corrupt", "unsigned"}
	origin.AddRelease(name+":4.21.0", fake.Release{
		Version: "4.21.0", Platforms: []string{"amd64", "arm64"}, Components: components, Files: map[string]string{"release-manifests/policy.yaml": policy},
	})
	arm := map[string]*metadata.Image{}
	var tags []string
	for _, component := range append(components, "") {
		tag := strings.TrimSuffix(":4.21.0-"+component, "-")
		origin.AddSignatures(name+tag, signer)
		arm[component] = must(origin.Client().GetMetadata(t.Context(), name+tag, nil, metadata.ForPlatform(ocispec.Platform{Architecture: "arm64"})))
		tags = append(tags, repository+tag)
		for _, entry := range arm[component].Index.Manifests {
			tags = append(tags, repository+":"+signing.SigstoreTag(entry.Digest))
		}
	}
	origin.Copy(name, mirrored.host+"/"+repository)
	source.push(origin, tags...)
	mirrored.push(origin, tags...)

	mirrored.unlink(repository, arm[""].Manifest.Config.Digest)
	mirrored.unlink(repository, arm["absent"].Index.Descriptor.Digest)
	mirrored.unlink(repository, arm["childless"].Manifest.Descriptor.Digest)
	mirrored.unlink(repository, arm["layerless"].Manifest.Layers[1].Digest)
	mirrored.rewrite(arm["corrupt"].Manifest.Layers[1].Digest, flipDigit)
	must(0, os.RemoveAll(mirrored.storage("repositories", repository, "_manifests/tags", signing.SigstoreTag(arm["unsigned"].Manifest.Descriptor.Digest))))

	rules := writeFile(t, s.home, "rules.yaml", fmt.Appendf(nil, "imageDigestSources: [{source: %q, mirrors: [%q]}]", name, mirrored.host+"/"+repository))
	releasemeta := newTools(t, s.secret, s.ca).releasemeta
	check := func() (string, int) {
		return s.run(t, releasemeta, "release", "check", name+":4.21.0", "--mirrors", rules, "--mirror-tags", "-a", "secret.json",
			"--deep", "--require-signatures", "--repair-list", "to mend.txt")
	}
	report, status := check()
	t.Log(report)
	g.Expect(report).To(HaveSuffix("1 of 7 images present, 6 missing, 0 unknown\n"))
	g.Expect(status).To(Equal(3))

	s.mirrorAsAdvised(t, report)
	report, _ = check()
	g.Expect(report).To(HaveSuffix("6 of 7 images present, 1 missing, 0 unknown\n"), "oc leaves what is corrupt")
	removeAsAdvised(t, report, "distribution", mirrored.storage())

	s.mirrorAsAdvised(t, report)
	report, status = check()
	g.Expect(status).To(BeZero(), report)
}
