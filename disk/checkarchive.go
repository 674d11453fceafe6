package disk

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/internal/signing"
	"github.com/releasemeta/releasemeta/metadata"
)

// cacheAddress stands for oc-mirror's own registry, whose names blockedImages are matched against too.
const cacheAddress = "localhost:55000/"

// archiveCheck goes through an archive as oc-mirror's push would.
type archiveCheck struct {
	*checker
	run     *run
	config  *configuration
	blocked []*regexp.Regexp
	// platforms has the filters for each name at the source. Those of all entries that lead to an image add up.
	platforms map[string][]platformFilter
	// statuses has each tag that has been checked, and reached each manifest.
	statuses map[metadata.Reference]Status
	reached  map[digest.Digest]bool
	// hasSignatures says that the run copied sigstore signatures. Otherwise their tags are left from other runs.
	hasSignatures bool
}

func (c *checker) checkArchive(r *run) {
	config, err := r.configuration()
	a := &archiveCheck{
		checker: c, run: r, config: config,
		platforms: map[string][]platformFilter{}, statuses: map[metadata.Reference]Status{}, reached: map[digest.Digest]bool{},
	}
	if err != nil {
		a.lacks(err, "%v", err)
	}
	faults, warnings := r.nameFaults(c.store)
	for _, f := range faults {
		c.addFault(f)
	}
	c.report.Warnings = append(c.report.Warnings, warnings...)
	for _, blocked := range config.Mirror.BlockedImages {
		if pattern, err := regexp.Compile(blocked.Name); err == nil { // oc-mirror ignores one that does not compile.
			a.blocked = append(a.blocked, pattern)
		}
	}
	a.hasSignatures = a.carriesSignatures()

	catalogs := a.readCatalogs()
	for _, image := range config.Mirror.AdditionalImages {
		a.platforms[image.Name] = append(a.platforms[image.Name], image.Platforms...)
	}
	a.checkReleases()
	if config.Mirror.Platform.Graph {
		a.check(Image{Kind: GraphImage, Image: "openshift/graph-image:latest", Location: metadata.Reference{Repository: "openshift/graph-image", Tag: "latest"}})
	}
	for _, catalog := range catalogs {
		a.checkCatalog(catalog)
	}
	for _, image := range config.Mirror.AdditionalImages {
		a.check(Image{Kind: OtherImage, Image: image.Name, Location: storedAs(image.Name, image.TargetRepo, image.TargetTag)})
	}
	configured := len(a.statuses)
	a.checkCarried()

	if helm := config.Mirror.Helm; len(helm.Repositories)+len(helm.Local) > 0 {
		c.warn("%s has Helm charts, which were not read: only those of their images that it carries were checked", r.name)
	} else if configured == 0 && len(c.report.Faults) == 0 {
		c.warn("the configuration of %s names nothing, so only the images that it carries were checked", r.name)
	}
}

// lacks reports a file that the push needs, and that is absent or of no use.
func (a *archiveCheck) lacks(err error, format string, args ...any) {
	var found faults
	found.addFailure(a.run.name+": "+printable.Text(fmt.Sprintf(format, args...)), err, copyArchiveAgain)
	if a.store.faults.unreadable && errors.Is(err, fs.ErrNotExist) {
		return // It may be in the tar that could not be read.
	}
	a.addFault(found.certain[0])
}

// readFile returns a file in working-dir, parsed. If it cannot, it reports that, and ok is false.
func readFile[T any](a *archiveCheck, name string, parse func([]byte) (T, error)) (parsed T, ok bool) {
	const maxSize = 64 << 20
	f, err := a.run.stat(workingDir, name)
	var content []byte
	if err == nil {
		content, err = f.read("file", maxSize)
	}
	if err == nil {
		parsed, err = parse(content)
	}
	if errors.Is(err, fs.ErrNotExist) {
		a.lacks(err, "the push needs %s/%s, which is not there", workingDir, name)
	} else if err != nil {
		a.lacks(err, "the push needs %s/%s, which cannot be read: %v", workingDir, name, err)
	}
	return parsed, err == nil
}

func (a *archiveCheck) isBlocked(image Image) bool {
	source, stored := strings.TrimPrefix(image.Image, "docker://"), cacheAddress+image.Location.Repository+":"+image.Location.Tag
	return slices.ContainsFunc(a.blocked, func(p *regexp.Regexp) bool { return p.MatchString(source) || p.MatchString(stored) })
}

