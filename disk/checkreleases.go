package disk

import (
	"bytes"
	"cmp"
	"compress/flate"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/signing"
	"github.com/releasemeta/releasemeta/metadata"
)

const (
	signaturesDir = "signatures"
	payloadsDir   = "hold-release"
	graphsDir     = payloadsDir + "/cincinnati-graph-data"
)

// plannedRelease is a release that the push will send.
type plannedRelease struct {
	// source is its name at the source, which has a digest unless it was configured by tag.
	source metadata.Reference
	// version is empty if no graph names it.
	version string
	// mayBeUnsigned says that it was configured by name, so that the push can be told to ignore its signature.
	mayBeUnsigned bool
}

func (a *archiveCheck) checkReleases() {
	checked := map[digest.Digest]bool{}
	for _, planned := range a.planReleases() {
		if d := planned.source.Digest; !checked[d] {
			checked[d] = true
			a.checkRelease(planned)
		}
	}
}

// planReleases returns the releases that the configuration picks, and any other that this run wrote. Those lie
// between two channels, on a path that oc-mirror has chosen.
func (a *archiveCheck) planReleases() (planned []plannedRelease) {
	platform := a.config.Mirror.Platform
	if platform.Release != "" {
		return a.planNamedRelease(platform.Release)
	}
	architectures := platform.Architectures
	if len(platform.Platforms) > 0 {
		architectures = []string{"multi"}
	} else if len(architectures) == 0 {
		architectures = []string{"amd64"}
	}
	for _, architecture := range architectures {
		for _, channel := range platform.Channels {
			graph, ok := readFile(a, path.Join(graphsDir, architecture+"-"+channel.Name+".json"), parseSavedGraph)
			if !ok {
				continue
			}
			picked := graph.pick(channel)
			for n, node := range graph.Nodes {
				if source := node.source; picked[n] || a.carries(source.Digest) && a.signatureOf(source.Digest) != "" {
					planned = append(planned, plannedRelease{source: source, version: node.Version.String()})
				}
			}
		}
	}
	return planned
}

func (a *archiveCheck) planNamedRelease(name string) []plannedRelease {
	source, err := metadata.ParseReference(strings.TrimPrefix(name, "docker://"))
	if err != nil {
		a.lacks(err, "its configuration's release: %v", err)
		return nil
	}
	if source.Digest == "" {
		a.warn("%s names its release by a tag, which the push looks up at %s: where that cannot be reached, give the push a configuration with its digest", a.run.name, source.Registry)
		source.Digest = a.releaseWithTag(source.Tag)
	}
	if source.Digest == "" {
		a.check(Image{Kind: ReleaseImage, Image: name, Location: metadata.Reference{Repository: releasesRepository, Tag: source.Tag}})
		return nil
	}
	return []plannedRelease{{source: source, mayBeUnsigned: true}}
}

// releaseWithTag also finds a release that is stored under another tag than its source's, if the archive carries no other.
func (a *archiveCheck) releaseWithTag(tag string) digest.Digest {
	if d, err := a.run.storage.resolve(releasesRepository, tag); err == nil {
		return d
	}
	var carried []digest.Digest
	for _, other := range a.run.storage.tags(releasesRepository) {
		_, isSignature := signing.SignedDigest(other)
		if d, err := a.run.storage.resolve(releasesRepository, other); err == nil && !isSignature && a.carries(d) {
			carried = append(carried, d)
		}
	}
	if len(carried) != 1 {
		return ""
	}
	return carried[0]
}

// signatureOf returns the name of the file that the push takes for a release's signature, or "".
func (a *archiveCheck) signatureOf(d digest.Digest) string {
	for _, name := range a.run.list(workingDir, signaturesDir) {
		if strings.Contains(name, d.Encoded()) {
			return name
		}
	}
	return ""
}

// tagOfRelease returns the tag that a release is stored under: the one that its signature gives, or else its digest.
func (a *archiveCheck) tagOfRelease(planned plannedRelease, signature string) string {
	d := planned.source.Digest
	if tag, ok := strings.CutSuffix(signature, "-"+signing.DigestKey(d)); ok {
		return tag
	}
	for _, tag := range a.run.storage.tags(releasesRepository) {
		if stored, _ := a.run.storage.resolve(releasesRepository, tag); stored == d {
			return tag
		}
	}
	return cmp.Or(planned.version, d.Encoded())
}

