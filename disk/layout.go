package disk

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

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
	s.holders, s.hashed = append(s.holders, l), append(s.hashed, f.sub(ocispec.ImageBlobsDir))
	if _, isDirectory := f.tree.(directory); isDirectory && f.dir != "." {
		s.searchedLayouts++
	}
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
		s.faults.addFailure(fmt.Sprintf("the layout %s has no names, since its %s cannot be read: %v", f, ocispec.ImageIndexFile, err), err, copyAgain)
	}
	for _, path := range slices.Sorted(maps.Keys(names.tags)) {
		s.repositories = append(s.repositories, namedRepository{path, &layoutRepository{l, names.tags[path], index.modified}})
	}
	for _, d := range names.unnamed {
		s.unnamed = append(s.unnamed, unnamedImage{d, l, f})
	}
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
	tags map[string]map[string][]layoutEntry
	// unnamed are the digests of the images that have no name.
	unnamed []digest.Digest
}

// layoutEntry is one image that has a name. Several may have the same one.
type layoutEntry struct {
	digest digest.Digest
	host   string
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
	names := layoutNames{tags: map[string]map[string][]layoutEntry{}}
	for _, d := range index.Manifests {
		if d.Digest.Validate() != nil {
			continue
		}
		name := cmp.Or(d.Annotations[containerdName], d.Annotations[ocispec.AnnotationRefName])
		ref := metadata.Reference{Repository: anyRepository, Tag: name}
		if !validTag.MatchString(name) {
			ref, _ = metadata.ParseReference(name)
		}
		if ref.Tag == "" {
			names.unnamed = append(names.unnamed, d.Digest)
			continue
		}
		if names.tags[ref.Repository] == nil {
			names.tags[ref.Repository] = map[string][]layoutEntry{}
		}
		tags := names.tags[ref.Repository]
		tags[ref.Tag] = append(tags[ref.Tag], layoutEntry{d.Digest, ref.Registry})
	}
	return names, nil
}

// isCalled reports whether the layout's own path, without .tar, ends with a repository's.
func (l layout) isCalled(repository string) bool {
	return strings.HasSuffix("/"+strings.TrimSuffix(filepath.ToSlash(l.path()), ".tar"), "/"+repository)
}

// layoutRepository holds a layout's tags for one repository path.
type layoutRepository struct {
	layout   layout
	entries  map[string][]layoutEntry
	modified int64
}

func (r *layoutRepository) hasManifest(d digest.Digest) bool {
	files, _ := r.layout.copies(want{digest: d})
	return len(files) > 0
}

func (r *layoutRepository) resolve(tag string) (found []target, _ error) {
	for _, e := range r.entries[tag] {
		found = append(found, target{digest: e.digest, modified: r.modified, in: r.layout.tree, host: e.host, layout: &r.layout})
	}
	return found, nil
}

func (r *layoutRepository) tags() ([]string, error) { return slices.Collect(maps.Keys(r.entries)), nil }
