package disk

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"

	"github.com/releasemeta/releasemeta/internal/errclass"
	"github.com/releasemeta/releasemeta/metadata"
)

const (
	maxRepositories = 100_000
	maxLinkSize     = 1 << 10

	revisionsDir = "_manifests/revisions"
	tagsDir      = "_manifests/tags"
	layersDir    = "_layers"
)

var errTooManyRepositories = fmt.Errorf("there are more than the limit of %d repositories", maxRepositories)

// storage merges every folder that is laid out as a registry's docker/registry/v2, since an archive has its link
// files in one tar, and their blobs in other tars or in an earlier archive.
type storage struct {
	tops         []folder
	repositories []*storageRepository
	byPath       map[string]*storageRepository
	// byManifest has the repositories that have a link for each manifest.
	byManifest map[digest.Digest][]*storageRepository
	visited    int
	// loose are the directories that are no part of an archive.
	loose []storageFolders
}

// storageFolders is the storage of one archive or one directory.
type storageFolders struct {
	tops []folder
	// repositories has the folders of link files, by path.
	repositories map[string][]folder
}

func (s *storageFolders) add(other storageFolders) {
	s.tops = append(s.tops, other.tops...)
	if s.repositories == nil {
		s.repositories = map[string][]folder{}
	}
	for path, folders := range other.repositories {
		s.repositories[path] = append(s.repositories[path], folders...)
	}
}

// storageRepository is one repository, whose link files may be spread over folders in several tars or directories.
type storageRepository struct {
	storage *storage
	folders []folder
}

func isStorage(f folder, entries []entry) bool {
	hasLinks, hasBlobs := hasDirectory(entries, "repositories"), hasDirectory(entries, "blobs")
	return hasLinks && hasBlobs || (hasLinks || hasBlobs) && strings.HasSuffix(filepath.ToSlash(f.path()), "registry/v2")
}

// isCache reports whether a storage directory is oc-mirror's cache.
func isCache(top folder) bool {
	return slices.Contains(strings.Split(filepath.ToSlash(top.path()), "/"), ".oc-mirror")
}

func (s *store) storageTops() []folder {
	if s.storage == nil {
		return nil
	}
	return s.storage.tops
}

func (s *store) addStorage(top folder) (storageFolders, error) {
	if s.storage == nil {
		s.storage = &storage{byPath: map[string]*storageRepository{}, byManifest: map[digest.Digest][]*storageRepository{}}
		s.holders = append(s.holders, s.storage)
	}
	s.storage.tops = append(s.storage.tops, top)
	added := storageFolders{[]folder{top}, map[string][]folder{}}
	return added, s.addRepositories(top.sub("repositories"), "", added.repositories)
}

// addRepositories adds the repository with a path, if there is one, and those below it.
func (s *store) addRepositories(all folder, repositoryPath string, found map[string][]folder) error {
	s.storage.visited++
	if s.storage.visited > maxRepositories {
		return errTooManyRepositories
	}
	f := all.sub(repositoryPath)
	entries, err := f.list()
	if err == nil && repositoryPath != "" && (hasEntry(entries, "_manifests") || hasEntry(entries, "_layers")) {
		found[repositoryPath], err = []folder{f}, s.addStorageRepository(f, repositoryPath)
	}
	if err != nil {
		s.faults.addFailure(fmt.Sprintf("%s was skipped: %v", f, err), err, copyAgain)
	}
	for _, e := range entries {
		below := path.Join(repositoryPath, e.name)
		if !e.kind.IsDir() || strings.HasPrefix(e.name, "_") || len(below) > reference.RepositoryNameTotalLengthMax {
			continue
		}
		if err := s.addRepositories(all, below, found); err != nil {
			return err
		}
	}
	return nil
}