func (a *archiveCheck) checkRelease(planned plannedRelease) {
	d := planned.source.Digest
	signature := a.signatureOf(d)
	release := Release{Version: planned.version, Tag: a.tagOfRelease(planned, signature), Digest: d, Status: Present}
	faultsBefore := len(a.report.Faults)
	switch {
	case signature != "":
		_, release.Signed = readFile(a, path.Join(signaturesDir, signature), checkIsOpenPGP)
	case planned.mayBeUnsigned:
		a.warn("the release %s has no signature, so the push needs --ignore-release-signature", printable.Short(release.Tag))
	default:
		a.lacks(fs.ErrNotExist, "the push needs the signature of %s in %s/%s, which is not there", release.Tag, workingDir, signaturesDir)
	}
	components, version := a.readComponents(release.Tag)
	if version != "" && planned.version != "" && version != planned.version {
		a.lacks(nil, "a graph in %s/%s is damaged: it calls the release %s %s", workingDir, graphsDir, version, planned.version)
	}
	release.Version = cmp.Or(version, release.Version, release.Tag)

	stored := metadata.Reference{Repository: releasesRepository, Tag: release.Tag, Digest: d}
	image := Image{Kind: ReleaseImage, Name: release.Version, Image: planned.source.Name() + ":" + release.Tag, Location: stored}
	if !a.isBlocked(image) {
		a.platforms[image.Image] = a.config.Mirror.Platform.Platforms
		i := a.start(image, false)
		release.Architectures, release.Status = i.architectures(), a.finish(i)
	}
	for _, c := range components {
		stored := storedAs(c.image, sharedRepository, release.Tag+"-"+c.name)
		a.platforms[c.image] = a.config.Mirror.Platform.Platforms
		release.Status = release.Status.worse(a.check(Image{Kind: ComponentImage, Name: release.Version + " " + c.name, Image: c.image, Location: stored}))
	}
	for _, f := range a.report.Faults[faultsBefore:] {
		release.Status = release.Status.worse(f.Status)
	}
	a.report.Releases = append(a.report.Releases, release)
}

// checkIsOpenPGP finds a file that is zeroed or cut. Verifying it is for package signature.
func checkIsOpenPGP(content []byte) (struct{}, error) {
	const packetBit, shortest = 0x80, 200
	isWhole := len(content) >= shortest && content[0]&packetBit != 0
	// Red Hat's and gpg's are one compressed packet of no stated length.
	if deflated, ok := bytes.CutPrefix(content, []byte{0xa3, 1}); ok {
		_, err := io.Copy(io.Discard, io.LimitReader(flate.NewReader(bytes.NewReader(deflated)), signing.MaxSignatureSize))
		isWhole = isWhole && err == nil
	}
	if !isWhole || bytes.HasSuffix(content, make([]byte, 16)) {
		return struct{}{}, errors.New("it is not a whole OpenPGP message")
	}
	return struct{}{}, nil
}

type component struct{ name, image string }

func componentsIn(references *payload.References) (components []component) {
	for n := range references.Spec.Tags {
		if tag := &references.Spec.Tags[n]; tag.Image() != "" {
			components = append(components, component{tag.Name, tag.Image()})
		}
	}
	return components
}

// readComponents reads the copy of a payload's files that the push goes by.
func (a *archiveCheck) readComponents(tag string) (components []component, version string) {
	// The directory is named for the repository in the signature, or for a release without one is that and "@sha256".
	dir := path.Join(payloadsDir, "ocp-release", tag)
	for _, name := range a.run.list(workingDir, payloadsDir) {
		if _, err := a.run.stat(workingDir, payloadsDir, name, tag, payload.ReferencesPath); err == nil {
			dir = path.Join(payloadsDir, name, tag)
		}
	}
	if references, ok := readFile(a, path.Join(dir, payload.ReferencesPath), payload.ParseReferences); ok {
		components, version = componentsIn(references), references.Name()
	}
	if a.config.Mirror.Platform.KubeVirtContainer {
		if bootImages, ok := readFile(a, path.Join(dir, payload.BootImagesPath), payload.ParseBootImages); ok {
			components = append(components, a.kubeVirtDisks(tag, bootImages.Default)...)
		}
	}
	return components, version
}

// kubeVirtDisks returns the container disks that were mirrored. Versions of oc-mirror differ in which architectures they
// take, so the tags decide, and there must be one.
func (a *archiveCheck) kubeVirtDisks(releaseTag string, stream *payload.Stream) (disks []component) {
	const name = "kube-virt-container"
	var absent []component
	for _, disk := range stream.KubeVirtDisks() {
		absent = append(absent, component{name, disk.Image})
		for _, c := range []component{{name, disk.Image}, {name + "-" + disk.Architecture, disk.Image}} {
			if stored, err := a.run.storage.resolve(sharedRepository, releaseTag+"-"+c.name); err == nil && strings.HasSuffix(c.image, "@"+string(stored)) {
				disks = append(disks, c)
			}
		}
	}
	if len(disks) == 0 && len(absent) > 0 {
		return absent[len(absent)-1:] // x86_64 sorts last.
	}
	return disks
}
