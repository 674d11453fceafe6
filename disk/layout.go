package disk

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/releasemeta/releasemeta/internal/budget"
	"github.com/releasemeta/releasemeta/internal/sitefile"
	"github.com/releasemeta/releasemeta/metadata"
)

const (
	maxLayoutIndexSize = 8 << 20
	// containerdName is the annotation in which containerd puts an image's whole name. It puts only the tag in the
	// standard one.
	containerdName = "io.containerd.image.name"
)

// layout is an OCI image layout.
type layout struct{ folder }

// isLayout reports whether a folder is an OCI layout. Blobs alone are enough, since a tar that was cut short may
// have lost its oci-layout file.
func isLayout(f folder, entries []entry) bool {
	if hasEntry(entries, ocispec.ImageLayoutFile) {
		return true
	}
	if !hasDirectory(entries, ocispec.ImageBlobsDir) {
		return false
	}
	blobs, _ := f.sub(ocispec.ImageBlobsDir, digest.SHA256.String()).list() // If this fails, it is not taken for a layout.
	return slices.ContainsFunc(blobs, func(e entry) bool { return e.kind.IsRegular() && digest.SHA256.Validate(e.name) == nil })
}

// addLayout adds an OCI layout, and subtracts the size of its index from room. It fails only if room runs out: an
// unreadable index is a warning.
func (s *store) addLayout(f folder, room *int) error {
	l := layout{f}
	s.holders = append(s.holders, l)
	index, err := f.stat(ocispec.ImageIndexFile)
	if *room -= int(min(index.size, maxLayoutIndexSize)); *room < 0 {
		return errIndexFull
	}
	var raw []byte
	if err == nil {
		raw, err = index.read("index", maxLayoutIndexSize)
	}
	var names layoutNames
	if err == nil {
		names, err = parseLayoutIndex(raw)
	}
	if err != nil {
		s.faults.add("the layout %s has no names, since its %s cannot be read: %v", f, ocispec.ImageIndexFile, err)
	}
	for _, path := range slices.Sorted(maps.Keys(names.tags)) {
		s.repositories = append(s.repositories, namedRepository{path, &layoutRepository{l, names.tags[path], index.modified, f.tree}})
	}
	s.unnamed = append(s.unnamed, names.unnamed...)
	return nil
}

func (l layout) copies(w want) ([]file, error) {
	f, err := l.stat(ocispec.ImageBlobsDir, w.digest.Algorithm().String(), w.digest.Encoded())
	if err != nil {
		return nil, unlessAbsent(err)
	}
	return []file{f}, nil
}

// layoutNames is what a layout's index calls its images.
type layoutNames struct {
	// tags are by repository path, which is anyRepository for a name that is only a tag.
	tags map[string]map[string]digest.Digest
	// unnamed are the digests of the images that have no name.
	unnamed []string
}

// parseLayoutIndex does not use [oci.ParseManifest], whose limit on entries is meant for one image.
func parseLayoutIndex(raw []byte) (layoutNames, error) {
	if err := budget.CheckValues("index", raw); err != nil {
		return layoutNames{}, err
	}
	var index ocispec.Index
	if json.Unmarshal(sitefile.TrimBOM(raw), &index) != nil || index.SchemaVersion != 2 {
		return layoutNames{}, errors.New("it is not an OCI index")
	}
	names := layoutNames{tags: map[string]map[string]digest.Digest{}}
	for _, d := range index.Manifests {
		if d.Digest.Validate() != nil {
			continue
		}
		name := cmp.Or(d.Annotations[containerdName], d.Annotations[ocispec.AnnotationRefName])
		path, tag := splitLayoutName(name)
		if tag == "" {
			names.unnamed = append(names.unnamed, d.Digest.String())
			continue
		}
		if names.tags[path] == nil {
			names.tags[path] = map[string]digest.Digest{}
		}
		names.tags[path][tag] = d.Digest
	}
	return names, nil
}

// splitLayoutName takes a tag or a whole reference. It returns no tag for anything else.
func splitLayoutName(name string) (path, tag string) {
	if validTag.MatchString(name) {
		return anyRepository, name
	}
	ref, _ := metadata.ParseReference(name)
	return ref.Repository, ref.Tag
}

// layoutRepository holds a layout's tags for one repository path.
type layoutRepository struct {
	layout   layout
	digests  map[string]digest.Digest
	modified int64
	in       tree
}

func (r *layoutRepository) hasManifest(d digest.Digest) bool {
	files, _ := r.layout.copies(want{digest: d})
	return len(files) > 0
}

func (r *layoutRepository) resolve(tag string) ([]target, error) {
	if d, ok := r.digests[tag]; ok {
		return []target{{d, r.modified, r.in}}, nil
	}
	return nil, nil
}

func (r *layoutRepository) tags() ([]string, error) { return slices.Collect(maps.Keys(r.digests)), nil }
