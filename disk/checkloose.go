package disk

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/layers"
	"github.com/releasemeta/releasemeta/internal/payload"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/resolve"
	"github.com/releasemeta/releasemeta/internal/signing"
	"github.com/releasemeta/releasemeta/metadata"
)

// looseCheck goes through the images that are in no archive, where nothing says what should be there.
type looseCheck struct {
	*checker
	// statuses has each image that has been checked, and each manifest that one of those lists.
	statuses map[digest.Digest]Status
}

func (c *checker) checkLoose(storages []storageFolders) {
	l := &looseCheck{checker: c, statuses: map[digest.Digest]Status{}}
	var releases []*imageCheck
	start := len(c.report.Images)
	add := func(n need, err error) {
		n.Kind = kindAt(n.Location)
		i := l.check(n, err)
		if payload.IsReleaseTag(n.Location.Tag) && len(i.images) > 0 {
			releases = append(releases, i)
		}
	}
	for _, storage := range storages {
		// oc-mirror's cache does not say which platforms were left out of it.
		mayBeSparse := slices.ContainsFunc(storage.tops, isCache)
		for _, repository := range slices.Sorted(maps.Keys(storage.repositories)) {
			for _, tag := range storage.tags(repository) {
				if d, err := storage.resolve(repository, tag); !errors.Is(err, fs.ErrNotExist) {
					at := metadata.Reference{Repository: repository, Tag: tag, Digest: d}
					add(need{Image: Image{Image: tagOf(at).String(), Location: at}, in: linkedSource{c, storage, repository, nil}, mayBeSparse: mayBeSparse}, err)
				}
			}
		}
	}
	for _, r := range c.store.repositories {
		l.addTagged(r, add)
	}
	for _, image := range c.store.unnamed {
		if _, isListed := l.statuses[image.digest]; !isListed || image.isInLayout() {
			at := metadata.Reference{Repository: image.in.String(), Digest: image.digest}
			add(need{Image: Image{Image: at.String(), Location: at}, in: heldSource{c, []holder{image.holder}}}, nil)
		}
	}
	kinds := map[digest.Digest]Image{}
	for _, release := range releases {
		l.checkRelease(release, kinds)
	}
	for n := range c.report.Images[start:] {
		image := &c.report.Images[start+n]
		if known, ok := kinds[image.Location.Digest]; ok {
			image.Kind, image.Name = known.Kind, known.Name
		}
	}
}

func (i unnamedImage) isInLayout() bool {
	_, ok := i.holder.(layout)
	return ok
}

// addTagged adds the images of a layout, or of one of oc's directories.
func (l *looseCheck) addTagged(r namedRepository, add func(need, error)) {
	var in holder
	name := r.path
	switch held := r.repository.(type) {
	case *layoutRepository:
		in, name = held.layout, cmp.Or(name, held.layout.String())
	case *fileRepository:
		in = held
	default:
		return
	}
	tags, _ := r.tags() // These two kinds were listed in opening.
	for _, tag := range slices.Sorted(slices.Values(tags)) {
		at := metadata.Reference{Repository: name, Tag: tag}
		n := need{Image: Image{Image: at.String(), Location: at}, in: heldSource{l.checker, []holder{in}}}
		targets, err := r.resolve(tag)
		if len(targets) == 0 {
			add(n, cmp.Or(err, fs.ErrNotExist))
		}
		for _, t := range targets {
			n.Location.Digest = t.digest
			add(n, nil)
		}
	}
}

// check checks an image, unless there is an error in its name. A signature is listed only if it is not whole.
func (l *looseCheck) check(n need, nameErr error) *imageCheck {
	i := l.newImageCheck(n)
	i.fail("", "image", nameErr)
	if nameErr == nil {
		i.walk(n.Location.Digest, "", nil, 0)
	}
	for _, d := range i.found {
		l.statuses[d] = cmp.Or(l.statuses[d], Present).worse(i.Status)
	}
	if _, isSignature := signing.SignedDigest(n.Location.Tag); !isSignature || i.Status != Present {
		i.done()
	}
	return i
}

// checkRelease checks that a release has its components, wherever they are, and records in kinds what each is.
func (l *looseCheck) checkRelease(i *imageCheck, kinds map[digest.Digest]Image) {
	release := Release{Tag: i.Location.Tag, Digest: i.Location.Digest, Architectures: i.architectures(), Status: i.Status}
	if kinds[release.Digest].Kind == ReleaseImage {
		return // It has another tag too.
	}
	components, version, err := l.readComponents(i)
	if layers.IsNoFile(err) || errors.Is(err, payload.ErrNotImageStream) {
		return // Only its tag was like a release's.
	}
	if err != nil && i.Status == Present {
		l.addFault(fault{text: printable.Text(fmt.Sprintf("the components of %s were not looked for: %v", i.Image.Image, err)), unreadable: true})
		release.Status = Unknown
	}
	release.Version = cmp.Or(version, release.Tag)
	kinds[release.Digest] = Image{Kind: ReleaseImage, Name: release.Version}
	for _, c := range components {
		at := storedAs(c.image, "", "")
		image := Image{Kind: ComponentImage, Name: release.Version + " " + c.name, Image: c.image, Location: metadata.Reference{Repository: at.Repository, Digest: at.Digest}}
		if _, known := l.statuses[at.Digest]; !known {
			l.check(need{Image: image, in: heldSource{l.checker, l.store.holders}, mayBeSparse: i.mayBeSparse}, nil)
		}
		kinds[at.Digest], release.Status = image, release.Status.worse(l.statuses[at.Digest])
	}
	signatures, _ := l.store.signaturesIn(l.ctx, l.store.signatures, release.Digest)
	release.Signed = len(signatures) > 0
	l.report.Releases = append(l.report.Releases, release)
}

// readComponents returns the components that any platform's payload lists.
func (l *looseCheck) readComponents(i *imageCheck) (components []component, version string, err error) {
	provider := &resolve.Provider{Store: l.store}
	for _, image := range i.images {
		if image.platform != nil && image.platform.Architecture == "unknown" {
			continue // It is an attestation.
		}
		found, err := provider.GetMetadata(l.ctx, "release@"+string(image.digest), nil)
		if err != nil {
			return nil, "", err
		}
		files, err := layers.Read(l.ctx, found, []string{payload.ReferencesPath}, nil)
		if err != nil {
			return nil, "", err
		}
		references, err := payload.ParseReferences(files[payload.ReferencesPath])
		if err != nil {
			return nil, "", err
		}
		components, version = append(components, componentsIn(references)...), references.Name()
	}
	return components, version, nil
}
