package disk

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/internal/oci"
	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/metadata"
)

// need is an image that must be whole.
type need struct {
	// Image has its kind, its names and its location. If that has a digest, the tag must lead to it.
	Image
	in source
	// platforms, if any, are the only ones that were mirrored.
	platforms []platformFilter
	// mayBeSparse says that nothing records its platforms, so one that the repository never had is left out.
	mayBeSparse bool
}

// source is where the parts of one image are: a repository, a layout, or anywhere.
type source interface {
	// find returns a part's file. The error is fs.ErrNotExist if the source never had it.
	find(want) (file, error)
	// advice says what to do about a part that is absent or damaged.
	advice() string
}

// imageCheck is the walk through one image.
type imageCheck struct {
	*checker
	*need
	// found has the manifests that were reached, for their signatures.
	found []digest.Digest
	// images are the platforms' manifests that were read.
	images []platformManifest
}

type platformManifest struct {
	digest digest.Digest
	*oci.Manifest
	// platform is nil unless an index states it.
	platform *ocispec.Platform
}

func (c *checker) newImageCheck(n need) *imageCheck {
	n.Status = Present
	return &imageCheck{checker: c, need: &n}
}

// done adds the image to the report, and returns its status.
func (i *imageCheck) done() Status {
	i.report.Images = append(i.report.Images, i.Image)
	return i.Status
}

// walk checks a manifest and all that it lists. label starts the names of its parts.
func (i *imageCheck) walk(d digest.Digest, label string, entry *ocispec.Descriptor, depth int) {
	const maxDepth = 4
	part := label + "manifest"
	if entry == nil && label == "" {
		part = "image"
	}
	m, err := i.readManifest(d)
	if errors.Is(err, fs.ErrNotExist) && entry != nil && i.mayBeSparse {
		return
	}
	if label == "" || entry != nil {
		i.found = append(i.found, d)
	}
	switch {
	case err != nil:
		i.fail(d, part, err)
	case !oci.IsIndex(m.MediaType):
		i.checkBlobs(d, m, label)
		if entry != nil {
			i.images = append(i.images, platformManifest{d, m, entry.Platform})
		} else if label == "" {
			i.images = append(i.images, platformManifest{digest: d, Manifest: m})
		}
	case depth == maxDepth || len(i.found)+len(m.Manifests) > 2*oci.MaxIndexEntries:
		i.fail(d, part, invalid("its indexes are nested too deep, or have too many entries"))
	default:
		for n := range m.Manifests {
			if child := &m.Manifests[n]; i.wasMirrored(child.Platform) {
				i.walk(child.Digest, label+labelOf(child), child, depth+1)
			}
		}
	}
}

func labelOf(entry *ocispec.Descriptor) string {
	if !oci.DeclaresPlatform(entry) {
		return ""
	}
	return printable.Short(oci.FormatPlatform(*entry.Platform)) + " "
}

func (n *need) wasMirrored(p *ocispec.Platform) bool {
	return len(n.platforms) == 0 || p == nil || slices.Contains(n.platforms, platformFilter{p.OS, p.Architecture})
}

func (i *imageCheck) readManifest(d digest.Digest) (*oci.Manifest, error) {
	raw, err := i.read(want{digest: d}, "manifest", oci.MaxManifestSize)
	if err != nil {
		return nil, err
	}
	m, err := oci.ParseManifest(raw, "")
	if err != nil {
		return nil, &failure{metadata.ErrInvalidContent, errclass.ErrUnreadManifest, fmt.Sprint(errclass.ErrUnreadManifest, ": ", err)}
	}
	return m, nil
}

// read returns a manifest or a config, verified.
func (i *imageCheck) read(w want, what string, limit int64) ([]byte, error) {
	f, err := i.locate(w)
	if err != nil {
		return nil, err
	}
	if raw, isKept := i.sweep.manifests[f]; isKept {
		return raw, nil
	}
	raw, err := f.read(what, limit)
	if err == nil && w.digest.Algorithm().FromBytes(raw) != w.digest {
		err = mismatch(what, f.tree)
	}
	return raw, err
}

// locate returns a part's file, unless the sweep has found fault with it.
func (i *imageCheck) locate(w want) (file, error) {
	if err := cmp.Or(i.store.usable(i.ctx), w.digest.Validate()); err != nil {
		return file{}, invalid("%v", err)
	}
	f, err := i.in.find(w)
	if err != nil {
		return file{}, err
	}
	return f, i.sweep.blame(f)
}

func (i *imageCheck) checkBlobs(manifest digest.Digest, m *oci.Manifest, label string) {
	config := want{m.Config.Digest, manifest}
	err := i.checkSize(config, m.Config.Size)
	if errors.Is(err, errclass.ErrCorrupt) { // As on a node, a config's digest outranks its listed size.
		_, err = i.read(config, "config", oci.MaxConfigSize)
	}
	i.fail(config.digest, label+"config", err)
	for _, layer := range m.Layers {
		if err := i.checkSize(want{layer.Digest, manifest}, layer.Size); !oci.IsForeign(layer) || !errors.Is(err, fs.ErrNotExist) {
			i.fail(layer.Digest, label+"layer", err)
		}
	}
}

func (i *imageCheck) checkSize(w want, size int64) error {
	f, err := i.locate(w)
	if err == nil && f.size != size {
		return wrongLength(f.tree)
	}
	return err
}

// fail records a part's failure, if there is one.
func (i *imageCheck) fail(d digest.Digest, part string, err error) {
	switch {
	case err == nil:
		return
	case errors.Is(err, errSentEarlier):
		i.SentEarlier, i.earlier[d] = true, true
		return
	case errors.Is(err, fs.ErrNotExist):
		err = i.store.notFound("it is not in the files given")
	}
	at := metadata.Reference{Repository: i.Location.Repository, Digest: d}
	if d == "" {
		at.Tag = i.Location.Tag
	}
	problem := lookup{imageRef: i.Image.Image, ref: at}.fail(err)
	status, advice := Unknown, ""
	if errors.Is(err, metadata.ErrNotFound) || errors.Is(err, errclass.ErrCorrupt) {
		problem.Err, status, advice = metadata.ErrNotFound, Missing, i.in.advice()
	}
	i.Problems, i.Status = append(i.Problems, Problem{at, part, problem}), i.Status.worse(status)
	// Where the drive has a fault, that fault's advice is the one to follow.
	if len(i.store.faults.certain) == 0 {
		i.advise(advice)
	}
}

// architectures returns those of the images that were read.
func (i *imageCheck) architectures() (names []string) {
	for _, image := range i.images {
		if p := i.platformOf(image); p != nil && p.Architecture != "unknown" && !slices.Contains(names, p.Architecture) {
			names = append(names, p.Architecture)
		}
	}
	return names
}

// platformOf returns nil if the image's config is needed, and cannot be read.
func (i *imageCheck) platformOf(image platformManifest) *ocispec.Platform {
	if image.platform != nil {
		return image.platform
	}
	raw, err := i.read(want{image.Config.Digest, image.digest}, "config", oci.MaxConfigSize)
	if err != nil {
		return nil
	}
	config, err := oci.ParseConfig(raw)
	if err != nil {
		return nil
	}
	return &config.Platform
}