func (s *store) addStorageRepository(f folder, repositoryPath string) error {
	r := s.storage.byPath[repositoryPath]
	if r == nil {
		r = &storageRepository{storage: s.storage}
		s.storage.byPath[repositoryPath], s.storage.repositories = r, append(s.storage.repositories, r)
		s.repositories = append(s.repositories, namedRepository{repositoryPath, r})
	}
	r.folders = append(r.folders, f)
	for _, algorithm := range []digest.Algorithm{digest.SHA256, digest.SHA384, digest.SHA512} {
		revisions, err := f.sub(revisionsDir, algorithm.String()).list()
		if err != nil {
			return err
		}
		for _, e := range revisions {
			if d := digest.NewDigestFromEncoded(algorithm, e.name); len(r.folders) == 1 || !slices.Contains(s.storage.byManifest[d], r) {
				s.storage.byManifest[d] = append(s.storage.byManifest[d], r)
			}
		}
	}
	return nil
}

// linkName is the file that makes a manifest or a blob a member of a repository.
func (w want) linkName() string {
	dir := layersDir
	if w.isManifest() {
		dir = revisionsDir
	}
	return path.Join(dir, w.digest.Algorithm().String(), w.digest.Encoded(), "link")
}

// copies returns only content that some repository has a link file for, as a registry does. A blob must be linked
// in a repository that has its manifest, or in any repository if the manifest came from outside the storage.
func (s *storage) copies(w want) ([]file, error) {
	if err := s.checkLinks(w); err != nil {
		return nil, unlessAbsent(err)
	}
	return dataIn(s.tops, w.digest)
}

func (s *storage) isLinked(w want) bool { return s != nil && s.checkLinks(w) == nil }

func (s *storage) checkLinks(w want) (first error) {
	candidates := s.byManifest[cmp.Or(w.listedBy, w.digest)]
	if len(candidates) == 0 && !w.isManifest() {
		candidates = s.repositories
	}
	for _, r := range candidates {
		err := r.checkLink(w)
		if err == nil {
			return nil
		}
		first = cmp.Or(first, unlessAbsent(err))
	}
	return cmp.Or(first, fs.ErrNotExist)
}

// dataIn returns the files that hold a digest's content, and the first error in finding them.
func dataIn(tops []folder, d digest.Digest) (files []file, first error) {
	for _, top := range tops {
		f, err := top.stat("blobs", d.Algorithm().String(), d.Encoded()[:2], d.Encoded(), "data")
		if err == nil {
			files = append(files, f)
		}
		first = cmp.Or(first, unlessAbsent(err))
	}
	return files, first
}

func (r *storageRepository) checkLink(w want) (first error) {
	for _, f := range r.folders {
		linked, err := readLinkFile(f, w.linkName())
		if err == nil && linked.digest == w.digest {
			return nil
		} else if err == nil {
			err = corruptLink(f.tree)
		}
		first = cmp.Or(first, unlessAbsent(err))
	}
	return cmp.Or(first, fs.ErrNotExist)
}

func (r *storageRepository) hasManifest(d digest.Digest) bool {
	return slices.Contains(r.storage.byManifest[d], r) && r.checkLink(want{digest: d}) == nil
}

func (r *storageRepository) resolve(tag string) (found []target, first error) {
	for _, f := range r.folders {
		linked, err := readLinkFile(f, path.Join(tagsDir, tag, "current/link"))
		if err == nil {
			found = append(found, linked)
		}
		first = cmp.Or(first, unlessAbsent(err))
	}
	return found, first
}

func (r *storageRepository) tags() (tags []string, _ error) {
	for _, f := range r.folders {
		entries, err := f.sub(tagsDir).list()
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			if e.kind.IsDir() {
				tags = append(tags, e.name)
			}
		}
	}
	return tags, nil
}

func readLinkFile(repository folder, name string) (target, error) {
	f, err := repository.stat(name)
	if err != nil {
		return target{}, err
	}
	text, err := f.read("link file", maxLinkSize)
	if err != nil {
		return target{}, err
	}
	d, err := digest.Parse(strings.TrimSpace(string(text)))
	if err != nil {
		return target{}, corruptLink(f.tree)
	}
	return target{digest: d, modified: f.modified, in: f.tree}, nil
}

func corruptLink(in tree) error {
	return &failure{metadata.ErrInvalidContent, errclass.ErrCorrupt, "its link file in " + nameOf(in) + " is corrupt"}
}