// check checks an image that the push will send, unless it has been checked or is blocked.
func (a *archiveCheck) check(image Image) Status {
	if status, known := a.statuses[tagOf(image.Location)]; known || a.isBlocked(image) {
		return cmp.Or(status, Present)
	}
	return a.finish(a.start(image, false))
}

func tagOf(at metadata.Reference) metadata.Reference {
	return metadata.Reference{Repository: at.Repository, Tag: at.Tag}
}

// start checks an image and its signatures. More may be added before it is finished.
func (a *archiveCheck) start(image Image, mayBeSparse bool) *imageCheck {
	at := image.Location
	i := a.newImageCheck(need{Image: image, in: linkedSource{a.checker, a.run.storage, at.Repository, a.run}, platforms: a.platforms[image.Image], mayBeSparse: mayBeSparse})
	d, err := a.run.storage.resolve(at.Repository, at.Tag)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		i.fail("", "image", a.store.notFound("there is no such tag"))
	case err != nil:
		i.fail("", "image", err)
	case at.Digest != "" && at.Digest != d && !a.isSharedTag(at):
		i.fail("", "image", &failure{metadata.ErrNotFound, errclass.ErrCorrupt, fmt.Sprintf("the tag leads to %s, and not to %s", d, printable.Short(string(at.Digest)))})
	default:
		i.Location.Digest = d
		i.walk(d, "", nil, 0)
	}
	for _, signed := range i.found {
		a.reached[signed] = true
		if signature, err := a.run.storage.resolve(at.Repository, signing.SigstoreTag(signed)); a.hasSignatures && !errors.Is(err, fs.ErrNotExist) {
			i.fail(signed, "signature", err)
			if err == nil {
				i.walk(signature, "signature ", nil, 0)
			}
		}
	}
	return i
}

// isSharedTag reports whether the archive pins a tag to several digests, as two bundles may. oc-mirror copies each in
// turn, so the tag is left at any one of them.
func (a *archiveCheck) isSharedTag(at metadata.Reference) bool {
	source := linkedSource{a.checker, a.run.storage, at.Repository, a.run}
	isNamedByDigest := at.Tag == signing.DigestKey(at.Digest)
	return at.Digest.Validate() == nil && !isNamedByDigest && kindAt(at) == OtherImage && source.checkLink(want{digest: at.Digest}) == nil
}

func (a *archiveCheck) finish(i *imageCheck) Status {
	a.statuses[tagOf(i.Location)] = i.Status
	return i.done()
}

// carries reports whether a digest's content is in the archive's own tars, and so belongs to an image of this run.
func (a *archiveCheck) carries(d digest.Digest) bool {
	files, _ := dataIn(a.run.storage.tops, d)
	return len(files) > 0
}

// eachTag yields every tag, in order.
func (a *archiveCheck) eachTag(yield func(metadata.Reference) bool) {
	for _, repository := range slices.Sorted(maps.Keys(a.run.storage.repositories)) {
		for _, tag := range a.run.storage.tags(repository) {
			if !yield(metadata.Reference{Repository: repository, Tag: tag}) {
				return
			}
		}
	}
}

// carriesSignatures is false for a run with --remove-signatures.
func (a *archiveCheck) carriesSignatures() bool {
	for at := range a.eachTag {
		if _, isSignature := signing.SignedDigest(at.Tag); !isSignature {
			continue
		}
		if d, err := a.run.storage.resolve(at.Repository, at.Tag); err == nil {
			if wasSent, _ := a.run.history.lists(d); wasSent || a.carries(d) {
				return true
			}
		}
	}
	return false
}

// checkCarried checks the images that this run wrote and that the configuration did not lead to, such as a Helm
// chart's. Every other tag that is left is one of another run's, since an archive has all of the cache's.
func (a *archiveCheck) checkCarried() {
	for at := range a.eachTag {
		_, isSignature := signing.SignedDigest(at.Tag)
		if _, known := a.statuses[at]; known || isSignature {
			continue
		}
		if d, err := a.run.storage.resolve(at.Repository, at.Tag); err == nil && !a.reached[d] && a.carries(d) {
			a.finish(a.start(Image{Kind: kindAt(at), Image: at.String(), Location: at}, true))
		}
	}
}

func kindAt(at metadata.Reference) Kind {
	switch {
	case at.Repository == releasesRepository:
		return ReleaseImage
	case at.Repository == sharedRepository:
		return ComponentImage
	case strings.HasSuffix("/"+at.Repository, "/openshift/graph-image"):
		return GraphImage
	}
	return OtherImage
}
